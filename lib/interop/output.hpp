#pragma once

// Writing output that a small input can inflate.

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "nestbuf/interop.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// The size that the document's files would have without compression, or 0 if it has none.
[[nodiscard]] std::uint64_t plain_size(const Document& document);

/// Counts bytes against the limit `max_output`. A copy counts on its own.
class OutputBudget {
 public:
  /// No limit.
  OutputBudget() = default;
  /// As `ExportOptions::max_output` describes it.
  OutputBudget(std::optional<std::uint64_t> max_output, std::uint64_t file_size) noexcept;

  /// Throws `LimitError` once the total is past the limit.
  void spend(std::uint64_t bytes) {
    if (bytes > limit_ - spent_) throw_exhausted();
    spent_ += bytes;
  }

  /// The larger of the two.
  [[nodiscard]] OutputBudget at_least(const OutputBudget& other) const noexcept {
    return other.limit_ > limit_ ? other : *this;
  }

 private:
  [[noreturn]] void throw_exhausted() const;

  std::uint64_t limit_ = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t spent_ = 0;
};

/// Gathers small writes for a sink, within a budget. What is not flushed is dropped.
class Output {
 public:
  explicit Output(Sink& sink, OutputBudget budget = {}) noexcept : sink_(&sink), budget_(budget) {}

  Output& operator<<(std::string_view bytes);
  Output& operator<<(char byte) { return *this << std::string_view(&byte, 1); }
  void flush();

 private:
  Sink* sink_;
  OutputBudget budget_;
  std::string buffer_;
};

}  // namespace nestbuf::detail
