// Random histories of a run, against a model that knows only which steps there should be.
// NESTBUF_SEEDS in the environment asks for more of them, and GTEST_RANDOM_SEED for the first.

#include <cmath>
#include <cstdlib>
#include <map>
#include <set>
#include <sstream>

#include "faults/faulty_file_system.hpp"
#include "manager/fixture.hpp"
#include "manager/run_writer.hpp"
#include "support/random.hpp"

namespace nestbuf::test {
namespace {

namespace fs = std::filesystem;

class History : public RunTest {
 public:
  explicit History(std::uint64_t seed) : random_(seed) {
    options_ = {.keep = random_.below(4),
                .keep_every = random_.one_in(3) ? 5U : 0U,
                .keep_best = random_.below(3),
                .higher_is_better = random_.one_in(2),
                .background = false,
                .incremental = false,
                .durable = random_.one_in(2)};
    // From a local disk to a mounted bucket.
    for (const char* call : {"flock", "rename_new", "link"}) {
      if (random_.one_in(3)) break;
      lacking_.insert(call);
    }
  }

  void run() {
    const std::vector<void (History::*)()> actions = {&History::save_plainly,
                                                      &History::save_plainly,
                                                      &History::save_and_fail,
                                                      &History::save_beside_a_rival,
                                                      &History::save_beside_a_rival,
                                                      &History::damage,
                                                      &History::add_foreign,
                                                      &History::go_back,
                                                      &History::resume};
    for (int turn = 0; turn < 25 && !HasFailure(); ++turn) {
      if (!manager_ || random_.one_in(4)) {
        manager_.emplace(dir.path(), options_);
        story_ << "\nnew manager";
      }
      has_died_ = false;
      const std::size_t action = random_.below(actions.size());
      story_ << "\naction " << action << " on " << testing::PrintToString(dir.names());
      (this->*actions[action])();
      std::ignore = manager_->take_warnings();
      check();
    }
    EXPECT_FALSE(HasFailure()) << "keep " << options_.keep << ", every " << options_.keep_every
                               << ", best " << options_.keep_best << ", lacking " << lacking_.size()
                               << ':' << story_.str();
  }

 private:
  enum class Health : std::uint8_t {
    sound,
    rotten,  // In a tensor, so that only reading all of it tells.
    broken,
  };
  struct Step {
    std::int64_t version;
    std::optional<double> metric;
    Health health = Health::sound;
    bool is_passed = false;
    bool is_set_aside = false;
  };
  struct Save {
    std::uint64_t number;
    Step step;
    bool is_acknowledged = false;
  };

  void TestBody() override {}

  [[nodiscard]] fs::path folder(std::uint64_t step) const { return dir / detail::step_name(step); }

  [[nodiscard]] std::optional<std::uint64_t> newest_sound() const {
    std::optional<std::uint64_t> newest;
    for (const auto& [number, step] : steps_) {
      if (step.health == Health::sound) newest = number;
    }
    return newest;
  }

  // The rule, in the words of docs/folders.md.
  [[nodiscard]] bool is_kept(std::uint64_t number) const {
    const auto counts = [](const Step& step) {
      return step.health != Health::broken && !step.is_passed;
    };
    const auto rank = [&](const auto& entry) {
      return std::pair(*entry.second.metric * (*options_.higher_is_better ? -1 : 1), entry.first);
    };
    const auto has_rank = [](const Step& step) { return step.metric && !std::isnan(*step.metric); };
    const auto& self = *steps_.find(number);
    if (!counts(self.second) || number >= last_saved_) return true;
    if (options_.keep_every != 0 && number % options_.keep_every == 0) return true;
    if (options_.keep + options_.keep_every == 0 &&
        (options_.keep_best == 0 || !has_rank(self.second))) {
      return true;
    }
    std::size_t newer = 0;
    std::size_t better = 0;
    for (const auto& other : steps_) {
      if (!counts(other.second) || other.first > last_saved_) continue;
      newer += other.first > number ? 1U : 0U;
      if (has_rank(self.second) && has_rank(other.second) && rank(other) < rank(self)) ++better;
    }
    return newer < options_.keep || (has_rank(self.second) && better < options_.keep_best);
  }

  Save next_save() {
    const std::uint64_t top = newest_sound().value_or(0);
    const std::vector<std::optional<double>> metrics = {std::nullopt, NAN, 0, 1, 2, 3, 4};
    return {random_.one_in(8) ? random_.below(top + 1) : top + 1 + random_.below(2),
            {++versions_ % 200, random_.pick(metrics)}};
  }

  void acknowledge(Save& save, const std::function<void()>& work) {
    const Caught caught = error_of(work);
    save.is_acknowledged = !caught.error;
    story_ << "\n  step " << save.number << " with " << save.step.metric.value_or(-1) << ": "
           << caught.message();
  }

  void save_by_manager(Save& save) {
    acknowledge(save, [&] {
      manager_->save(save.number, version(save.step.version), {.metric = save.step.metric});
    });
  }

  // As the backend for sharded saves does, which takes no lock.
  void save_by_rival(Save& save) {
    acknowledge(save, [&] {
      detail::Run run(detail::Location::local(dir.path()), options_);
      detail::RunWriter writer(run);
      writer.make_way(save.number, {});
      const Nest<Value> state = version(save.step.version);
      writer.commit(detail::Attempt::begin(run.step_folder(save.number)),
                    {state, save.step.metric, {.durable = options_.durable}});
    });
  }

  [[nodiscard]] int verdict_on(std::string_view call) const {
    return lacking_.contains(std::string(call)) ? ENOSYS : 0;
  }

  // Fails one call, or as a death does, that one and all after it.
  FaultyFileSystem::Rule failing() {
    has_died_ = true;
    return [this, first = random_.below(90), is_death = random_.one_in(2),
            seen = std::size_t{0}](std::string_view call) mutable {
      const std::size_t number = seen++;
      return number == first || (is_death && number > first) ? EIO : verdict_on(call);
    };
  }

  [[nodiscard]] FaultyFileSystem::Rule working() const {
    return [this](std::string_view call) { return verdict_on(call); };
  }

  // A save that failed may have left its step, but only whole.
  void record(const std::vector<Save>& saves) {
    std::set<std::uint64_t> taken;
    for (const Save& save : saves) {
      std::int64_t found = -1;
      std::ignore = error_of([&] { found = version_in(folder(save.number)); });
      if (!save.is_acknowledged && found != save.step.version) continue;
      EXPECT_TRUE(taken.insert(save.number).second) << "two writers have step " << save.number;
      const auto old = steps_.find(save.number);
      EXPECT_TRUE(old == steps_.end() || old->second.health != Health::sound) << save.number;
      steps_[save.number] = save.step;
    }
    // A writer that goes on below a damaged step notes that.
    for (auto& [number, step] : steps_) {
      if (!detail::StepFolder(detail::Location::local(folder(number))).is_suspect()) continue;
      EXPECT_TRUE(step.is_passed || step.health != Health::sound || has_died_);
      step.is_passed = true;
    }
    if (!taken.empty()) last_saved_ = *taken.rbegin();
    for (const Save& save : saves) {
      // The damaged step that was in the way has to be set aside whole.
      if (taken.contains(save.number) || !steps_.contains(save.number)) continue;
      if (steps_[save.number].health == Health::sound) continue;
      if (exists(folder(save.number) / "index.nestbuf")) continue;
      steps_[save.number].is_set_aside = fs::exists(folder(save.number).native() + ".damaged");
    }
    // Where an index is written in place, a death can leave half of one. A writer that is overtaken
    // at the last moment can leave one without its parts.
    for (const Save& save : saves) {
      if (steps_.contains(save.number) || !exists(folder(save.number) / "index.nestbuf")) continue;
      EXPECT_TRUE(lacking_.contains("link") || saves.size() > 1);
      steps_[save.number] = {0, std::nullopt, Health::broken};
    }
  }

  void save_plainly() {
    Save save = next_save();
    const bool is_refused = newest_sound() >= save.number || taken_.contains(save.number);
    {
      const FaultyFileSystem disk(working());
      save_by_manager(save);
    }
    // Without a lock, a writer that died while it set a step aside holds on to that step.
    if (!is_refused && !steps_.contains(save.number)) {
      EXPECT_TRUE(save.is_acknowledged);
    }
    EXPECT_FALSE(is_refused && save.is_acknowledged);
    record({save});
    if (!save.is_acknowledged) return;
    for (const auto& [number, step] : steps_) {
      EXPECT_EQ(exists(folder(number) / "index.nestbuf"), is_kept(number)) << number;
    }
    for (const detail::Marker& marker : detail::markers_among(dir.names())) {
      EXPECT_TRUE(marker.step > save.number || steps_.contains(*marker.step)) << marker.name();
    }
  }

  void save_and_fail() {
    Save save = next_save();
    {
      const FaultyFileSystem disk(failing());
      random_.one_in(2) ? save_by_manager(save) : save_by_rival(save);
    }
    record({save});
  }

  // The rival saves, or dies trying, between two system calls of the first writer.
  void save_beside_a_rival() {
    Save first = next_save();
    Save second = next_save();
    std::size_t countdown = random_.below(70);
    bool has_run = false;
    {
      FaultyFileSystem disk([&](std::string_view call) {
        if (countdown-- == 0) {
          {
            const FaultyFileSystem inner(random_.one_in(2) ? failing() : working());
            save_by_rival(second);
          }
          has_run = true;
          detail::set_file_system(&disk);
        }
        return verdict_on(call);
      });
      random_.one_in(2) ? save_by_manager(first) : save_by_rival(first);
    }
    has_run ? record({first, second}) : record({first});
  }

  void damage() {
    if (steps_.empty()) return;
    auto& [number, step] =
        *std::next(steps_.begin(), static_cast<std::ptrdiff_t>(random_.below(steps_.size())));
    if (step.health != Health::sound) return;
    std::string part;
    for (const auto& file : fs::directory_iterator(folder(number))) {
      const auto token = detail::token_of_part(file.path().filename().native());
      if (token == detail::StepFolder(detail::Location::local(folder(number))).committed_token()) {
        part = file.path();
      }
    }
    const std::size_t kind = random_.below(3);
    if (kind == 0) fs::remove(part);
    if (kind == 1) flip_bit(folder(number) / "index.nestbuf");
    if (kind == 2) flip_bit(part);
    step.health = kind == 2 ? Health::rotten : Health::broken;
  }

  void add_foreign() {
    const std::uint64_t number = random_.below(newest_sound().value_or(0) + 4);
    if (!exists(folder(number)) && random_.one_in(4)) {
      write_file(folder(number), "a checkpoint in one file");
      foreign_.insert(folder(number));
      taken_.insert(number);
    }
    if (is_regular_file(folder(number))) return;
    const bool is_checkpoint = !exists(folder(number)) && random_.one_in(2);
    if (is_checkpoint) taken_.insert(number);
    create_directories(folder(number));
    const fs::path file = folder(number) / (is_checkpoint       ? ".metadata"
                                            : random_.one_in(2) ? "part-1.bin"
                                                                : "notes");
    write_file(file, "theirs");
    foreign_.insert(file);
  }

  void go_back() {
    const std::uint64_t number = random_.below(newest_sound().value_or(0) + 2);
    const FaultyFileSystem disk(working());
    if (steps_.contains(number) && random_.one_in(2)) {
      manager_->delete_step(number);
      steps_.erase(number);
    } else if (const auto saved = manager_->steps();
               number > 0 && !saved.empty() && saved.front() > number) {
      EXPECT_THROW(manager_->rewind(number), UsageError);
    } else {
      manager_->rewind(number);
      steps_.erase(steps_.upper_bound(number), steps_.end());
    }
  }

  // As a job does that starts again: it restores, and then saves.
  void resume() {
    const auto newest = newest_sound();
    if (!newest) return;
    const auto found = manager_->restore();
    EXPECT_EQ(found->step, newest);
    EXPECT_EQ(version_of(found->state), steps_[*newest].version);
    Save save = {std::max(steps_.rbegin()->first, taken_.empty() ? 0 : *taken_.rbegin()) + 1,
                 {++versions_ % 200, std::nullopt}};
    for (auto later = steps_.upper_bound(*newest); later != steps_.end(); ++later) {
      later->second.is_passed = true;
    }
    {
      const FaultyFileSystem disk(working());
      save_by_manager(save);
    }
    EXPECT_TRUE(save.is_acknowledged);
    record({save});
  }

  void check() {
    std::vector<std::uint64_t> left;
    for (const auto& [number, step] : steps_) {
      if (!exists(folder(number) / "index.nestbuf")) {
        EXPECT_TRUE(step.is_set_aside || !is_kept(number)) << "step " << number << " is lost";
        continue;
      }
      left.push_back(number);
      if (step.health == Health::sound) {
        EXPECT_EQ(version_in(folder(number)), step.version) << number;
      }
    }
    std::erase_if(steps_,
                  [&](const auto& entry) { return std::ranges::count(left, entry.first) == 0; });
    EXPECT_EQ(CheckpointManager(dir.path()).steps(), left);
    for (const fs::path& file : foreign_) EXPECT_TRUE(exists(file)) << file;
  }

  std::ostringstream story_;  // For a failure.
  Random random_;
  ManagerOptions options_;
  std::set<std::string> lacking_;  // The system calls that the file system does not offer.
  std::optional<CheckpointManager> manager_;
  bool has_died_ = false;  // In this turn.

  std::map<std::uint64_t, Step> steps_;
  std::uint64_t last_saved_ = 0;
  std::int64_t versions_ = 0;
  std::set<fs::path> foreign_;
  std::set<std::uint64_t> taken_;  // By another tool's checkpoints.
};

TEST(RunModel, NoStepThatARuleKeepsAndNothingForeignIsEverLost) {
  const char* const asked = std::getenv("NESTBUF_SEEDS");
  const std::uint64_t seeds = asked != nullptr ? std::stoull(asked) : 40;
  const auto first = static_cast<std::uint64_t>(GTEST_FLAG_GET(random_seed));
  for (std::uint64_t seed = first; seed < first + seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    History(seed).run();
  }
}

}  // namespace
}  // namespace nestbuf::test
