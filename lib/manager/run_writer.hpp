#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "manager/retention.hpp"
#include "manager/run.hpp"
#include "manager/step_writer.hpp"

namespace nestbuf::detail {

/// All that changes a run's folder: saving, retention and deleting. The manager and the backend
/// for sharded saves both use it. It borrows the run, and its calls must take turns.
class RunWriter {
 public:
  explicit RunWriter(Run& run) noexcept : run_(&run) {}

  /// Keeps other lockers out, and then removes what dead writers have left. Where the storage has
  /// no locks it does neither, and each commit clears the attempts that it has overtaken.
  void lock();
  void unlock() noexcept;

  /// Throws `UsageError` if this step or a later one is there and intact. A damaged step of this
  /// number is set aside.
  void make_way(std::uint64_t step, const Progress& progress);
  /// Writes and commits the step, and then deletes what expires. It spares the attempts in `live`,
  /// which are known to be still at work.
  void commit(const Attempt& attempt, StepJob job, std::span<const Token> live = {});

  /// Throws `IoError` if there is no such step.
  void delete_step(std::uint64_t step);
  /// Deletes every step after this one, the newest first.
  void rewind(std::uint64_t step);

 private:
  /// Spreads work that grows with the run over the saves, so that a long run takes linear time.
  /// For a short run it is due at every save.
  class Chore {
   public:
    /// Call it once for each save.
    bool is_due() noexcept { return (wait_ -= std::min(wait_, kCreditPerSave)) == 0; }
    void was_done(std::size_t cost) noexcept { wait_ = cost; }

   private:
    static constexpr std::size_t kCreditPerSave = 128;
    std::size_t wait_ = 0;
  };

  void start_afresh() noexcept;
  void check_later_steps(std::uint64_t step, const Progress& progress);
  void set_aside(const StepFolder& folder, const Progress& progress);
  [[nodiscard]] std::optional<Location> base_for(std::uint64_t step);
  void retain(std::uint64_t step, std::optional<double> metric);
  void survey(std::uint64_t step, std::vector<std::uint64_t>& expired);
  /// `Run::inspect`, for a step that retention may count or delete.
  [[nodiscard]] std::optional<StepFacts> inspect_own(std::uint64_t step);
  void remove(std::uint64_t step);
  /// Deletes the step and its attempts, of which `markers` has the markers, among others.
  void erase(std::uint64_t step, const std::vector<Marker>& markers);
  void sweep(const std::vector<std::string>& names,
             const std::function<bool(const Marker&)>& is_dead);
  /// Turns an error into a warning: tidying up never fails a save. Returns whether there was none.
  bool tidy(const std::function<void()>& work);

  Run* run_;
  bool is_open_ = false;  // Between `lock` and `unlock`.
  std::shared_ptr<void> lock_;

  // What earlier saves have found out.
  std::optional<std::uint64_t> last_step_;
  std::optional<bool> higher_is_better_;
  std::optional<Retention> retention_;
  Chore listing_;
  Chore surveying_;
  bool has_listed_ = false;  // For the save in hand.
};

/// Saves a checkpoint that belongs to no run. `begin_alone` throws `UsageError` if the folder holds
/// a checkpoint or a run.
[[nodiscard]] Attempt begin_alone(const StepFolder& folder);
void commit_alone(const Attempt& attempt, StepJob job, const Warn& warn);

}  // namespace nestbuf::detail
