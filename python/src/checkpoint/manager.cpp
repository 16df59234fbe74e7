#include "nestbuf/manager.hpp"

#include <csignal>
#include <optional>

#include "calls.hpp"
#include "hash/structural.hpp"
#include "joint_save.hpp"
#include "manager/access.hpp"
#include "manager/names.hpp"
#include "part.hpp"
#include "storage/python_storage.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// Every call lets go of the GIL: another thread may hold the manager's lock and be waiting for it.
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

void make_manager(CheckpointManager* self, nb::handle folder, const nb::dict& options,
                  const SaveOptions& saving) {
  const detail::Location location = to_location(folder);
  if (location.storage->is_local()) {
    new (self) CheckpointManager(location.path, to_manager_options(options, saving));
  } else {
    new (self)
        CheckpointManager(location.storage, location.path, to_manager_options(options, saving));
  }
}

void save_step(CheckpointManager& manager, std::uint64_t step, nb::handle state, nb::handle metric,
               const SaveOptions& saving, nb::handle call, nb::handle division) {
  StepOptions options = {.metadata = saving.metadata, .progress = saving.progress};
  if (!metric.is_none()) options.metric = nb::cast<double>(metric);
  if (!call.is_none()) {
    Divided divided(state, division, saving.limits);
    divided.join(call);
    unlocked([&] {
      detail::ManagerAccess::save(manager, step, divided.state.view(), options, divided.joint);
    });
    return;
  }
  const values::Converted converted(state, {.limits = WalkLimits(saving.limits)});
  unlocked([&] { manager.save(step, converted.view(), options); });
}

// `division` is None unless the process saves together with others.
void reserve_copy(CheckpointManager& manager, nb::handle state, const SaveOptions& saving,
                  nb::handle division) {
  if (!division.is_none()) {
    const Divided divided(state, division, saving.limits);
    unlocked([&] {
      detail::ManagerAccess::reserve(manager, divided.state.view(), divided.joint.shards);
    });
    return;
  }
  const values::Converted converted(state, {.limits = WalkLimits(saving.limits)});
  unlocked([&] { manager.reserve(converted.view()); });
}

// `use(step, part)` raises `damage`, which is `CorruptError`, to be offered an earlier step.
void read_step(const CheckpointManager& manager, const nb::bytes& label, nb::handle step,
               nb::handle use, nb::handle damage, const LoadOptions& options) {
  const auto offer = [&](const SavedStep<Reader>& saved) {
    const std::string name = to_file_name(label) / detail::step_name(saved.step);
    const nb::gil_scoped_acquire gil;
    try {
      use(saved.step, Part{saved.state, name, options});
    } catch (const nb::python_error& error) {
      if (!step.is_none() || !error.matches(damage)) throw;
      throw CorruptError(std::string(to_utf8(nb::str(error.value()))));
    }
  };
  const auto wanted = step.is_none() ? std::nullopt : std::optional(nb::cast<std::uint64_t>(step));
  unlocked([&] { (manager.*detail::ManagerAccess::kRead)(wanted, offer, options.progress); });
}

bool holds_state(const Part& part, nb::handle state) {
  const values::Converted converted(state, {.limits = WalkLimits(part.options.limits)});
  return unlocked([&] {
    const Nest<Value> saved = part.reader.deferred();
    return detail::are_equal(saved, converted.view(), detail::Strictness::key, LeafMode::content);
  });
}

// `signal.signal` also puts CPython's own function in place of whichever the system was to call.
void keeping_signal_action(int number, nb::handle change) {
  struct sigaction action{};
  ::sigaction(number, nullptr, &action);
  change();
  ::sigaction(number, &action, nullptr);
}

nb::list steps_of(const CheckpointManager& manager) {
  nb::list steps;
  for (const std::uint64_t step : unlocked([&] { return manager.steps(); })) steps.append(step);
  return steps;
}

nb::object best_step(const CheckpointManager& manager) {
  const std::optional<std::uint64_t> step = unlocked([&] { return manager.best_step(); });
  if (!step) return nb::none();
  return nb::int_(*step);
}

nb::list history_of(const CheckpointManager& manager) {
  nb::list rows;
  for (const StepInfo& each : unlocked([&] { return manager.history(); })) {
    const std::chrono::duration<double> seconds =
        each.time.value_or(std::chrono::system_clock::time_point()).time_since_epoch();
    rows.append(nb::make_tuple(each.step, each.metric ? nb::cast(*each.metric) : nb::none(),
                               each.time ? nb::cast(seconds.count()) : nb::none(), each.size,
                               from_metadata(each.metadata), each.is_best,
                               from_warnings({each.damage})[0]));
  }
  return rows;
}

nb::bytes step_folder(const CheckpointManager& manager, std::uint64_t step) {
  return nb::bytes(unlocked([&] { return manager.step_folder(step); }).c_str());
}

nb::list take_warnings(CheckpointManager& manager) {
  return from_warnings(unlocked([&] { return manager.take_warnings(); }));
}

}  // namespace

ManagerOptions to_manager_options(const nb::dict& options, const SaveOptions& saving) {
  const nb::object higher = options["higher_is_better"];
  return {
      .keep = nb::cast<std::size_t>(options["keep"]),
      .keep_every = nb::cast<std::uint64_t>(options["keep_every"]),
      .keep_best = nb::cast<std::size_t>(options["keep_best"]),
      .higher_is_better = higher.is_none() ? std::nullopt : std::optional(nb::cast<bool>(higher)),
      .background = nb::cast<bool>(options["background"]),
      .incremental = nb::cast<bool>(options["incremental"]),
      .durable = saving.durable,
      .threads = saving.threads,
      .limits = saving.limits,
      .compress = saving.compress};
}

nb::list from_warnings(const std::vector<std::string>& warnings) {
  nb::list lines;
  for (const std::string& line : warnings) {
    lines.append(own(PyUnicode_DecodeUTF8(line.data(), std::ssize(line), "backslashreplace")));
  }
  return lines;
}

void bind_manager(nb::module_& module) {
  module.def("holds_state", holds_state, nb::arg(), nb::arg().none());
  module.def("keeping_signal_action", keeping_signal_action);
  nb::class_<CheckpointManager>(module, "Manager")
      .def("__init__", make_manager)
      .def("save", save_step, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(),
           nb::arg().none(), nb::arg())
      .def("reserve", reserve_copy, nb::arg().none(), nb::arg(), nb::arg().none())
      .def("lock", &CheckpointManager::lock, Unlocked())
      .def("is_saving", &CheckpointManager::is_saving, Unlocked())
      .def("wait", &CheckpointManager::wait, Unlocked())
      .def("close", &CheckpointManager::close, Unlocked())
      .def("steps", steps_of)
      .def("best_step", best_step)
      .def("history", history_of)
      .def("rewind", &CheckpointManager::rewind, Unlocked())
      .def("delete", &CheckpointManager::delete_step, Unlocked())
      .def("read", read_step, nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg())
      .def("step_folder", step_folder)
      .def("take_warnings", take_warnings);
}

}  // namespace nestbuf::python::checkpoint
