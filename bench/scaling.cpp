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
using bench::median;
using bench::Series;
using Numbers = std::vector<std::size_t>;

constexpr std::size_t kSmall = 100'000;
constexpr std::size_t kLarge = 1'000'000;
// Linear cost grows 10 times and quadratic 100. Sorting and cache misses add to the first.
constexpr double kMaxGrowth = 30;
constexpr int kRounds = 3;

struct Cost {
  Series seconds;  // Of processor time, in all threads: other programs disturb it little.
  Series wall_seconds;
  Series megabytes;  // The rise in peak resident memory.
};

// Runs `work` once, and adds that round to `cost`.
void measure(Cost& cost, const std::function<void()>& work) {
  const auto body = [&](benchmark::State& state) {
    cost.megabytes.push_back(bench::extra_memory([&] {
                               for ([[maybe_unused]] auto turn : state) work();
                             }) /
                             1e6);
  };
  benchmark::RegisterBenchmark("work", body)->Iterations(1)->MeasureProcessCPUTime();
  const bench::Turn turn = bench::run_turns(1, "all").at("work").front();
  cost.seconds.push_back(turn.GetAdjustedCPUTime() / 1e9);
  cost.wall_seconds.push_back(turn.GetAdjustedRealTime() / 1e9);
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

using Costs = std::array<Cost, kOperations.size()>;

void measure_all(Costs& costs, const Shape& shape, std::size_t leaves) {
  Numbers numbers(leaves);
  std::iota(numbers.begin(), numbers.end(), 0);
  shape.order(numbers);
  const test::TempDir dir;
  const std::string file = dir / "state.nestbuf";
  Nest<Value> state;
  Nest<Value> loaded;
  measure(costs[0], [&] { state = shape.build(numbers); });
  measure(costs[1], [&] { save(file, state, {.durable = false}); });
  measure(costs[2], [&] { loaded = load(file); });
  measure(costs[3], [&] { static_cast<void>(structural_hash(loaded)); });
  measure(costs[4], [&] {
    std::ofstream out("/dev/null");
    const std::array arguments = {"nestbuf", "ls", file.c_str()};
    if (command::run(arguments.size(), arguments.data(), {out, std::cerr}) != 0) {
      throw std::runtime_error("ls failed");
    }
  });
}

void report_growth(const Shape& shape) {
  Costs small;
  Costs large;
  for (int round = 0; round < kRounds; ++round) {
    measure_all(small, shape, kSmall);
    measure_all(large, shape, kLarge);
  }
  std::vector<bench::Ratio> growth;
  double most_memory = 0;
  std::string detail;
  for (std::size_t i = 0; i < kOperations.size(); ++i) {
    const double time = growth.emplace_back(large[i].seconds, small[i].seconds).median();
    // Less than a megabyte is noise.
    most_memory = std::max(most_memory, std::max(median(large[i].megabytes), 1.0) /
                                            std::max(median(small[i].megabytes), 1.0));
    detail += kOperations[i] + (' ' + fixed(time, 0)) + " (to " +
              fixed(median(large[i].seconds) * 1e3, 0) + " ms), ";
  }
  const bench::Ratio most_time = std::ranges::max(growth, {}, &bench::Ratio::median);
  bench::print_row(std::string("10 times the leaves, ") + shape.name,
                   most_time.text() + " times the time", "linear",
                   detail + "memory " + fixed(most_memory, 0),
                   std::max(most_time.median(), most_memory) <= kMaxGrowth);
}

void report_refusal(const test::Oversized& input) {
  const test::TempDir dir;
  input.write(dir / "input");
  rlimit limit{};
  ::getrlimit(RLIMIT_AS, &limit);
  const rlimit cap = {rlim_t{1} << 30, limit.rlim_max};
  if (::setrlimit(RLIMIT_AS, &cap) != 0) throw std::runtime_error("cannot limit memory");
  bool refused = false;
  const auto try_to_load = [&] {
    try {
      static_cast<void>(load(dir / "input"));
    } catch (const LimitError&) {
      refused = true;
    }
  };
  Cost cost;
  for (int round = 0; round < kRounds; ++round) measure(cost, try_to_load);
  ::setrlimit(RLIMIT_AS, &limit);
  bench::print_row(std::string("refusal: ") + input.name,
                   fixed(median(cost.wall_seconds) * 1e3, 1) + " ms", "1 s, 1 GiB",
                   fixed(median(cost.megabytes), 0) + " MB",
                   refused && median(cost.wall_seconds) < 1);
}

void run(const std::string& picked) {
  for (const auto& input : test::oversized_files()) report_refusal(input);
  for (const Shape& shape : kShapes) {
    if (std::string_view(shape.name).find(picked) != std::string_view::npos) report_growth(shape);
  }
}

}  // namespace

int main(int argc, char** argv) { return bench::run_suite(argc, argv, run); }
