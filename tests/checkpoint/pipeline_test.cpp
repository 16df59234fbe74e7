#include "checkpoint/pipeline.hpp"

#include <gtest/gtest.h>

#include <array>
#include <latch>
#include <stdexcept>

namespace nestbuf::test {
namespace {

using detail::make_and_take;

TEST(Pipeline, EachSlotIsTakenInOrderBeforeItIsReused) {
  for (const unsigned workers : {1U, 2U, 5U}) {
    std::array<std::size_t, 3> slots{};
    std::size_t taken = 0;
    make_and_take(
        500, workers, slots.size(), [&](std::size_t i, unsigned) { slots[i % slots.size()] = i; },
        [&](std::size_t i, unsigned) { EXPECT_EQ(slots[i % slots.size()], taken++); });
    EXPECT_EQ(taken, 500);
  }
}

TEST(Pipeline, AWorkerGoesOnWhileAnEarlierJobIsUnfinished) {
  std::latch others(2);
  std::size_t taken = 0;
  make_and_take(
      3, 2, 3, [&](std::size_t i, unsigned) { i == 0 ? others.wait() : others.count_down(); },
      [&](std::size_t i, unsigned) { EXPECT_EQ(i, taken++); });
  EXPECT_EQ(taken, 3);
}

TEST(Pipeline, NothingIsTakenPastAFailure) {
  for (const bool in_make : {false, true}) {
    const auto fail_at = [](bool is_due) {
      if (is_due) throw std::runtime_error("failed");
    };
    const auto make = [&](std::size_t i, unsigned) { fail_at(in_make && i == 7); };
    const auto take = [&](std::size_t i, unsigned) {
      fail_at(!in_make && i == 7);
      EXPECT_LT(i, 7);
    };
    EXPECT_THROW(make_and_take(100, 4, 2, make, take), std::runtime_error);
  }
}

}  // namespace
}  // namespace nestbuf::test
