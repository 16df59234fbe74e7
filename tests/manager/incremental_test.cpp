#include "faults/faulty_file_system.hpp"
#include "manager/fixture.hpp"
#include "support/random.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {
namespace {

class Incremental : public RunTest {
 protected:
  static constexpr std::size_t kTensors = 40;
  static constexpr std::size_t kBytes = 32 << 10;

  void change(std::size_t leaf) { state.leaves()[leaf].as_tensor().values<float>()[7] += 1; }

  // Returns the share of the state's bytes that the new step does not share with another.
  double save_next() {
    manager.save(++step, state);
    EXPECT_EQ(dumps(manager.restore()->state), dumps(state));
    std::uintmax_t bytes = 0;
    for (const auto& file : std::filesystem::directory_iterator(manager.step_folder(step))) {
      if (file.hard_link_count() == 1) bytes += file.file_size();
    }
    return static_cast<double>(bytes) / (kTensors * kBytes);
  }

  Nest<Value> state = workloads::weights(kTensors, kBytes);
  CheckpointManager manager{dir.path(), {.keep = 2, .incremental = true, .durable = false}};
  std::uint64_t step = 0;
};

TEST_F(Incremental, WritesLittleMoreThanWhatChangedFromTheSecondStepOn) {
  EXPECT_GT(save_next(), 1.0);
  for (int round = 0; round < 3; ++round) {
    change(3);
    change(27);
    EXPECT_LT(save_next(), 0.06);
  }
  EXPECT_THAT(manager.steps(), ElementsAre(3, 4));
  EXPECT_THAT(manager.take_warnings(), IsEmpty());
}

TEST_F(Incremental, AFrozenMinorityIsSharedFromTheThirdStepOn) {
  for (const double most : {1.02, 1.02, 0.77}) {
    for (std::size_t leaf = 0; leaf < kTensors; ++leaf) {
      if (leaf % 4 != 0) change(leaf);
    }
    EXPECT_LT(save_next(), most);
  }
}

TEST_F(Incremental, AnyHistoryRestoresAndStaysBounded) {
  state = workloads::weights(kTensors, 64);
  Random random(3);
  for (std::size_t round = 0; round < 60; ++round) {
    change(round < kTensors ? round : random.below(kTensors));
    if (round >= kTensors) change(random.below(kTensors));
    save_next();
    EXPECT_LE(std::distance(std::filesystem::directory_iterator(manager.step_folder(step)), {}),
              33);
  }
}

TEST_F(Incremental, EqualBytesAreNotMistakenForTheSameTensor) {
  const Tensor a = filled(8, 0);
  const Tensor b = filled(8, 0);
  const Tensor reshaped(a.data(), DType::uint8, {2, 4});
  const Tensor retyped(a.data(), DType::int8, {2, 4});
  for (const auto& next :
       {list({a, b}), list({a, a}), list({a, b}), list({reshaped, b}), list({retyped, b}),
        list({list({retyped, b}), b}), list({1, b}), list({a, list(), b})}) {
    state = next;
    save_next();
  }
}

TEST_F(Incremental, DamageInTheStepBeforeIsNotInherited) {
  save_next();
  flip_bit(part_in(manager.step_folder(1)));
  EXPECT_GT(save_next(), 1.0);
  EXPECT_THAT(manager.take_warnings(),
              ElementsAre(AllOf(HasSubstr("written anew"), HasSubstr("damaged"))));
  flip_bit(manager.step_folder(2) / "index.nestbuf");
  EXPECT_GT(save_next(), 1.0);
}

TEST_F(Incremental, LaterDamageReachesEveryStepThatSharesTheBytes) {
  save_next();
  save_next();
  flip_bit(part_in(manager.step_folder(1)));
  EXPECT_THAT(error_of([&] { return manager.restore(); }), Says("no step is intact, out of 2"));
}

TEST_F(Incremental, WritesInFullWhereLinksFail) {
  save_next();
  const FaultyFileSystem faulty(every("link", EPERM));
  EXPECT_GT(save_next(), 1.0);
  EXPECT_THAT(manager.take_warnings(), ElementsAre(HasSubstr("cannot link")));
}

}  // namespace
}  // namespace nestbuf::test
