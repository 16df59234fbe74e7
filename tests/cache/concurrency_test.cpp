#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <stdexcept>
#include <thread>
#include <vector>

#include "nestbuf/error.hpp"
#include "nestbuf/memoize.hpp"
#include "support/random.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {
namespace {

constexpr int kThreads = 6;

template <class F>
void on_threads(int count, const F& work) {
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) threads.emplace_back(work, i);
}

// Gives the other threads time to start waiting. The tests hold whether they do or not.
void linger() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

TEST(MemoizeThreads, ComputesAKeyOnceHoweverManyAsk) {
  const Nest<> args = workloads::args();
  std::atomic<int> calls = 0;
  const auto f = memoize([&](const Nest<>&) {
    linger();
    return ++calls;
  });
  on_threads(kThreads, [&](int) { EXPECT_EQ(f(args), 1); });
  EXPECT_EQ(f.info(), (CacheInfo{.hits = kThreads - 1, .misses = 1, .size = 1}));
}

TEST(MemoizeThreads, DifferentKeysComputeAtOnce) {
  std::latch all_inside(kThreads);
  const auto f = memoize([&](int x) {
    all_inside.arrive_and_wait();
    return x;
  });
  on_threads(kThreads, [&](int i) { EXPECT_EQ(f(i), i); });
}

TEST(MemoizeThreads, AFailureReachesOnlyItsOwnCaller) {
  std::atomic<int> calls = 0;
  std::atomic<int> failures = 0;
  const auto f = memoize([&](int x) {
    linger();
    if (++calls == 1) throw std::runtime_error("first");
    return x;
  });
  on_threads(kThreads, [&](int) {
    try {
      EXPECT_EQ(f(7), 7);
    } catch (const std::runtime_error&) {
      ++failures;
    }
  });
  EXPECT_EQ(failures, 1);
  EXPECT_EQ(calls, 2);
}

TEST(MemoizeThreads, ACycleAcrossThreadsIsAnErrorNotADeadlock) {
  std::atomic<int> entered = 0;
  const Memoized<int(int)> f = memoize([&](int x) -> int {
    for (++entered; entered < 2;) std::this_thread::yield();
    return f(1 - x);
  });
  on_threads(2, [&](int i) { EXPECT_THROW(f(i), UsageError); });
}

TEST(MemoizeThreads, StaysRightThroughEvictionRecursionAndClearing) {
  Memoized<int(int)> sum_to =
      memoize([&](int n) -> int { return n == 0 ? 0 : n + sum_to(n - 1); }, {.max_size = 4});
  on_threads(kThreads, [&](int seed) {
    Random random(static_cast<std::uint64_t>(seed));
    for (int round = 0; round < 200; ++round) {
      const int n = static_cast<int>(random.below(8));
      EXPECT_EQ(sum_to(n), n * (n + 1) / 2);
      EXPECT_LE(sum_to.info().size, 4);
      EXPECT_LT(sum_to.explain_miss().size(), 30);
      if (random.one_in(50)) sum_to.clear();
    }
  });
}

TEST(Concurrency, TheChildOfAForkComputesWhatAnotherThreadHadBegun) {
  const pid_t parent = ::getpid();
  std::latch entered(1);
  std::latch forked(1);
  const auto f = memoize([&](int x) {
    if (x == 1 && ::getpid() == parent) {
      entered.count_down();
      forked.wait();
    }
    return x + 1;
  });
  const std::jthread computing([&] { f(1); });
  entered.wait();
  const std::jthread waiting([&] { f(1); });
  const std::jthread locking([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) static_cast<void>(f.info());
  });
  for (int round = 0; round < 10; ++round) {
    const pid_t child = ::fork();
    if (child == 0) {
      ::alarm(20);
      ::_exit(f(1));
    }
    int status = 0;
    ::waitpid(child, &status, 0);
    EXPECT_EQ(WEXITSTATUS(status), 2);
  }
  forked.count_down();
}

}  // namespace
}  // namespace nestbuf::test
