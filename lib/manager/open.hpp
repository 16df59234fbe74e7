#pragma once

// Finding the step that a folder stands for.

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "manager/step_folder.hpp"
#include "manager/step_store.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {

/// Writes to standard error a warning that has no caller to take it.
void print_warning(const std::string& warning) noexcept;

/// Whether the error says that a file or step is not there.
[[nodiscard]] bool is_not_found(const Error& error) noexcept;

/// Calls `visit` for the steps of a run, newest first, until it returns true. Returns whether it
/// did. A writer may be at work meanwhile: if a step is gone, or `visit` throws an error that says
/// so, the steps that have appeared since come next. Steps that the run has bypassed come last.
bool visit_newest_first(const Location& run,
                        const std::function<bool(std::uint64_t, StepState)>& visit);

/// The newest step of a run that has an index. Adds to `warnings` a line for each newer step, and
/// for each checkpoint that is not named as a step.
[[nodiscard]] std::optional<std::uint64_t> newest_committed(const Location& run,
                                                            std::vector<std::string>& warnings);

/// Opens a step's folder, or the newest step in a run's, whether that is damaged or not.
/// Throws what `open` throws.
[[nodiscard]] std::shared_ptr<const StepStore> open_folder(const Location& folder,
                                                           const LoadOptions& options,
                                                           OpenParts when = OpenParts::at_once);

}  // namespace nestbuf::detail
