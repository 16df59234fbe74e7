// Seven jobs on `train` with integer leaves, against the fastest peer at each.
// Takes the flags of Google Benchmark, such as --benchmark_filter=hash.

#include <algorithm>
#include <array>
#include <iostream>
#include <map>
#include <utility>

#include "contest.hpp"
#include "suite.hpp"

namespace nestbuf::bench {
namespace {

struct Target {
  const char* job;
  const char* title;
  double speedup;
};

constexpr std::array kTargets = {
    Target{"hash", "hash, leaves included", 10},
    Target{"equality", "equality, built separately", 10},
    Target{"map", "map", 20},
    Target{"serialize", "serialize", 5},
    Target{"open", "validate and open", 5},
    Target{"build", "build from scratch", 0.5},
    Target{"rebuild", "build a known shape", 1},
};

void print_job(const std::map<std::string, Series>& times, const Target& target, const char* nest) {
  const std::string prefix = std::string(target.job) + ": ";
  std::vector<std::pair<double, std::string>> peers;
  for (const auto& [name, series] : times) {
    if (name.starts_with(prefix) && !name.starts_with(prefix + "Nest<")) {
      peers.emplace_back(median(series), name.substr(prefix.size()));
    }
  }
  if (!times.contains(prefix + nest) || peers.empty()) return;  // Filtered out.
  const Series& ours = times.at(prefix + nest);
  const auto [theirs, peer] = std::ranges::min(peers);
  print_speedup(
      target.title + std::string(", `") + nest + '`', ours, times.at(prefix + peer), target.speedup,
      fixed(median(ours) / 1e3, 2) + " us and " + fixed(theirs / 1e3, 2) + " us (" + peer + ')');
}

void run(const std::string& /*argument*/) {
  enter_nestbuf();
  enter_json();
  enter_msgpack();
  enter_flexbuffers();
  const auto times = run_rounds(kRounds, benchmark::GetBenchmarkFilter());
  for (const auto& [name, series] : times) {
    std::cout << name << ": " << fixed(median(series) / 1e3, 2) << " us\n";
  }
  for (const char* nest : {"Nest<Value>", "Nest<int64_t>"}) {
    for (const Target& target : kTargets) print_job(times, target, nest);
  }
}

}  // namespace
}  // namespace nestbuf::bench

int main(int argc, char** argv) {
  return nestbuf::bench::run_suite(argc, argv, nestbuf::bench::run);
}
