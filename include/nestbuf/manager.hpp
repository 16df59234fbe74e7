#pragma once

// Numbered checkpoints of a run, in one folder. docs/folders.md describes what is on disk.

#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/checkpoint.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/own_types.hpp"
#include "nestbuf/reader.hpp"
#include "nestbuf/storage.hpp"

namespace nestbuf {
namespace detail {
struct ManagerAccess;
}  // namespace detail

/// With `keep`, `keep_every` and `keep_best` all 0, no step is deleted. Otherwise a step stays if
/// any of them names it. The step just saved always stays, and so does whatever is damaged, cannot
/// be read or was not written by nestbuf.
struct ManagerOptions {
  /// The last N steps. One that is known to be damaged does not count.
  std::size_t keep = 0;
  /// Steps whose number is a multiple of this.
  std::uint64_t keep_every = 0;
  /// The N steps with the best `StepOptions::metric`. In a tie the earlier wins; NaN never does.
  /// If this is the only rule, it deletes no step that it cannot rank.
  std::size_t keep_best = 0;
  /// By default as the newest step with a metric was saved, or else false.
  std::optional<bool> higher_is_better = std::nullopt;
  /// `save` copies the state and returns, and a thread writes the copy. The memory for it is held
  /// until `close`. A forked process, which may end without waiting for a thread, saves at once.
  bool background = true;
  /// Share unchanged tensors with the step before, through hard links. Damage to their bytes then
  /// reaches every step that shares them.
  bool incremental = false;
  /// As in `SaveOptions`. The last two apply to reading too.
  bool durable = true;
  unsigned threads = 0;
  Limits limits = {};
  /// As in `SaveOptions`. Steps of both kinds may share a run.
  bool compress = false;
};

struct StepOptions {
  std::optional<double> metric = std::nullopt;
  Metadata metadata = {};
  /// Told of the work that `save` does before it returns, one stage or part at a time.
  Progress progress = {};
};

/// A step that was found intact. `State` is a `Nest<Value>` or a `Reader`.
template <class State>
struct SavedStep {
  std::uint64_t step;
  State state;
  std::optional<double> metric;
  Metadata metadata;
};

/// What is known of a committed step without reading its tensors.
struct StepInfo {
  std::uint64_t step = 0;
  std::optional<double> metric = std::nullopt;
  /// When it was committed, by its writer's clock. Release 0.1 did not record that.
  std::optional<std::chrono::system_clock::time_point> time = std::nullopt;
  /// The bytes of its files, those that it shares with other steps included.
  std::uint64_t size = 0;
  Metadata metadata = {};
  bool is_best = false;
  /// Why it cannot be opened, or empty. If there is a reason, only `step` is known.
  std::string damage = {};
};

/// Saves, deletes and restores the steps of a run. A step appears whole or not at all.
///
/// Any number of managers, in any processes, may read a folder while one writes to it. Thread-safe,
/// but not for signal handlers, and a call from its own `Progress` throws `UsageError`. In a forked
/// child it starts afresh, without the lock or the parent's save. Throws what `save` and `load` do.
class NESTBUF_API CheckpointManager {
 public:
  /// Touches nothing on disk.
  explicit CheckpointManager(const std::filesystem::path& folder,
                             const ManagerOptions& options = {});
  /// For a folder of your own storage, which it keeps alive.
  CheckpointManager(std::shared_ptr<Storage> storage, std::string folder,
                    const ManagerOptions& options = {});
  CheckpointManager(const CheckpointManager&) = delete;
  CheckpointManager& operator=(const CheckpointManager&) = delete;
  /// Closes. Warnings that were not taken go to standard error. So does an error that `close` would
  /// have thrown, and the process will then end with status 1.
  ~CheckpointManager();

  /// Becomes the folder's one writer: creates it, locks it and removes what killed writers left.
  /// Throws `IoError` if another manager has the lock. `save` calls this; call it to fail earlier.
  void lock();

  /// Has a thread get the memory for a copy of `state`, so that the first background save blocks no
  /// longer than later ones. It waits for a save in flight, and uses only the sizes of the tensors.
  /// Does nothing unless saves are in the background. Throws `std::bad_alloc`.
  void reserve(View<const Value> state);
  template <class T>
    requires(!std::convertible_to<const T&, View<const Value>>)
  void reserve(const T& object) {
    nestbuf::borrow(object, [&](const Nest<>& state) { reserve(state); });
  }

  /// Calls `wait`, saves `state`, and once that is committed deletes the steps not to be kept.
  /// The state is not read after this returns. Throws `UsageError` if this step or a later one
  /// exists and is intact. A damaged step of this number is set aside, with a warning.
  void save(std::uint64_t step, View<const Value> state, const StepOptions& options = {});
  template <NestLike N>
  void save(std::uint64_t step, const N& state, const StepOptions& options = {}) {
    Arena scratch;
    save(step, detail::value_view(state, scratch), options);
  }
  /// Your own types. Read them back with `open_latest` and `nestbuf::restore`.
  template <class T>
    requires(!NestLike<T>)
  void save(std::uint64_t step, const T& object, const StepOptions& options = {}) {
    nestbuf::borrow(object, [&](const Nest<>& state) { save(step, state, options); });
  }

  /// Goes back: deletes every step after `step`, which itself need not exist. Like `save`, it first
  /// waits and takes the lock. Files that nestbuf did not write stay. Throws `UsageError` if no
  /// step would be left, unless `step` is 0.
  void rewind(std::uint64_t step);
  /// Likewise deletes one step, damaged or not. Throws `IoError` if there is no such step.
  void delete_step(std::uint64_t step);

  /// Whether a background save is in flight. Never blocks.
  [[nodiscard]] bool is_saving() const;
  /// Waits for the background save, and throws its error, once.
  void wait();
  /// Waits likewise, and frees the lock and the copy even if that throws. A later `save` reopens.
  void close();

  // The next three first wait for the background save, but leave its error for `wait`.

  /// The committed steps, rising. None if the folder does not exist.
  [[nodiscard]] std::vector<std::uint64_t> steps() const;
  /// The step with the best metric, if any has one.
  [[nodiscard]] std::optional<std::uint64_t> best_step() const;
  /// An entry for each of `steps`.
  [[nodiscard]] std::vector<StepInfo> history() const;

  // The next three first call `wait`, so that a failed save never passes for an older step.

  /// Loads the newest intact step, with a warning for each damaged one that it passes. None if
  /// there are no steps; throws `CorruptError` if all are damaged. Errors that are not damage, such
  /// as a denied read, a limit or a newer format, are thrown.
  [[nodiscard]] std::optional<SavedStep<Nest<Value>>> restore(const Progress& progress = {}) const {
    return load(std::nullopt, progress);
  }
  /// Loads that step and no other: throws `IoError` if it is not there, and `CorruptError` if it is
  /// damaged. To go on from it, `rewind`.
  [[nodiscard]] SavedStep<Nest<Value>> restore(std::uint64_t step,
                                               const Progress& progress = {}) const {
    return *load(step, progress);
  }
  /// Finds the step as `restore` does, but verifies it in bounded memory and leaves the reading to
  /// the caller. The reader keeps `progress`, and works on after its step is deleted.
  [[nodiscard]] std::optional<SavedStep<Reader>> open_latest(const Progress& progress = {}) const;

  /// Where a step is or would be. `open` and `load` take this path.
  [[nodiscard]] std::filesystem::path step_folder(std::uint64_t step) const;

  /// Hands over the warnings so far, oldest first. They are safe to print.
  [[nodiscard]] std::vector<std::string> take_warnings();

 private:
  friend struct detail::ManagerAccess;
  class State;

  /// Offers `use` that step, or else each from the newest on until it throws no `CorruptError`.
  void read(std::optional<std::uint64_t> step,
            const std::function<void(const SavedStep<Reader>&)>& use,
            const Progress& progress) const;
  [[nodiscard]] std::optional<SavedStep<Nest<Value>>> load(std::optional<std::uint64_t> step,
                                                           const Progress& progress) const;
  [[nodiscard]] State& state() const;

  mutable std::atomic<State*> state_;
};

}  // namespace nestbuf
