// The faults of the other files, in a run of a `CheckpointManager`.

#include "manager/fixture.hpp"

#include <chrono>
#include <future>
#include <set>
#include <thread>

#include "faults/failing_allocator.hpp"
#include "faults/faulty_file_system.hpp"
#include "faults/power_cut.hpp"
#include "support/child.hpp"
#include "support/random.hpp"

namespace nestbuf::test {
namespace {

class RunFault : public RunTest {
 protected:
  // Each save links a part, writes another and deletes a step.
  static constexpr ManagerOptions kOptions = {.keep = 1, .incremental = true};
  static constexpr ManagerOptions kQuick = {.keep = 1, .incremental = true, .durable = false};

  // The newest step, after checking that every step there is whole.
  static std::int64_t newest_in(const std::filesystem::path& run) {
    CheckpointManager reader(run);
    for (const std::uint64_t step : reader.steps()) {
      EXPECT_EQ(version_in(reader.step_folder(step)), step);
    }
    return restored(reader);
  }

  // Leaves only step 1.
  void start_over() {
    remove_all(dir.path());
    CheckpointManager manager(dir.path(), kQuick);
    save_steps(manager, {1});
  }

  void expect_recovery() {
    CheckpointManager manager(dir.path(), kQuick);
    save_steps(manager, {3});
    EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000003"));
    EXPECT_EQ(restored(manager), 3);
  }
};

TEST_F(RunFault, EachCallOfASaveFailsInTurn) {
  std::set<std::string> hit;
  for (const int verdict : {EIO, EINTR, FaultyFileSystem::kShort}) {
    for (std::size_t number = 0;; ++number) {
      start_over();
      NthCall fault = {number, verdict};
      Caught caught;
      {
        const FaultyFileSystem faulty(std::ref(fault));
        CheckpointManager manager(dir.path(), kOptions);
        caught = error_of<IoError>([&] { save_steps(manager, {2}); });
        manager.close();
        EXPECT_EQ(faulty.open_files(), 0);
        EXPECT_TRUE(caught.error || dir.names().size() == 2 || !manager.take_warnings().empty());
      }
      SCOPED_TRACE(fault.hit + ", call " + std::to_string(number) + ": " + caught.message());
      const bool is_new = !caught.error || testing::Value(caught, Says("is in place"));
      EXPECT_EQ(newest_in(dir.path()), is_new ? 2 : 1);
      if (caught.error) {
        EXPECT_EQ(verdict, EIO);
        EXPECT_THAT(caught, AllOf(Says(dir.path().native()), Says("Input/output error")));
        EXPECT_THAT(dir.names(),
                    AllOf(testing::Contains("step-00000001"), testing::SizeIs(is_new ? 3 : 2)));
      }
      expect_recovery();
      if (fault.hit.empty()) break;
      hit.insert(fault.hit);
    }
  }
  EXPECT_THAT(hit, testing::IsSupersetOf({"flock", "fsync", "link", "list", "mkdir", "rename_new",
                                          "rmdir", "unlink", "write"}));
}

TEST_F(RunFault, EachAllocationOfASaveFailsInTurn) {
  if (!allocations_can_fail()) GTEST_SKIP();
  const auto state = version(2);
  const FaultyFileSystem counter(every("", 0));
  start_over();
  const auto work = [&] {
    CheckpointManager manager(dir.path(), kOptions);
    manager.save(2, state);
    manager.close();
  };
  const auto check = [&](bool finished) {
    EXPECT_EQ(counter.open_files(), 0);
    const std::int64_t newest = version_in(dir.path());
    EXPECT_TRUE(newest == 2 || (newest == 1 && !finished));
    if (dir.names() != std::vector<std::string>{".lock", "step-00000001"}) start_over();
  };
  EXPECT_GT(fail_each_allocation(work, check), 100U);
}

TEST_F(RunFault, APowerCutLosesNoCommittedStepAndLeavesNoPartialOne) {
  std::int64_t committed = -1;
  PowerCut disk(dir.path(),
                [&](const auto& root) { EXPECT_GE(newest_in(root / "new/run"), committed); });
  CheckpointManager manager(dir / "new/run", {.keep = 1, .background = false, .incremental = true});
  for (const std::int64_t step : {1, 2}) {
    manager.save(static_cast<std::uint64_t>(step), version(step));
    committed = step;
    disk.cut();
  }
}

TEST_F(RunFault, ADurableStepSyncsThePartsThatItLinks) {
  PowerCut disk(dir.path(), [&](const auto& root) {
    if (exists(root / "step-00000002/index.nestbuf")) {
      EXPECT_EQ(version_in(root), 2);
    }
  });
  CheckpointManager(dir.path(), {.background = false, .durable = false}).save(1, version(1));
  CheckpointManager(dir.path(), {.background = false, .incremental = true}).save(2, version(2));
  disk.cut();
}

TEST_F(RunFault, ARunKilledAtRandomMomentsAlwaysResumes) {
  Random random(7);
  for (int round = 0; round < 30; ++round) {
    Child job([&](const Child& self) {
      CheckpointManager manager(dir.path(), round % 4 == 0 ? kOptions : kQuick);
      for (std::int64_t step = restored(manager) + 1;; ++step) {
        save_steps(manager, {static_cast<std::uint64_t>(step)});
        self.report(static_cast<int>(step));
      }
    });
    int finished = job.next_report();
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(20'000)));
    ASSERT_TRUE(job.kill());
    for (int next = finished; next >= 0; next = job.next_report()) finished = next;
    EXPECT_THAT(newest_in(dir.path()), testing::AnyOf(finished, finished + 1));
  }
  CheckpointManager manager(dir.path(), kQuick);
  save_steps(manager, {99'999'999});
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-99999999"));
}

TEST_F(RunFault, AReaderIsNotTrippedByDeletionBeforeAnyOfItsCalls) {
  const std::vector<std::function<std::int64_t(CheckpointManager&)>> reads = {
      restored, [&](auto&) { return version_in(dir.path()); },
      [](auto& manager) { return static_cast<std::int64_t>(manager.best_step().value_or(0)); }};
  for (const auto& read : reads) {
    for (std::size_t number = 0, calls = 1; number < calls; ++number) {
      remove_all(dir.path());
      CheckpointManager writer(dir.path(), {.keep = 1, .background = false, .durable = false});
      writer.save(1, version(1), {.metric = 1});
      calls = 0;
      FaultyFileSystem faulty([&](std::string_view) {
        if (calls++ != number) return 0;
        detail::set_file_system(nullptr);
        writer.save(2, version(2), {.metric = 0});
        detail::set_file_system(&faulty);
        return 0;
      });
      CheckpointManager reader(dir.path());
      EXPECT_THAT(read(reader), testing::AnyOf(1, 2)) << number;
      EXPECT_THAT(reader.take_warnings(), IsEmpty());
    }
  }
}

TEST_F(RunFault, AReaderFollowsAWriterInAnotherProcess) {
  Child job([&](const Child& self) {
    CheckpointManager manager(dir.path(), kQuick);
    for (std::uint64_t step = 1; step <= 60; ++step) {
      save_steps(manager, {step});
      if (step == 1) self.report(0);
    }
    self.report(0);
    ::pause();
  });
  ASSERT_EQ(job.next_report(), 0);
  CheckpointManager reader(dir.path());
  EXPECT_THAT(error_of([&] { reader.lock(); }), Says("another CheckpointManager"));
  for (std::int64_t step = 1, polls = 0; step < 60 && polls < 100'000; ++polls) {
    const std::int64_t before = std::exchange(step, restored(reader));
    ASSERT_GE(step, before);
  }
  EXPECT_EQ(job.next_report(), 0);
  EXPECT_THAT(reader.take_warnings(), IsEmpty());
  job.kill();
  reader.lock();
}

TEST_F(RunFault, AChildForkedDuringASaveNeitherWaitsForItNorHoldsTheLock) {
  auto manager = std::make_unique<CheckpointManager>(dir.path(), kQuick);
  save_steps(*manager, {1});
  std::promise<void> reached;
  std::promise<void> go;
  const FaultyFileSystem held([&](std::string_view call) {
    if (call != "rename_new") return 0;
    reached.set_value();
    go.get_future().wait();
    return 0;
  });
  manager->save(2, version(2));
  reached.get_future().wait();
  Child worker([&](const Child&) {
    detail::set_file_system(nullptr);
    for (const auto& open_file : std::filesystem::directory_iterator("/proc/self/fd")) {
      EXPECT_NE(read_symlink(open_file).filename(), ".lock");
    }
    EXPECT_EQ(restored(*manager), 1);
    EXPECT_THAT(error_of([&] { manager->lock(); }), Says("another CheckpointManager"));
    manager.reset();
  });
  EXPECT_TRUE(worker.succeeds());
  go.set_value();
  EXPECT_EQ(restored(*manager), 2);
  EXPECT_THAT(error_of([&] { CheckpointManager(dir.path()).lock(); }),
              Says("another CheckpointManager"));
  manager.reset();
}

}  // namespace
}  // namespace nestbuf::test
