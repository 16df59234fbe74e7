#pragma once

// The one place that tells formats apart. `open`, `load`, `restore`, `import_file` and so the
// command and the Python package all come through here.

#include <memory>
#include <string>

#include "core/outline.hpp"
#include "nestbuf/interop.hpp"
#include "nestbuf/reader.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

/// `open`, for an object or folder of any storage. `warning` is set for a step whose ranks
/// differed, of which the reader gives only the lowest rank's values. Without it, that is printed.
[[nodiscard]] Reader open_any(const Location& place, const LoadOptions& options,
                              std::string* warning = nullptr);

/// `open`, for bytes that lie in no folder, and so cannot be an index of shards.
[[nodiscard]] Reader open_any(const std::shared_ptr<const Input>& input,
                              const LoadOptions& options);

/// `wanted`, unless a path is to select a part, which copies leaves as no outline allows.
[[nodiscard]] inline Deferral deferral_for(const Path& part, Deferral wanted) noexcept {
  return part.empty() ? wanted : Deferral::tensors;
}

/// `import_file` and `export_file`, for any storage. `export_any` takes outlines too.
[[nodiscard]] Document import_any(const Location& place, const LoadOptions& options = {},
                                  std::optional<FileFormat> format = {},
                                  Deferral deferral = Deferral::tensors,
                                  std::string* warning = nullptr);
std::vector<std::string> export_any(const Location& file, const Document& document,
                                    const ExportOptions& options);

}  // namespace nestbuf::detail
