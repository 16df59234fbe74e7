#pragma once

#include <filesystem>
#include <memory>

#include "manager/step_store.hpp"

namespace nestbuf::detail {

/// `open_input`, but null for a folder.
[[nodiscard]] std::shared_ptr<const Input> open_unless_folder(const std::filesystem::path& path);

/// Opens a step's folder, or the newest step in a run's. Throws what `open` throws.
[[nodiscard]] std::shared_ptr<const StepStore> open_folder(const FolderInput& folder,
                                                           const LoadOptions& options,
                                                           OpenParts when = OpenParts::at_once);
[[nodiscard]] std::shared_ptr<const StepStore> open_folder(const std::filesystem::path& folder,
                                                           const LoadOptions& options);

}  // namespace nestbuf::detail
