#include <cmath>
#include <future>
#include <thread>

#include "faults/faulty_file_system.hpp"
#include "manager/fixture.hpp"
#include "nestbuf/interop.hpp"
#include "nestbuf/restore.hpp"
#include "support/child.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {
namespace {

using Manager = RunTest;
using Retention = RunTest;
using Background = RunTest;

TEST_F(Manager, RestoresTheNewestStepWithItsMetricAndMetadata) {
  CheckpointManager manager(dir / "runs/a/");
  EXPECT_FALSE(manager.restore());
  EXPECT_THAT(dir.names(), IsEmpty());
  save_steps(manager, {0, 9});
  manager.save(10, version(10), {.metric = 0.5, .metadata = {{"data", "v2"}}});
  const auto found = manager.restore().value();
  EXPECT_EQ(found.step, 10U);
  EXPECT_EQ(version_of(found.state), 10);
  EXPECT_EQ(found.metric, 0.5);
  EXPECT_EQ(found.metadata, (Metadata{{"data", "v2"}}));
  EXPECT_THAT(manager.steps(), ElementsAre(0, 9, 10));
  EXPECT_EQ(manager.step_folder(10), dir / "runs/a/step-00000010");
  EXPECT_THAT(manager.take_warnings(), IsEmpty());
}

TEST_F(Manager, AStepHoldsWhateverAFileHolds) {
  const LeafType type = {"torch.Tensor", "cuda:0"};
  const Tensor tensor = workloads::noise({2, 3}, 1);
  const Tensor transposed(tensor.data(), DType::float32, {3, 2}, {4, 12});
  const Tensor empty = Tensor::zeros(DType::bfloat16, {0, 4});
  Builder<> deep;
  for (int i = 0; i < 1000; ++i) deep.begin_list();
  deep.add(tensor);
  for (int i = 0; i < 1000; ++i) deep.end();
  const std::vector<Nest<Value>> states = {
      leaf(tensor),
      leaf(1),
      list(),
      composite("Box", tensor),
      deep.finish(),
      workloads::train(),
      record("Mixed",
             {{"z", Value(tensor).with_type(type)},
              {"spec", TensorSpec{DType::float32, {{2, 3}}}},
              {"b", ordered_dict({{3, transposed}, {"a", list()}, {1, tuple({empty, 1, empty})}})},
              {"a", composite("Sparse", tuple({tensor, filled(1, 2)}), list({4}))}})};
  for (const bool background : {false, true}) {
    CheckpointManager manager(dir / (background ? "background" : "blocking"),
                              {.background = background, .incremental = true, .durable = false});
    std::uint64_t step = 0;
    for (const auto& state : states) {
      for (int repeat = 0; repeat < 2; ++repeat) {
        manager.save(++step, state);
        EXPECT_EQ(dumps(manager.restore()->state), dumps(state)) << step;
      }
    }
    EXPECT_THAT(manager.take_warnings(), IsEmpty());
  }
}

TEST_F(Manager, OpenAndLoadTakeAStepOrARun) {
  CheckpointManager manager(dir.path());
  save_steps(manager, {1, 2});
  EXPECT_EQ(version_in(manager.step_folder(1)), 1);
  const Reader run = open(dir.path());
  run.verify();
  EXPECT_EQ(dumps(run.mapped()), dumps(version(2)));
  EXPECT_EQ(dumps(run.deferred()), dumps(version(2)));
  EXPECT_EQ(structural_hash(run.deferred()), structural_hash(version(2)));
  EXPECT_TRUE(run["weights"][1].load() == leaf(filled(100, 2)));
  EXPECT_THAT(error_of([&] { return run["none"]; }), Says("step-00000002"));
  EXPECT_EQ(version_of(import_file(dir.path()).state), 2);
  EXPECT_EQ(version_of(load_like(dir.path(), version(0)).state), 2);
  // A part is an ordinary file, with tensors under their own paths.
  EXPECT_TRUE(open(part_in(manager.step_folder(2)))["weights"][2].load() == leaf(filled(3, 3)));
}

TEST_F(Manager, ASubtreeIsReadAndVerifiedByItself) {
  CheckpointManager manager(dir.path());
  save_steps(manager, {1});
  flip_bit(part_in(manager.step_folder(1)));
  const Reader step = open(dir.path());
  step["weights"].verify();
  EXPECT_TRUE(step["weights"].load() == version(1).subtree({"weights"}));
  EXPECT_THAT(error_of([&] { step["frozen"].verify(); }), IsAt("frozen"));
  EXPECT_THAT(error_of([&] { return step.load(); }), AllOf(IsAt("frozen"), Says("part-00000")));
}

TEST_F(Manager, PassesOverDamagedStepsWithAWarningForEach) {
  CheckpointManager manager(dir.path(), {.durable = false});
  save_steps(manager, {1, 2, 3, 4, 5, 6});
  flip_bit(part_in(manager.step_folder(6)));
  flip_bit(manager.step_folder(5) / "index.nestbuf");
  remove(part_in(manager.step_folder(4)));
  remove(manager.step_folder(3) / "index.nestbuf");
  write_file(part_in(manager.step_folder(2)), "");
  EXPECT_EQ(restored(manager), 1);
  EXPECT_THAT(manager.take_warnings(),
              ElementsAre(AllOf(HasSubstr("step 6 is damaged"), HasSubstr("at frozen")),
                          HasSubstr("step 5"), HasSubstr("missing"), HasSubstr("missing"),
                          HasSubstr("step 2")));
  EXPECT_EQ(version_of(manager.open_latest()->state.load()), 1);
  EXPECT_THAT(error_of<CorruptError>([&] { return load(dir.path()); }), Says("step-00000006"));
  flip_bit(part_in(manager.step_folder(1)));
  EXPECT_THAT(error_of<CorruptError>([&] { return manager.restore(); }),
              Says("no step is intact, out of 6"));
}

TEST_F(Manager, AnErrorThatIsNotDamageNeverRollsARunBack) {
  CheckpointManager manager(dir.path());
  manager.save(1, leaf(1));
  save_steps(manager, {2});
  EXPECT_THAT(error_of([&] {
                return CheckpointManager(dir.path(), {.limits = {.max_leaves = 2}}).restore();
              }),
              HasCode(ErrorCode::limit_exceeded));
  const FaultyFileSystem faulty(every("pread", EIO));
  EXPECT_THAT(error_of([&] { return manager.restore(); }), HasCode(ErrorCode::io));
}

TEST_F(Manager, NeverOverwritesAStepButSetsADamagedOneAside) {
  CheckpointManager manager(dir.path());
  save_steps(manager, {1});
  EXPECT_THAT(error_of<UsageError>([&] { manager.save(1, version(2)); }), Says("already saved"));
  for (int round = 0; round < 2; ++round) {
    flip_bit(part_in(manager.step_folder(1)));
    save_steps(manager, {1});
    EXPECT_THAT(manager.take_warnings(), ElementsAre(HasSubstr("set aside")));
  }
  EXPECT_EQ(restored(manager), 1);
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000001", "step-00000001.damaged",
                                       "step-00000001.damaged-2"));
}

TEST_F(Manager, OneWritesAndAnyNumberRead) {
  CheckpointManager first(dir.path());
  CheckpointManager second(dir.path());
  save_steps(first, {1});
  EXPECT_THAT(error_of<IoError>([&] { save_steps(second, {2}); }),
              Says("another CheckpointManager"));
  EXPECT_EQ(restored(second), 1);
  first.close();
  save_steps(second, {2});
  EXPECT_THAT(error_of<IoError>([&] { first.lock(); }), Says("another CheckpointManager"));
}

TEST_F(Manager, TheWriterSweepsLeftoversAndNothingElse) {
  const TempDir elsewhere;
  write_file(elsewhere / "precious", "");
  write_file(elsewhere / "index.nestbuf", "");
  create_directory(dir / ".step-00000007-123.tmp");
  write_file(dir / ".step-00000007-123.tmp/part-00000.nestbuf", "");
  create_directory_symlink(elsewhere.path(), dir / ".step-00000008-123.tmp");
  for (const char* name : {".nestbuf-1.tmp", ".step-notes.tmp", "step-7", "step-00000007x"})
    write_file(dir / name, "");
  CheckpointManager manager(dir.path(), {.keep = 1});
  EXPECT_THAT(manager.steps(), IsEmpty());
  EXPECT_EQ(dir.names().size(), 6U);
  manager.lock();
  EXPECT_THAT(dir.names(), ElementsAre(".lock", ".nestbuf-1.tmp", ".step-00000008-123.tmp",
                                       ".step-notes.tmp", "step-00000007x", "step-7"));
  EXPECT_THAT(elsewhere.names(), ElementsAre("index.nestbuf", "precious"));
}

TEST_F(Manager, WorksWithoutLocksLinksOrRenames) {
  for (const int error : {ENOSYS, 524}) {
    const TempDir run;
    const FaultyFileSystem faulty([&](std::string_view call) {
      return call == "flock" || call == "link" || call.starts_with("rename") ? error : 0;
    });
    CheckpointManager manager(run.path(), {.keep = 1});
    save_steps(manager, {1, 2});
    EXPECT_THAT(manager.take_warnings(), IsEmpty());
    flip_bit(part_in(manager.step_folder(2)));
    save_steps(manager, {2});
    EXPECT_EQ(restored(manager), 2);
    EXPECT_THAT(run.names(), ElementsAre(".lock", "step-00000002", "step-00000002.damaged"));
  }
}

TEST_F(Manager, WhatCannotBeSavedIsRefusedAtOnce) {
  CheckpointManager manager(dir / "run");
  EXPECT_THAT(error_of<UsageError>([&] { manager.save(1, dict({{"name", "\xff"}})); }),
              IsAt("name"));
  EXPECT_THAT(dir.names(), IsEmpty());
}

TEST_F(Manager, ACancelledSaveLeavesNothing) {
  const auto cancel = [](std::uint64_t, std::uint64_t) { throw std::domain_error("stop"); };
  for (const bool background : {false, true}) {
    CheckpointManager manager(dir.path(), {.background = background});
    EXPECT_THROW(manager.save(1, version(1), {.progress = cancel}), std::domain_error);
    manager.close();
    EXPECT_THAT(dir.names(), ElementsAre(".lock"));
  }
}

TEST_F(Retention, KeepsTheLastEveryKthAndTheBest) {
  const std::vector<double> metrics = {5, 1, NAN, 9, 1, 0.5, 4, 4, 4, 4};
  for (const bool higher : {false, true}) {
    const ManagerOptions options = {
        .keep = 2, .keep_every = 7, .keep_best = 2, .higher_is_better = higher, .durable = false};
    const TempDir run;
    // A new manager each time, as after a restart.
    for (std::uint64_t step = 1; step <= metrics.size(); ++step) {
      CheckpointManager(run.path(), options).save(step, version(1), {.metric = metrics[step - 1]});
    }
    const CheckpointManager manager(run.path(), options);
    EXPECT_THAT(manager.steps(),
                higher ? ElementsAre(1, 4, 7, 9, 10) : ElementsAre(2, 6, 7, 9, 10));
    EXPECT_EQ(manager.best_step(), higher ? 4 : 6);
  }
}

TEST_F(Retention, KeepBestAloneDeletesNoStepThatItCannotRank) {
  CheckpointManager manager(dir.path(), {.keep_best = 1});
  save_steps(manager, {1, 2});
  EXPECT_EQ(manager.best_step(), std::nullopt);
  for (std::uint64_t step = 3; const double metric : {2.0, 1.0, std::nan(""), 3.0, 4.0}) {
    manager.save(step++, version(1), {.metric = metric});
  }
  EXPECT_THAT(manager.steps(), ElementsAre(1, 2, 4, 5, 7));
}

TEST_F(Retention, LeavesWhatAnotherToolWrote) {
  const TempDir elsewhere;
  CheckpointManager(elsewhere.path()).save(3, version(3));
  create_directory_symlink(elsewhere / "step-00000003", dir / "step-00000003");
  for (const char* name : {"step-00000001", "step-00000002", "step-00000099"}) {
    create_directory(dir / name);
  }
  write_file(dir / "step-00000001/.metadata", "");
  write_file(dir / "step-00000099/model.safetensors", "");
  CheckpointManager manager(dir.path(), {.keep = 1});
  save_steps(manager, {4});
  write_file(manager.step_folder(4) / "scores.txt", "");
  save_steps(manager, {5});
  EXPECT_THAT(manager.steps(), ElementsAre(3, 5));
  manager.rewind(0);
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000001", "step-00000002", "step-00000004",
                                       "step-00000099"));
  EXPECT_EQ(version_in(elsewhere.path()), 3);
  EXPECT_THAT(error_of<UsageError>([&] { save_steps(manager, {1}); }), Says("already"));
  EXPECT_THAT(error_of<CorruptError>([&] { return manager.restore(); }), Says("PyTorch's own"));
}

TEST_F(Retention, KeepsABestStepThatItCannotRead) {
  for (const bool is_away : {false, true}) {
    const TempDir run;
    const ManagerOptions options = {.keep_best = 1, .durable = false};
    CheckpointManager(run.path(), options).save(1, version(1), {.metric = 0});
    const auto part = part_in(run / "step-00000001");
    is_away ? rename(part, dir / "away") : flip_bit(run / "step-00000001/index.nestbuf");
    CheckpointManager manager(run.path(), options);
    for (const std::uint64_t step : {2U, 3U}) manager.save(step, version(1), {.metric = 1});
    manager.wait();
    EXPECT_THAT(manager.take_warnings(), ElementsAre(HasSubstr("step 1 is damaged")));
    is_away ? rename(dir / "away", part) : flip_bit(run / "step-00000001/index.nestbuf");
    EXPECT_EQ(version_of(manager.restore(manager.best_step().value()).state), 1);
  }
}

TEST_F(Manager, GoingBackHasToBeAskedFor) {
  CheckpointManager manager(dir.path(), {.durable = false});
  save_steps(manager, {1, 2, 1000});
  EXPECT_THAT(error_of<UsageError>([&] { save_steps(manager, {3}); }),
              AllOf(Says("below step 1000"), Says("rewind")));
  EXPECT_EQ(version_of(manager.restore(2).state), 2);
  EXPECT_THAT(error_of<IoError>([&] { return manager.restore(3); }), Says("No such file"));
  EXPECT_THAT(error_of<IoError>([&] { manager.delete_step(3); }), Says("No such file"));
  manager.rewind(2);
  save_steps(manager, {3});
  manager.delete_step(1);
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000002", "step-00000003"));
}

TEST_F(Manager, ARunGoesOnBelowADamagedStep) {
  CheckpointManager(dir.path()).save(9, version(9));
  flip_bit(part_in(dir / "step-00000009"));
  CheckpointManager manager(dir.path(), {.keep = 1, .durable = false});
  save_steps(manager, {1, 2});
  EXPECT_EQ(restored(manager), 2);
  EXPECT_THAT(manager.steps(), ElementsAre(2, 9));
  EXPECT_THAT(error_of<CorruptError>([&] { return manager.restore(9); }), Says("damaged"));
  // Once the run has gone on, the old step does not become its newest by being repaired.
  flip_bit(part_in(dir / "step-00000009"));
  EXPECT_EQ(restored(CheckpointManager(dir.path())), 2);
  EXPECT_EQ(version_in(dir.path()), 2);
  EXPECT_EQ(version_of(manager.restore(9).state), 9);
  save_steps(manager, {3, 9});
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000009", "step-00000009.damaged"));
}

TEST_F(Retention, InALongRunTooADamagedBestStepDisplacesNone) {
  const ManagerOptions options = {.keep_every = 2, .keep_best = 1, .durable = false};
  CheckpointManager manager(dir.path(), options);
  for (std::uint64_t step = 0; step <= 200; step += 2) {
    manager.save(step, version(1), {.metric = step == 0 ? 0 : 9});
  }
  remove(part_in(manager.step_folder(0)));
  manager.save(201, version(1), {.metric = 1});
  manager.save(203, version(1), {.metric = 2});
  EXPECT_EQ(manager.best_step(), 201);
}

TEST_F(Manager, AnErrorIsNeverTakenForTheAnswerOfBestStep) {
  CheckpointManager(dir.path()).save(1, version(1), {.metric = 1});
  const FaultyFileSystem faulty(every("open", EMFILE));
  EXPECT_THAT(error_of<IoError>([&] { return CheckpointManager(dir.path()).best_step(); }),
              Says("Too many open files"));
}

TEST_F(Manager, ACallFromItsOwnProgressIsRefused) {
  CheckpointManager manager(dir.path());
  const auto close = [&](std::uint64_t, std::uint64_t) { manager.close(); };
  EXPECT_THAT(error_of<UsageError>([&] { manager.save(1, version(1), {.progress = close}); }),
              Says("its own calls"));
}

TEST_F(Retention, ALongRunCostsAFewCallsForEachSave) {
  std::size_t calls = 0;
  const FaultyFileSystem counter([&](std::string_view) { return ++calls, 0; });
  CheckpointManager manager(dir.path(), {.keep_best = 1000, .background = false, .durable = false});
  std::vector<std::size_t> costs;
  for (std::uint64_t step = 1; step <= 300; ++step) {
    manager.save(step, leaf(1), {.metric = 1});
    if (step % 100 == 0) costs.push_back(std::exchange(calls, 0));
  }
  EXPECT_LT(costs[2], costs[0] * 3 / 2);
}

TEST_F(Retention, ADamagedStepTakesNoGoodOnesPlace) {
  CheckpointManager manager(dir.path(), {.keep = 2});
  save_steps(manager, {1, 2});
  flip_bit(part_in(manager.step_folder(2)));
  EXPECT_EQ(restored(manager), 1);
  save_steps(manager, {3});
  EXPECT_THAT(manager.steps(), ElementsAre(1, 2, 3));
  manager.close();
  // The next manager reads no tensor of step 2, and still knows that a restore has passed it.
  CheckpointManager(dir.path(), {.keep = 2}).save(4, version(4));
  EXPECT_THAT(manager.steps(), ElementsAre(2, 3, 4));
  manager.delete_step(2);
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000003", "step-00000004"));
}

TEST_F(Retention, AStepThatCannotBeReadIsLeftAlone) {
  CheckpointManager(dir.path()).save(1, workloads::train());
  CheckpointManager manager(dir.path(), {.keep = 1, .limits = {.max_leaves = 100}});
  save_steps(manager, {2});
  EXPECT_THAT(manager.steps(), ElementsAre(1, 2));
  EXPECT_THAT(manager.take_warnings(), ElementsAre(HasSubstr("step 1 cannot be read")));
}

TEST_F(Retention, AReaderOutlivesItsStep) {
  CheckpointManager manager(dir.path(), {.keep = 1});
  save_steps(manager, {1});
  const Reader reader = open(dir.path());
  save_steps(manager, {2});
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000002"));
  EXPECT_EQ(version_of(reader.load()), 1);
  EXPECT_EQ(version_of(reader.deferred()), 1);
}

TEST_F(Background, ReservingTooLittleOrTooMuchSpoilsNoSave) {
  CheckpointManager manager(dir.path(), {.durable = false});
  manager.reserve(std::vector<float>(3));
  const auto other = version(0, 4 << 20);
  manager.reserve(other);
  EXPECT_THAT(dir.names(), IsEmpty());
  std::uint64_t step = 0;
  for (const std::size_t bytes : {1U << 20, 7U << 20, 10U}) {
    const auto state = version(static_cast<int>(++step), bytes);
    manager.save(step, state);
    manager.reserve(other);  // While the copy is being written.
    EXPECT_EQ(dumps(manager.restore()->state), dumps(state));
  }
}

TEST_F(Background, TheStateMayChangeOrGoOnceSaveReturns) {
  std::promise<void> go;
  const std::shared_future<void> gate = go.get_future();
  const FaultyFileSystem held([&, caller = std::this_thread::get_id()](std::string_view) {
    if (std::this_thread::get_id() != caller) gate.wait();
    return 0;
  });
  CheckpointManager manager(dir.path(), {.threads = 2});
  const auto arena = std::make_shared<Arena>();
  auto state = Builder<>(arena).add(version(1, kThreadedBytes)).finish();
  manager.save(1, state);
  state["weights"][0].value().as_tensor().values<std::uint8_t>().back() = 99;
  state["version"].value() = 99;
  arena->reset();
  static_cast<void>(Builder<>(arena).add(workloads::train()).finish());
  EXPECT_TRUE(manager.is_saving());
  EXPECT_THAT(dir.names(), ElementsAre(".lock"));
  go.set_value();
  EXPECT_EQ(restored(manager), 1);
  EXPECT_FALSE(manager.is_saving());
}

TEST_F(Background, AnErrorComesOnceAtTheNextCallThatDependsOnIt) {
  CheckpointManager manager(dir.path(), {.keep = 1});
  save_steps(manager, {1});
  const FaultyFileSystem full(every("write", ENOSPC));
  const std::vector<std::function<void()>> calls = {
      [&] { manager.save(3, version(3)); }, [&] { manager.wait(); }, [&] { manager.close(); },
      [&] { restored(manager); }, [&] { manager.rewind(0); }};
  for (const auto& call : calls) {
    manager.save(2, version(2));
    EXPECT_THAT(manager.steps(), ElementsAre(1));
    EXPECT_THAT(error_of<IoError>(call), AllOf(Says("step-00000002"), Says("No space left")));
    manager.wait();
  }
  EXPECT_THAT(dir.names(), ElementsAre(".lock", "step-00000001"));
}

TEST_F(Background, ExitWaitsForTheSaveAndTellsOfItsFailure) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new program, as a fork would save at once.
  const auto save_and_exit = [&](int verdict, bool is_dropped) {
    const FaultyFileSystem faulty(every("write", verdict));
    std::optional<CheckpointManager> manager(dir.path());
    manager->save(1, version(1));
    if (is_dropped) manager.reset();
    std::exit(0);
  };
  EXPECT_EXIT(save_and_exit(ENOSPC, true), testing::ExitedWithCode(1), "No space left");
  EXPECT_EXIT(save_and_exit(ENOSPC, false), testing::ExitedWithCode(1), "No space left");
}

TEST_F(Background, AForkedProcessHasSavedWhenTheCallReturns) {
  CheckpointManager manager(dir.path());
  EXPECT_TRUE(Child([&](const Child&) { manager.save(1, version(1, kThreadedBytes)); }).succeeds());
  EXPECT_EQ(restored(manager), 1);
}

TEST_F(Background, ThreadsMayShareAManager) {
  CheckpointManager manager(dir.path(), {.keep = 2, .incremental = true, .durable = false});
  std::atomic<std::uint64_t> next = 0;
  const auto work = [&] {
    for (int i = 0; i < 10; ++i) {
      // The other thread may have saved a later step meanwhile.
      const Caught caught = error_of<UsageError>([&] { save_steps(manager, {++next}); });
      if (caught.error) {
        EXPECT_THAT(caught, Says("below step"));
      }
      EXPECT_GT(restored(manager), 0);
      EXPECT_THAT(manager.take_warnings(), IsEmpty());
    }
  };
  std::jthread other(work);
  work();
  other.join();
  EXPECT_EQ(restored(manager), 20);
}

TEST_F(Manager, ARunRemembersThatHigherIsBetter) {
  {
    CheckpointManager first(dir.path(), {.keep_best = 1, .higher_is_better = true});
    first.save(1, version(1), {.metric = 0.9});
    first.save(2, version(2), {.metric = 0.5});
  }
  CheckpointManager second(dir.path(), {.keep_best = 1});
  EXPECT_EQ(second.best_step(), 1);
  second.save(3, version(3), {.metric = 0.1});
  EXPECT_THAT(second.steps(), ElementsAre(1, 3));
  second.save(4, version(4), {.metric = 1.0});
  second.save(5, version(5), {.metric = 0.2});
  EXPECT_THAT(second.steps(), ElementsAre(4, 5));
  EXPECT_EQ(CheckpointManager(dir.path(), {.higher_is_better = false}).best_step(), 5);
}

TEST_F(Manager, SlipsThatWouldLoseARunAreReported) {
  CheckpointManager manager(dir.path(), {.keep_best = 1, .durable = false});
  save_steps(manager, {5, 6});
  EXPECT_THAT(error_of([&] { manager.save(UINT64_MAX, version(1)); }), Says("negative"));
  CheckpointManager inside(manager.step_folder(6));
  EXPECT_THAT(error_of([&] { return inside.restore(); }), Says("folder of one step"));
  EXPECT_THAT(error_of([&] { inside.lock(); }), Says("folder of one step"));
}

}  // namespace
}  // namespace nestbuf::test
