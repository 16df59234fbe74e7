#include "manager/run_writer.hpp"

#include "core/describe.hpp"
#include "core/text.hpp"
#include "manager/open.hpp"
#include "storage/leftovers.hpp"

namespace nestbuf::detail {
namespace {

// What a chore costs, counted in names listed.
constexpr std::size_t kCostOfInspecting = 8;
// So many of the last steps, and of the best, are checked again before each deletion.
constexpr std::size_t kCheckedLeaders = 16;

constexpr const char* kUntidy = "old files stay for now: ";

[[noreturn]] void refuse_at(const Location& place, const std::string& reason) {
  UsageError error(reason);
  error.set_file(place.label());
  throw UsageError(error);
}

// A bucket lets an object have the name of a folder, and a reader would then take the object.
void expect_no_object(const Location& folder) {
  try {
    if (!folder.open()) return;
  } catch (const IoError& error) {
    if (error.cause() == std::errc::is_a_directory) return;
    throw;
  }
  throw IoError(folder.label(), "keep a run here",
                std::make_error_code(std::errc::not_a_directory));
}

}  // namespace

void RunWriter::lock() {
  if (is_open_) return;
  const Location& folder = run_->folder();
  const std::vector<std::string> names = folder.list();
  run_->expect_run(names);
  if (names.empty() && !folder.storage->is_local()) expect_no_object(folder);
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
    const StepState state = folder.state();
    if ((state != StepState::committed && state != StepState::orphaned) || folder.is_bypassed()) {
      continue;
    }
    const Token identity = folder.identity();
    if (!run_->damage_in(later, progress)) {
      refuse_at(run_->folder(),
                "step " + std::to_string(step) + " cannot be saved below step " +
                    std::to_string(later) + ", which a restore would take in its place. Use " +
                    "another folder, or delete the later steps with the manager's rewind");
    }
    if (folder.state() != state) {  // A rival has deleted it, for a step not listed yet.
      check_later_steps(step, progress);
      return;
    }
    folder.mark(Marker::Kind::bypassed, identity);
  }
}

// The claim keeps a rival from replacing the step between the last look at it and its removal.
void RunWriter::set_aside(const StepFolder& folder, const Progress& progress) {
  const std::string step = "step " + std::to_string(*folder.step());
  const StepFolder::Version damaged = folder.version();
  const std::optional<std::string> damage = run_->damage_in(*folder.step(), progress);
  if (!damage && !folder.is_bypassed()) throw_already_saved(folder);
  if (!folder.claim()) {
    refuse_at(folder.location(), step +
                                     " is damaged, and another writer is replacing it. If that " +
                                     "one has died, try again in five minutes");
  }
  const auto is_still_there = [&] {
    const StepState state = folder.state();
    if (state != StepState::committed && state != StepState::orphaned) return false;
    if (folder.version() != damaged) throw_already_saved(folder);
    return true;
  };
  const auto replace = [&] {
    const std::string stem = folder.location().name() + ".damaged";
    Location aside = run_->folder() / stem;
    for (int copy = 2; !aside.list().empty(); ++copy) {
      aside = run_->folder() / (stem + '-' + std::to_string(copy));
    }
    if (!is_still_there()) return;
    folder.copy_to(aside);
    if (!is_still_there()) return;  // A long copy outlasts the claim.
    folder.remove();
    run_->warn(step + " was damaged, and is set aside as " + printable(aside.label()) + ": " +
               damage.value_or("it can be read again, but the run has gone on below it"));
  };
  const auto release = [&] { folder.release(); };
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
    // The first two are of a step that this one replaces.
    attempt.folder().unmark(Marker::Kind::bypassed, 0);
    attempt.folder().unmark(Marker::Kind::passed, 0);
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
    return folder.has_index() && !folder.is_suspect();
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
  const auto is_sound = [&](std::uint64_t leader) { return inspect_own(leader).has_value(); };
  if (surveying_.is_due() || !retention_ ||
      !std::ranges::all_of(retention_->leaders(kCheckedLeaders), is_sound)) {
    survey(step, expired);
  }
  retention_->add(step, metric, expired);
  bool is_done = true;
  for (const std::uint64_t old : expired) {
    is_done = tidy([&] { inspect_own(old) ? remove(old) : void(); }) && is_done;
  }
  if (!is_done) retention_.reset();
}

// Tells the rule of every sound step below `step` that could expire, or could make another expire.
void RunWriter::survey(std::uint64_t step, std::vector<std::uint64_t>& expired) {
  const ManagerOptions& options = run_->options();
  const std::vector<std::uint64_t> steps = steps_among(run_->folder().list());
  std::size_t cost = steps.size();
  std::vector<std::pair<std::uint64_t, std::optional<double>>> sound;  // The newest first.
  for (auto next = std::ranges::lower_bound(steps, step); next != steps.begin();) {
    const std::uint64_t earlier = *--next;
    const bool stays = options.keep_every != 0 && earlier % options.keep_every == 0;
    if (stays && options.keep_best == 0 && sound.size() >= options.keep) continue;
    cost += kCostOfInspecting;
    if (const auto facts = inspect_own(earlier)) sound.emplace_back(earlier, facts->metric);
  }
  surveying_.was_done(cost);
  retention_.emplace(options, higher_is_better_.value_or(false));
  for (; !sound.empty(); sound.pop_back()) {
    retention_->add(sound.back().first, sound.back().second, expired);
  }
}

std::optional<StepFacts> RunWriter::inspect_own(std::uint64_t step) {
  const StepFolder folder = run_->step_folder(step);
  try {
    if (folder.location().storage->is_link(folder.location().path) || folder.is_suspect()) {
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
  erase(step, folder.markers());
}

void RunWriter::rewind(std::uint64_t step) {
  // Retention may have deleted the step that is meant, and all before it.
  if (const auto saved = committed_steps(run_->folder());
      step > 0 && !saved.empty() && saved.front() > step) {
    refuse_at(run_->folder(), "going back to step " + std::to_string(step) +
                                  " would delete every step, as the oldest is step " +
                                  std::to_string(saved.front()) +
                                  ". Nothing was deleted. To start the run over, rewind to 0");
  }
  const std::vector<std::string> names = run_->folder().list();
  const std::vector<Marker> markers = markers_among(names);
  for (auto steps = steps_among(names); !steps.empty() && steps.back() > step; steps.pop_back()) {
    const StepState state = run_->step_folder(steps.back()).state();
    if (state != StepState::absent && state != StepState::foreign) erase(steps.back(), markers);
  }
}

void RunWriter::erase(std::uint64_t step, const std::vector<Marker>& markers) {
  start_afresh();
  remove(step);
  const StepFolder folder = run_->step_folder(step);
  for (const Marker& marker : markers) {
    if (marker.step != step) continue;
    marker.is_of_attempt() ? folder.discard(marker.token, true)
                           : folder.unmark(marker.kind, marker.token);
  }
}

void RunWriter::sweep(const std::vector<std::string>& names,
                      const std::function<bool(const Marker&)>& is_dead) {
  for (const Marker& marker : markers_among(names)) {
    if (!marker.step || !is_dead(marker)) continue;
    const StepFolder folder = run_->step_folder(*marker.step);
    tidy([&] {
      if (marker.is_of_attempt()) {
        folder.discard(marker.token, true);
        return;
      }
      // The step may have been saved anew, or removed by hand.
      const Token now = marker.token == 0 ? 0 : folder.identity();
      if ((now != 0 && now != marker.token) || folder.location().list().empty()) {
        folder.unmark(marker.kind, marker.token);
      }
    });
  }
  if (!lock_) return;
  for (const std::string& name : names) {
    const Location folder = run_->folder() / name;
    if (!is_scratch_folder_name(name) || folder.storage->is_link(folder.path)) continue;
    tidy([&] {
      for (const std::string& inner : folder.list()) {
        if (inner == kIndexName || token_of_part(inner) || is_temporary_name(inner)) {
          (folder / inner).remove();
        }
      }
      (folder / "").remove();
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
      if (marker.is_of_attempt()) attempt.folder().discard(marker.token, true);
    }
  } catch (const Error& error) {
    warn(kUntidy + std::string(error.what()));
  }
}

}  // namespace nestbuf::detail
