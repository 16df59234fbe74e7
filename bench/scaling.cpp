// Shows that cost is linear below the limits, and that input past them is refused quickly.
// An argument picks the shapes whose name holds it.

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <functional>
#include <iostream>
#include <numeric>
#include <random>

#include "command.hpp"
#include "faults/oversized.hpp"
#include "nestbuf/hash.hpp"
#include "peak_memory.hpp"
#include "suite.hpp"
#include "support/temp_dir.hpp"
#include "support/workloads.hpp"

namespace {

using namespace nestbuf;
using bench::fixed;
using Numbers = std::vector<std::size_t>;

constexpr std::size_t kSmall = 100'000;
constexpr std::size_t kLarge = 1'000'000;
// Linear cost grows 10 times and quadratic 100. Sorting and cache misses add to the first.
constexpr double kMaxGrowth = 30;

struct Cost {
  double seconds;  // Of processor time, in all threads: other programs disturb it little.
  double wall_seconds;
  double megabytes;  // The rise in peak resident memory.
};

// The medians of three runs.
Cost measure(const std::function<void()>& work) {
  const auto body = [&](benchmark::State& state) {
    state.counters["bytes"] = bench::extra_memory([&] {
      for ([[maybe_unused]] auto turn : state) work();
    });
  };
  benchmark::RegisterBenchmark("work", body)
      ->Iterations(1)
      ->Repetitions(3)
      ->MeasureProcessCPUTime();
  const bench::Median median = bench::run_medians().at("work");
  return {median.GetAdjustedCPUTime() / 1e9, median.GetAdjustedRealTime() / 1e9,
          median.counters.at("bytes") / 1e6};
}

Nest<Value> scalars_by_key(const Numbers& numbers) {
  Builder<> b;
  b.begin_dict();
  for (const std::size_t i : numbers) b.add("item." + std::to_string(kLarge + i), i);
  return b.end().finish();
}

Nest<Value> tensors_by_key(const Numbers& numbers) {
  Builder<> b;
  b.begin_dict();
  for (const std::size_t i : numbers) b.add(workloads::weight_name(i), workloads::noise({4}, i));
  return b.end().finish();
}

Nest<Value> replay_buffer(const Numbers& numbers) {
  Builder<> b;
  b.begin_list();
  for (std::size_t i = 0; i < numbers.size() / 4; ++i) {
    b.begin_dict().add("state", i).add("action", 1).add("reward", 0.5).add("done", false).end();
  }
  return b.end().finish();
}

// No two subtrees are alike, so none is shared.
Nest<Value> distinct_dicts(const Numbers& numbers) {
  Builder<> b;
  b.begin_list();
  for (const std::size_t i : numbers) b.begin_dict().add(i, std::to_string(i)).end();
  return b.end().finish();
}

void keep_order(Numbers&) {}
void reverse_order(Numbers& numbers) { std::ranges::reverse(numbers); }
void shuffle_order(Numbers& numbers) { std::ranges::shuffle(numbers, std::mt19937(1)); }

struct Shape {
  const char* name;
  Nest<Value> (*build)(const Numbers&);
  void (*order)(Numbers&);
};

constexpr std::array kShapes = {Shape{"sorted keys", scalars_by_key, keep_order},
                                Shape{"reversed keys", scalars_by_key, reverse_order},
                                Shape{"shuffled keys", scalars_by_key, shuffle_order},
                                Shape{"shuffled tensors", tensors_by_key, shuffle_order},
                                Shape{"replay buffer", replay_buffer, keep_order},
                                Shape{"distinct dicts", distinct_dicts, keep_order}};
constexpr std::array kOperations = {"build", "save", "load", "hash", "ls"};

std::array<Cost, kOperations.size()> measure_all(const Shape& shape, std::size_t leaves) {
  Numbers numbers(leaves);
  std::iota(numbers.begin(), numbers.end(), 0);
  shape.order(numbers);
  const test::TempDir dir;
  const std::string file = dir / "state.nestbuf";
  const Cost build = measure([&] { static_cast<void>(shape.build(numbers)); });
  const Nest<Value> state = shape.build(numbers);
  const Cost saving = measure([&] { save(file, state, {.durable = false}); });
  const Cost loading = measure([&] { static_cast<void>(load(file)); });
  // A descriptor remembers its digest, so each run gets its own.
  const std::array copies = {load(file), load(file), load(file)};
  std::size_t next = 0;
  const Cost hashing = measure([&] { static_cast<void>(structural_hash(copies.at(next++))); });
  const Cost listing = measure([&] {
    std::ofstream out("/dev/null");
    const std::array arguments = {"nestbuf", "ls", file.c_str()};
    if (command::run(arguments.size(), arguments.data(), {out, std::cerr}) != 0) {
      throw std::runtime_error("ls failed");
    }
  });
  return {build, saving, loading, hashing, listing};
}

void report_growth(const Shape& shape) {
  const auto small = measure_all(shape, kSmall);
  const auto large = measure_all(shape, kLarge);
  double most_time = 0;
  double most_memory = 0;
  std::string detail;
  for (std::size_t i = 0; i < kOperations.size(); ++i) {
    const double time = large[i].seconds / small[i].seconds;
    // Less than a megabyte is noise.
    const double memory = std::max(large[i].megabytes, 1.0) / std::max(small[i].megabytes, 1.0);
    most_time = std::max(most_time, time);
    most_memory = std::max(most_memory, memory);
    detail += kOperations[i] + (' ' + fixed(time, 0)) + " (to " + fixed(large[i].seconds * 1e3, 0) +
              " ms), ";
  }
  bench::print_row(std::string("10 times the leaves, ") + shape.name,
                   fixed(most_time, 0) + " times the time", "linear",
                   detail + "memory " + fixed(most_memory, 0),
                   std::max(most_time, most_memory) <= kMaxGrowth);
}

void report_refusal(const test::Oversized& input) {
  const test::TempDir dir;
  input.write(dir / "input");
  rlimit limit{};
  ::getrlimit(RLIMIT_AS, &limit);
  const rlimit cap = {rlim_t{1} << 30, limit.rlim_max};
  if (::setrlimit(RLIMIT_AS, &cap) != 0) throw std::runtime_error("cannot limit memory");
  bool refused = false;
  const Cost cost = measure([&] {
    try {
      static_cast<void>(load(dir / "input"));
    } catch (const LimitError&) {
      refused = true;
    }
  });
  ::setrlimit(RLIMIT_AS, &limit);
  bench::print_row(std::string("refusal: ") + input.name, fixed(cost.wall_seconds * 1e3, 1) + " ms",
                   "1 s, 1 GiB", fixed(cost.megabytes, 0) + " MB",
                   refused && cost.wall_seconds < 1);
}

void run(const std::string& picked) {
  for (const auto& input : test::oversized_files()) report_refusal(input);
  for (const Shape& shape : kShapes) {
    if (std::string_view(shape.name).find(picked) != std::string_view::npos) report_growth(shape);
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::run_suite(argc, argv, run); }
