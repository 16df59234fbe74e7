#include "manager/run_writer.hpp"

#include "core/describe.hpp"
#include "core/text.hpp"
#include "manager/open.hpp"

namespace nestbuf::detail {
namespace {

// What a chore costs, counted in names listed.
constexpr std::size_t kCostOfInspecting = 8;
constexpr std::size_t kLeavesPerName = 128;

// The token of a `deleting` marker that stands for no attempt, but for a damaged step.
constexpr Token kClaimToken = UINT64_MAX;

constexpr const char* kUntidy = "old files stay for now: ";

[[noreturn]] void refuse_at(const Location& place, const std::string& reason) {
  UsageError error(reason);
  error.set_file(place.label());
  throw UsageError(error);
}

}  // namespace

void RunWriter::lock() {
  if (is_open_) return;
  const Location& folder = run_->folder();
  run_->expect_run(folder.list());
  lock_ = folder.storage->lock(folder.path, run_->options().durable);
  is_open_ = true;
  start_afresh();
  if (!lock_) return;
  tidy([&] { sweep(folder.list(), [](const Marker&) { return true; }); });
}

void RunWriter::unlock() noexcept {
  lock_.reset();
  is_open_ = false;
}

void RunWriter::start_afresh() noexcept {
  last_step_.reset();
  higher_is_better_.reset();
  damaged_.clear();
  retention_.reset();
}

void RunWriter::make_way(std::uint64_t step, const Progress& progress) {
  const StepFolder folder = run_->step_folder(step);
  // Under the lock, the step that was saved last is known to be the newest.
  has_listed_ = listing_.is_due() || !lock_ || !last_step_ || step <= *last_step_;
  if (last_step_ && step <= *last_step_) start_afresh();
  // This step is looked at first: if a rival has just deleted it, that one's later step shows.
  const StepState found = folder.location().list().empty() ? StepState::absent : folder.state();
  if (found == StepState::foreign) throw_already_saved(folder);
  if (has_listed_) check_later_steps(step, progress);
  if (found == StepState::committed || found == StepState::orphaned) {
    set_aside(folder, progress);
    check_later_steps(step, progress);
  }
  run_->forget(step);
  for (const std::uint64_t passed : run_->take_passed()) {
    retention_.reset();
    const StepFolder kept = run_->step_folder(passed);
    const StepState state = kept.state();
    if (state == StepState::committed || state == StepState::orphaned) {
      kept.mark(Marker::Kind::passed, 0);
    }
  }
}

// A restore takes the highest intact step, so whatever is saved below one would be lost to it.
void RunWriter::check_later_steps(std::uint64_t step, const Progress& progress) {
  const std::vector<std::string> names = run_->folder().list();
  run_->expect_run(names);
  listing_.was_done(names.size());
  for (auto steps = steps_among(names); !steps.empty() && steps.back() > step; steps.pop_back()) {
    const std::uint64_t later = steps.back();
    const StepFolder folder = run_->step_folder(later);
    // A rival that saves the step anew removes the marker.
    if (damaged_.contains(later) && folder.is_marked(Marker::Kind::passed, 0)) continue;
    if (!folder.has_index()) continue;
    if (!damage_in(later, progress)) {
      refuse_at(run_->folder(),
                "step " + std::to_string(step) + " cannot be saved below step " +
                    std::to_string(later) + ", which a restore would take in its place. Use " +
                    "another folder, or delete the later steps with the manager's rewind");
    }
    if (!folder.has_index()) {  // A rival has deleted it, for a step that was not listed yet.
      check_later_steps(step, progress);
      return;
    }
    folder.mark(Marker::Kind::passed, 0);
    damaged_.insert(later);
  }
}

std::optional<std::string> RunWriter::damage_in(std::uint64_t step, const Progress& progress) {
  try {
    const auto store = run_->open(step, progress);
    store->verify({store->structure(), 0});
  } catch (const Error& error) {
    if (is_damage(error) || is_not_found(error)) return error.what();
    // A step that is too new or too large for this manager is intact for another.
    if (error.code() != ErrorCode::newer_format && error.code() != ErrorCode::limit_exceeded) throw;
  }
  return std::nullopt;
}

// The marker keeps a rival from replacing the step between the check and the removal.
void RunWriter::set_aside(const StepFolder& folder, const Progress& progress) {
  const std::string step = "step " + std::to_string(*folder.step());
  if (!damage_in(*folder.step(), progress)) throw_already_saved(folder);
  if (!folder.mark(Marker::Kind::deleting, kClaimToken, Storage::Put::exclusive)) {
    refuse_at(folder.location(), step +
                                     " is damaged, and another writer is replacing it. If that " +
                                     "one has died, delete the step with the manager");
  }
  const auto replace = [&] {
    const std::optional<std::string> damage = damage_in(*folder.step(), progress);
    if (!damage) throw_already_saved(folder);
    const std::string stem = folder.location().name() + ".damaged";
    Location aside = run_->folder() / stem;
    for (int copy = 2; !aside.list().empty(); ++copy) {
      aside = run_->folder() / (stem + '-' + std::to_string(copy));
    }
    const StepState state = folder.state();
    if (state != StepState::committed && state != StepState::orphaned) return;
    folder.copy_to(aside);
    folder.remove();
    run_->warn(step + " was damaged, and is set aside as " + printable(aside.label()) + ": " +
               *damage);
  };
  const auto release = [&] { folder.unmark(Marker::Kind::deleting, kClaimToken); };
  try {
    replace();
  } catch (...) {
    tidy(release);
    throw;
  }
  release();
}

void RunWriter::commit(const Attempt& attempt, StepJob job, std::span<const Token> live) {
  const std::uint64_t step = *attempt.folder().step();
  std::optional<Location> base;
  try {
    if (job.metric && !higher_is_better_) higher_is_better_ = run_->is_higher_better();
    if (run_->options().incremental) base = base_for(step);
  } catch (...) {
    attempt.abandon();
    throw;
  }
  job.higher_is_better = job.metric && *higher_is_better_;
  const std::optional<double> metric = job.metric;
  std::optional<Retention> before = std::exchange(retention_, std::nullopt);
  last_step_.reset();  // A save that fails may yet have left its step in place.
  write_step(attempt, std::move(job), base,
             [&](std::string warning) { run_->warn(std::move(warning)); });
  last_step_ = step;
  retention_ = std::move(before);

  tidy([&] {
    attempt.folder().unmark(Marker::Kind::passed, 0);  // Of a step that this one replaces.
    attempt.folder().unmark(Marker::Kind::saving, attempt.token());
  });
  const auto is_overtaken = [&](const Marker& marker) {
    return marker.step <= step && std::ranges::count(live, marker.token) == 0;
  };
  if (has_listed_) tidy([&] { sweep(run_->folder().list(), is_overtaken); });
  if (!keeps_everything(run_->options()) && !tidy([&] { retain(step, metric); })) {
    retention_.reset();
  }
}

std::optional<Location> RunWriter::base_for(std::uint64_t step) {
  const auto is_sound = [&](std::uint64_t earlier) {
    const StepFolder folder = run_->step_folder(earlier);
    return folder.has_index() && !folder.is_marked(Marker::Kind::passed, 0);
  };
  if (last_step_ && is_sound(*last_step_)) return run_->step_folder(*last_step_).location();
  for (auto steps = steps_among(run_->folder().list()); !steps.empty(); steps.pop_back()) {
    if (steps.back() < step && is_sound(steps.back())) {
      return run_->step_folder(steps.back()).location();
    }
  }
  return std::nullopt;
}

void RunWriter::retain(std::uint64_t step, std::optional<double> metric) {
  if (run_->options().keep_best > 0 && !higher_is_better_) {
    higher_is_better_ = run_->is_higher_better();
  }
  std::vector<std::uint64_t> expired;
  if (surveying_.is_due() || !retention_) survey(step, expired);
  retention_->add(step, metric, expired);
  bool is_done = true;
  for (const std::uint64_t old : expired) {
    is_done = tidy([&] { inspect_own(old) ? remove(old) : void(); }) && is_done;
  }
  if (!is_done) retention_.reset();
}

// Tells the rule of every sound step below `step`.
void RunWriter::survey(std::uint64_t step, std::vector<std::uint64_t>& expired) {
  retention_.emplace(run_->options(), higher_is_better_.value_or(false));
  std::size_t cost = 0;
  for (const std::uint64_t earlier : steps_among(run_->folder().list())) {
    if (earlier >= step) break;
    const std::optional<StepFacts> facts = inspect_own(earlier);
    cost += kCostOfInspecting + (facts ? facts->leaves / kLeavesPerName : 0);
    if (facts) retention_->add(earlier, facts->metric, expired);
  }
  surveying_.was_done(cost);
}

std::optional<StepFacts> RunWriter::inspect_own(std::uint64_t step) {
  const StepFolder folder = run_->step_folder(step);
  try {
    if (folder.location().storage->is_link(folder.location().path) ||
        folder.is_marked(Marker::Kind::passed, 0)) {
      return std::nullopt;
    }
    return run_->inspect(step);
  } catch (const Error& error) {
    run_->warn_once(step, "cannot be read, and is left alone", error);
    return std::nullopt;
  }
}

void RunWriter::remove(std::uint64_t step) {
  run_->step_folder(step).remove();
  run_->forget(step);
}

void RunWriter::delete_step(std::uint64_t step) {
  const StepFolder folder = run_->step_folder(step);
  const StepState state = folder.state();
  if (state == StepState::absent || state == StepState::foreign) {
    throw IoError(folder.location().label(), "delete a step that this run does not have",
                  std::make_error_code(std::errc::no_such_file_or_directory));
  }
  start_afresh();
  remove(step);
  for (const Marker& marker : folder.markers()) {
    marker.kind == Marker::Kind::passed ? folder.unmark(marker.kind, marker.token)
                                        : folder.discard(marker.token, true);
  }
}

void RunWriter::rewind(std::uint64_t step) {
  for (auto steps = steps_among(run_->folder().list()); !steps.empty() && steps.back() > step;
       steps.pop_back()) {
    const StepState state = run_->step_folder(steps.back()).state();
    if (state != StepState::absent && state != StepState::foreign) delete_step(steps.back());
  }
}

void RunWriter::sweep(const std::vector<std::string>& names,
                      const std::function<bool(const Marker&)>& is_dead) {
  for (const Marker& marker : markers_among(names)) {
    if (!marker.step || !is_dead(marker)) continue;
    const StepFolder folder = run_->step_folder(*marker.step);
    if (marker.kind != Marker::Kind::passed) {
      tidy([&] { folder.discard(marker.token, true); });
    } else if (std::ranges::count(names, folder.location().name()) == 0) {
      tidy([&] { folder.unmark(marker.kind, marker.token); });
    }
  }
  if (!lock_) return;
  for (const std::string& name : names) {
    const Location folder = run_->folder() / name;
    if (!is_scratch_folder_name(name) || folder.storage->is_link(folder.path)) continue;
    tidy([&] {
      for (const std::string& inner : folder.list()) {
        if (inner == kIndexName || token_of_part(inner) || is_draft_name(inner)) {
          (folder / inner).remove();
        }
      }
      folder.remove();
    });
  }
}

bool RunWriter::tidy(const std::function<void()>& work) {
  try {
    work();
    return true;
  } catch (const Error& error) {
    run_->warn(kUntidy + std::string(error.what()));
    return false;
  }
}

Attempt begin_alone(const StepFolder& folder) {
  const StepState state = folder.state();
  if (state == StepState::committed || state == StepState::foreign) throw_already_saved(folder);
  if (!steps_among(folder.location().list()).empty()) {
    refuse_at(folder.location(), "this folder holds the steps of a run: give the writer a step");
  }
  return Attempt::begin(folder);
}

void commit_alone(const Attempt& attempt, StepJob job, const Warn& warn) {
  write_step(attempt, std::move(job), std::nullopt, warn);
  try {
    attempt.folder().unmark(Marker::Kind::saving, attempt.token());
    for (const Marker& marker : attempt.folder().markers()) {
      attempt.folder().discard(marker.token, true);
    }
  } catch (const Error& error) {
    warn(kUntidy + std::string(error.what()));
  }
}

}  // namespace nestbuf::detail
