#include "manager/open.hpp"

#include <algorithm>
#include <cstdio>
#include <set>

#include "core/text.hpp"

namespace nestbuf::detail {

void print_warning(const std::string& warning) noexcept {
  static_cast<void>(std::fprintf(stderr, "nestbuf: warning: %s\n", warning.c_str()));
}

bool is_not_found(const Error& error) noexcept {
  const auto* const failure = dynamic_cast<const IoError*>(&error);
  return failure != nullptr && failure->cause() == std::errc::no_such_file_or_directory;
}

bool visit_newest_first(const Location& run,
                        const std::function<bool(std::uint64_t, StepState)>& visit) {
  // A step is deleted only after a newer one is committed. So the search is repeated for as long
  // as steps turn out to be gone, or have been committed behind its back.
  std::set<std::uint64_t> visited;
  std::set<std::uint64_t> unsettled;  // These had no index when they were first seen.
  std::vector<std::uint64_t> bypassed;
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    const std::vector<std::string> names = run.list();
    std::set<std::optional<std::uint64_t>> marked;
    for (const Marker& marker : markers_among(names)) {
      if (marker.kind == Marker::Kind::bypassed) marked.insert(marker.step);
    }
    for (auto steps = steps_among(names); !steps.empty(); steps.pop_back()) {
      const std::uint64_t step = steps.back();
      if (visited.contains(step)) continue;
      const StepFolder folder(run / step_name(step));
      if (marked.contains(step) && folder.is_bypassed()) {
        visited.insert(step);
        bypassed.push_back(step);
        continue;
      }
      const StepState state = folder.state();
      if (state == StepState::absent || state == StepState::saving) {
        if (!unsettled.insert(step).second) continue;
        has_changed = true;
        if (state == StepState::saving && visit(step, state)) return true;
        continue;
      }
      try {
        visited.insert(step);
        if (visit(step, state)) return true;
      } catch (const Error& error) {
        if (!is_not_found(error)) throw;
        has_changed = true;
        break;
      }
    }
  }
  return std::ranges::any_of(bypassed, [&](std::uint64_t step) {
    return visit(step, StepFolder(run / step_name(step)).state());
  });
}

std::optional<std::uint64_t> newest_committed(const Location& run,
                                              std::vector<std::string>& warnings) {
  const auto shown = [&](const std::string& name) { return printable((run / name).label()); };
  for (const std::string& name : run.list()) {
    const bool is_near = name.starts_with("step") && name.find('.') == std::string::npos;
    if (is_near && !parse_step_name(name) && StepFolder(run / name).has_index()) {
      warnings.push_back(shown(name) + " is passed over: a step's name is like " + step_name(100));
    }
  }
  std::optional<std::uint64_t> newest;
  visit_newest_first(run, [&](std::uint64_t step, StepState state) {
    if (state == StepState::committed) {
      newest = step;
    } else {
      const char* const kind =
          state == StepState::foreign ? "in PyTorch's own format" : "incomplete";
      warnings.push_back(shown(step_name(step)) + " is " + kind + ", and is passed over");
    }
    return newest.has_value();
  });
  return newest;
}

std::shared_ptr<const StepStore> open_folder(const Location& folder, const LoadOptions& options,
                                             OpenParts when) {
  std::shared_ptr<const StepStore> store;
  const auto open_step = [&](std::uint64_t step, StepState state) {
    if (state == StepState::saving) return false;
    store = std::make_shared<const StepStore>(folder / step_name(step), options, when);
    return true;
  };
  if (visit_newest_first(folder, open_step)) return store;
  if (const StepFolder step(folder); !step.step() && step.state() == StepState::absent) {
    throw IoError(folder.label(),
                  "read a folder with no safetensors, no index.nestbuf and no step named like "
                  "step-00000100 (any save to it is incomplete)",
                  std::make_error_code(std::errc::no_such_file_or_directory));
  }
  return std::make_shared<const StepStore>(folder, options, when);
}

}  // namespace nestbuf::detail
