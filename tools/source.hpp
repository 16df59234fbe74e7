#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "command.hpp"
#include "core/outline.hpp"
#include "interop/output.hpp"
#include "nestbuf/interop.hpp"

namespace nestbuf::command {

/// A file that only the Python package reads counts as in no format of ours.
struct Opened : Document {
  std::string name = {};  ///< For messages.
  bool is_foreign = false;
  bool is_log = false;       ///< Then the state is from one record, or describes the log.
  std::string warning = {};  ///< For whoever uses the values.

  [[nodiscard]] bool has_checksums() const noexcept {
    return format == FileFormat::nestbuf && !is_foreign && !is_log;
  }
  [[nodiscard]] std::string_view format_name() const noexcept;
};

/// The names in a folder. None for anything else.
[[nodiscard]] std::vector<std::string> names_in(const detail::Location& place);

/// How to read files: what all subcommands share.
struct Source {
  std::optional<FileFormat> format;
  std::string path;  ///< Of the part wanted, in text form.
  LoadOptions options;
  std::optional<std::uint64_t> max_output;
  std::vector<std::string> bases;  ///< For deltas. Each is the base of the next.

  /// `options`, with the last of the bases open.
  [[nodiscard]] LoadOptions with_base(const Host& host) const;
  /// The part of `file` at `path`, with deferred tensors.
  [[nodiscard]] Opened open(const std::string& file, const Host& host,
                            detail::Deferral deferral = detail::Deferral::tensors) const;
  /// The same, and says its warning.
  [[nodiscard]] Opened read(const std::string& file, const Console& console,
                            detail::Deferral deferral = detail::Deferral::tensors) const;
  [[nodiscard]] detail::OutputBudget budget(const Document& document) const {
    return {max_output, detail::plain_size(document)};
  }
};

}  // namespace nestbuf::command
