#include "manager/run.hpp"

#include <algorithm>

#include "core/describe.hpp"
#include "manager/open.hpp"
#include "manager/retention.hpp"

namespace nestbuf::detail {
namespace {

constexpr const char* kPassedOver = "is damaged, and is passed over";

std::string warning_of(std::uint64_t step, const std::string& is, const Error& error) {
  return "step " + std::to_string(step) + ' ' + is + ": " + error.what();
}

}  // namespace

bool is_damage(const Error& error) noexcept {
  return error.code() == ErrorCode::corrupt || error.code() == ErrorCode::wrong_format;
}

std::vector<std::uint64_t> committed_steps(const Location& run) {
  std::vector<std::uint64_t> steps = steps_among(run.list());
  std::erase_if(steps,
                [&](std::uint64_t step) { return !StepFolder(run / step_name(step)).has_index(); });
  return steps;
}

StepFolder Run::step_folder(std::uint64_t step) const {
  if (step > INT64_MAX) throw UsageError("a step cannot be negative, or past 2^63 - 1");
  return StepFolder(folder_ / step_name(step), options_.durable, options_.limits);
}

// It would pass for a run with no steps, and the training would start over.
void Run::expect_run(const std::vector<std::string>& names) const {
  if (std::ranges::count(names, kIndexName) == 0) return;
  with_file(folder_.label(), [] {
    throw UsageError("this is the folder of one step: give the run's, which holds it");
  });
}

std::shared_ptr<const StepStore> Run::open(std::uint64_t step, const Progress& progress) const {
  return std::make_shared<const StepStore>(
      step_folder(step).location(),
      LoadOptions{.threads = options_.threads, .limits = options_.limits, .progress = progress});
}

std::optional<StepFacts> Run::inspect(std::uint64_t step) {
  const StepFolder folder = step_folder(step);
  std::vector<std::string> names = folder.location().list();
  std::ranges::sort(names);
  const auto is_listed = [&](const std::string& name) {
    return std::ranges::binary_search(names, name);
  };
  if (!is_listed(kIndexName)) return std::nullopt;
  try {
    const StepStore store(folder.location(), {.limits = options_.limits}, OpenParts::when_needed);
    const StepIndex& index = store.index();
    for (std::size_t part = 0; part < index.parts.size(); ++part) {
      // In a bucket, opening each part would cost several requests for every rank.
      if (folder_.storage->is_local() || !is_listed(part_name(part, index.token))) {
        std::ignore = store.part(part);
      }
    }
    return StepFacts{index.metric, index.higher_is_better, store.digest()};
  } catch (const Error& error) {
    if (is_not_found(error)) return std::nullopt;
    if (!is_damage(error)) throw;
    warn_once(step, kPassedOver, error);
    return std::nullopt;
  }
}

std::optional<StepFacts> Run::recall(std::uint64_t step) {
  const Token identity = step_folder(step).identity();
  {
    const std::scoped_lock guard(mutex_);
    const auto found = known_.find(step);
    if (found != known_.end() && found->second.digest.low == identity) return found->second;
  }
  const std::optional<StepFacts> facts = inspect(step);
  const std::scoped_lock guard(mutex_);
  if (facts) known_.insert_or_assign(step, *facts);
  return facts;
}

std::optional<std::string> Run::damage_in(std::uint64_t step, const Progress& progress) const {
  try {
    const auto store = open(step, progress);
    store->verify({store->structure(), 0});
  } catch (const Error& error) {
    if (is_damage(error) || is_not_found(error)) return error.what();
    // A step that is too new or too large for this manager is intact for another.
    if (error.code() != ErrorCode::newer_format && error.code() != ErrorCode::limit_exceeded) throw;
  }
  return std::nullopt;
}

void Run::use_newest_intact(const Progress& progress, const Use& use) {
  std::size_t damaged = 0;
  std::string first_fault;
  const auto try_step = [&](std::uint64_t step) {
    try {
      use(step, open(step, progress));
      return true;
    } catch (const Error& error) {
      if (!is_damage(error)) throw;
      if (damaged++ == 0) first_fault = error.what();
      const std::scoped_lock guard(mutex_);
      warnings_.push_back(warning_of(step, kPassedOver, error));
      warned_.insert(step);
      passed_.insert(step);
      return false;
    }
  };
  if (visit_newest_first(folder_, [&](std::uint64_t step, StepState state) {
        return state != StepState::saving && try_step(step);
      })) {
    return;
  }
  expect_run(folder_.list());
  if (damaged == 0) return;
  with_file(folder_.label(), [&] {
    throw CorruptError("no step is intact, out of " + std::to_string(damaged) +
                       "; the newest: " + first_fault);
  });
}

std::optional<std::uint64_t> Run::best_step() {
  std::map<std::uint64_t, StepFacts> steps;
  visit_newest_first(folder_, [&](std::uint64_t step, StepState state) {
    const std::optional<StepFacts> facts = recall(step);
    if (facts && facts->metric) steps.emplace(step, *facts);
    // A step that was deleted meanwhile has lost to a newer one. The error has the visit find that.
    if (!facts && state == StepState::committed)
      std::ignore = open_index(step_folder(step).location());
    return false;
  });
  if (steps.empty()) return std::nullopt;
  const bool higher = options_.higher_is_better.value_or(steps.rbegin()->second.higher_is_better);
  std::set<Rank> ranks;
  for (const auto& [step, facts] : steps) {
    if (const std::optional<Rank> rank = rank_of(step, facts.metric, higher)) ranks.insert(*rank);
  }
  // Only reading all of it tells whether a step that was found damaged still is.
  for (const auto& [loss, step] : ranks) {
    std::unique_lock guard(mutex_);
    const bool was_damaged = warned_.contains(step);
    guard.unlock();
    if (!(was_damaged || step_folder(step).is_suspect()) || !damage_in(step, {})) return step;
  }
  return std::nullopt;
}

std::vector<StepInfo> Run::history() {
  expect_run(folder_.list());
  std::vector<StepInfo> steps;
  for (const std::uint64_t step : committed_steps(folder_)) {
    try {
      const std::shared_ptr<const StepStore> store = open(step);
      const StepIndex& index = store->index();
      steps.push_back({step, index.metric, index.time, store->file_size(), index.metadata});
    } catch (const Error& error) {
      if (is_not_found(error)) continue;  // Retention has deleted it meanwhile.
      if (!is_damage(error)) throw;
      steps.push_back({.step = step, .damage = error.what()});
    }
  }
  const std::optional<std::uint64_t> best = best_step();
  for (StepInfo& each : steps) each.is_best = each.step == best;
  return steps;
}

bool Run::is_higher_better() {
  if (options_.higher_is_better) return *options_.higher_is_better;
  bool higher = false;
  visit_newest_first(folder_, [&](std::uint64_t step, StepState) {
    const std::optional<StepFacts> facts = recall(step);
    higher = facts && facts->metric && facts->higher_is_better;
    return facts && facts->metric;
  });
  return higher;
}

std::set<std::uint64_t> Run::take_passed() {
  const std::scoped_lock guard(mutex_);
  return std::exchange(passed_, {});
}

void Run::forget(std::uint64_t step) {
  const std::scoped_lock guard(mutex_);
  known_.erase(step);
  passed_.erase(step);
  warned_.erase(step);
}

void Run::warn(std::string warning) {
  const std::scoped_lock guard(mutex_);
  warnings_.push_back(std::move(warning));
}

void Run::warn_once(std::uint64_t step, const std::string& is, const Error& error) {
  const std::scoped_lock guard(mutex_);
  if (warned_.insert(step).second) warnings_.push_back(warning_of(step, is, error));
}

std::vector<std::string> Run::take_warnings() {
  const std::scoped_lock guard(mutex_);
  return std::exchange(warnings_, {});
}

}  // namespace nestbuf::detail
