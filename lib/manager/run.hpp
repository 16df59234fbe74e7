#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "manager/step_folder.hpp"
#include "manager/step_store.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/manager.hpp"

namespace nestbuf::detail {

/// What the index of a sound step says of it.
struct StepFacts {
  std::optional<double> metric;
  bool higher_is_better;
  Digest digest;  // Of the index.
};

[[nodiscard]] bool is_damage(const Error& error) noexcept;

/// The steps in a run's folder that have an index, rising.
[[nodiscard]] std::vector<std::uint64_t> committed_steps(const Location& run);

/// Reads a run's folder, and changes nothing in it. Thread-safe.
class Run {
 public:
  Run(Location folder, const ManagerOptions& options)
      : folder_(std::move(folder)), options_(options) {}

  [[nodiscard]] const Location& folder() const noexcept { return folder_; }
  [[nodiscard]] const ManagerOptions& options() const noexcept { return options_; }
  [[nodiscard]] StepFolder step_folder(std::uint64_t step) const;
  /// Throws `UsageError` if these, the names in the folder, are those of one step.
  void expect_run(const std::vector<std::string>& names) const;

  /// Throws what `open` throws.
  [[nodiscard]] std::shared_ptr<const StepStore> open(std::uint64_t step,
                                                      const Progress& progress = {}) const;
  /// Checks all but the bytes of tensors. None if the step is not committed, or is damaged, of
  /// which it warns once. Any other error is thrown.
  [[nodiscard]] std::optional<StepFacts> inspect(std::uint64_t step);

  /// Why the step is damaged or gone, after reading all of it. None if it is intact.
  [[nodiscard]] std::optional<std::string> damage_in(std::uint64_t step,
                                                     const Progress& progress) const;

  using Use = std::function<void(std::uint64_t step, const std::shared_ptr<const StepStore>&)>;
  /// Offers the steps to `use`, newest first, until it meets no damage in one.
  void use_newest_intact(const Progress& progress, const Use& use);
  [[nodiscard]] std::optional<std::uint64_t> best_step();
  [[nodiscard]] std::vector<StepInfo> history();
  /// The option, or else what the newest step with a metric has recorded.
  [[nodiscard]] bool is_higher_better();

  /// The steps that `use_newest_intact` has passed over since the last call.
  [[nodiscard]] std::set<std::uint64_t> take_passed();
  /// For a step that is gone, so that one of the same number starts with a clean record.
  void forget(std::uint64_t step);

  void warn(std::string warning);
  /// Warns that a step `is` something, unless it was warned of before.
  void warn_once(std::uint64_t step, const std::string& is, const Error& error);
  [[nodiscard]] std::vector<std::string> take_warnings();

 private:
  /// `inspect`, which is skipped if the step's index is the one that it last saw.
  [[nodiscard]] std::optional<StepFacts> recall(std::uint64_t step);

  Location folder_;
  ManagerOptions options_;

  std::mutex mutex_;  // For the rest.
  std::map<std::uint64_t, StepFacts> known_;
  std::set<std::uint64_t> passed_;
  std::set<std::uint64_t> warned_;
  std::vector<std::string> warnings_;
};

}  // namespace nestbuf::detail
