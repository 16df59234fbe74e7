#pragma once

// Google Benchmark does all the timing. This runs it in rounds, and prints rows for report.py.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <exception>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace nestbuf::bench {

using Turn = benchmark::BenchmarkReporter::Run;
/// One number for each round.
using Series = std::vector<double>;

inline constexpr int kRounds = 21;

/// Registers `work`, to be timed by the wall clock. What it returns counts as used.
inline auto* add_timed(const std::string& name, const auto& work) {
  const auto loop = [work](benchmark::State& state) {
    for ([[maybe_unused]] auto run : state) {
      if constexpr (std::is_void_v<decltype(work())>) {
        work();
      } else {
        auto result = work();
        benchmark::DoNotOptimize(result);
        benchmark::ClobberMemory();
      }
    }
  };
  // NOLINTNEXTLINE(readability-redundant-string-cstr): before 1.8, it takes no std::string.
  return benchmark::RegisterBenchmark(name.c_str(), loop)->UseRealTime();
}

/// Gives each benchmark that was registered since the last call one turn in each round, and returns
/// their turns by name.
inline std::map<std::string, std::vector<Turn>> run_turns(int rounds, const std::string& filter) {
  struct Collector final : benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override {
      for (const Run& run : runs) {
        if (run.run_type == Run::RT_Iteration) turns[run.run_name.function_name].push_back(run);
      }
    }
    std::map<std::string, std::vector<Turn>> turns;
  } collector;
  for (int i = 0; i < rounds; ++i) benchmark::RunSpecifiedBenchmarks(&collector, filter);
  benchmark::ClearRegisteredBenchmarks();
  return collector.turns;
}

/// The nanoseconds that one call took in each of those turns, by the wall clock.
inline std::map<std::string, Series> run_rounds(int rounds = kRounds,
                                                const std::string& filter = "all") {
  std::map<std::string, Series> times;
  for (const auto& [name, turns] : run_turns(rounds, filter)) {
    for (const Turn& turn : turns) times[name].push_back(turn.GetAdjustedRealTime());
  }
  return times;
}

inline double median(Series series) {
  std::ranges::sort(series);
  return (series[(series.size() - 1) / 2] + series[series.size() / 2]) / 2;
}

/// A ratio that is taken within each round. Its median is what a target is held against.
class Ratio {
 public:
  Ratio(Series above, const Series& below) : rounds_(std::move(above)) {
    std::ranges::transform(rounds_, below, rounds_.begin(), std::divides());
  }

  [[nodiscard]] double median() const { return bench::median(rounds_); }
  /// Such as "4.66x (3.9 to 5.1)" for the unit "x".
  [[nodiscard]] std::string text(std::string_view unit = "") const {
    const auto [lowest, highest] = std::ranges::minmax(rounds_);
    std::ostringstream out;
    out << std::setprecision(3) << median() << unit << " (" << lowest << " to " << highest << ')';
    return out.str();
  }

 private:
  Series rounds_;
};

/// The whole of `main`. `body` gets the first argument that is no flag of Google Benchmark, or "".
inline int run_suite(int argc, char** argv, void (*body)(const std::string&)) try {
  // Many short turns in random order, so that a noisy moment hits all contenders alike.
  // The user's flags come later, and override these.
  std::vector<std::string> defaults = {"--benchmark_enable_random_interleaving=true",
                                       "--benchmark_min_time=0.02"};
  std::vector<char*> args(argv, argv + argc);
  for (std::string& flag : defaults) args.insert(args.begin() + 1, flag.data());
  auto count = static_cast<int>(args.size());
  benchmark::Initialize(&count, args.data());
  const std::string argument = count > 1 ? args[1] : "";
  if (count > 2 || argument.starts_with('-')) throw std::invalid_argument("unknown arguments");
  body(argument);
  return 0;
} catch (const std::exception& error) {
  std::cerr << argv[0] << ": " << error.what() << '\n';
  return 1;
}

inline std::string fixed(double number, int decimals) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(decimals) << number;
  return text.str();
}

inline void print_row(std::string_view measure, std::string_view result, std::string_view target,
                      std::string_view detail, bool met = true) {
  std::cout << std::left << std::setw(48) << measure << " | " << std::setw(32) << result << " | "
            << std::setw(20) << std::string(target) + (met ? "" : " **missed**") << " | " << detail
            << '\n'
            << std::flush;
}

/// A row for how many times as fast we are. `target` is the least that this should be, or 0.
inline void print_speedup(std::string_view measure, const Series& ours, const Series& theirs,
                          double target, std::string_view detail) {
  const Ratio ratio(theirs, ours);
  std::ostringstream wanted;
  if (target > 0) wanted << target << 'x';
  print_row(measure, ratio.text("x"), wanted.str(), detail, ratio.median() >= target);
}

/// A row for the share of their time that we take, which should be at most `limit`.
inline void print_share(std::string_view measure, const Series& ours, const Series& theirs,
                        double limit, std::string_view detail) {
  const Ratio ratio(ours, theirs);
  print_row(measure, ratio.text() + " of the time", "at most " + fixed(limit, 2), detail,
            ratio.median() <= limit);
}

}  // namespace nestbuf::bench
