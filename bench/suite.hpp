#pragma once

// Google Benchmark does all the timing. This collects its medians, and prints rows for report.py.

#include <benchmark/benchmark.h>

#include <exception>
#include <iomanip>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

namespace nestbuf::bench {

using Median = benchmark::BenchmarkReporter::Run;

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

/// Runs the benchmarks that have been registered since the last call, and returns the median of
/// each by its name. Its times are in nanoseconds.
inline std::map<std::string, Median> run_medians(const std::string& filter = "all") {
  struct Collector final : benchmark::BenchmarkReporter {
    bool ReportContext(const Context& /*context*/) override { return true; }
    void ReportRuns(const std::vector<Run>& runs) override {
      for (const Run& run : runs) {
        if (run.aggregate_name == "median") medians.emplace(run.run_name.function_name, run);
      }
    }
    std::map<std::string, Median> medians;
  } collector;
  benchmark::RunSpecifiedBenchmarks(&collector, filter);
  benchmark::ClearRegisteredBenchmarks();
  return collector.medians;
}

/// The whole of `main`. `body` gets the first argument that is no flag of Google Benchmark, or "".
inline int run_suite(int argc, char** argv, void (*body)(const std::string&)) try {
  // Many short turns in random order, so that a noisy moment hits all contenders alike.
  // The user's flags come later, and override these.
  std::vector<std::string> defaults = {"--benchmark_enable_random_interleaving=true",
                                       "--benchmark_repetitions=21", "--benchmark_min_time=0.02"};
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
  std::cout << std::left << std::setw(48) << measure << " | " << std::setw(16) << result << " | "
            << std::setw(20) << std::string(target) + (met ? "" : " **missed**") << " | " << detail
            << '\n'
            << std::flush;
}

}  // namespace nestbuf::bench
