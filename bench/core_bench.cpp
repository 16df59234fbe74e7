// Flattening, descriptor size, hashing and saving, each against its target.
//
// Usage: core_bench [FOLDER], where FOLDER is on the disk to measure and has 3 GiB free.

#include <benchmark/benchmark.h>
#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "bare_xxh3.hpp"
#include "core/parallel.hpp"
#include "nestbuf/nestbuf.hpp"
#include "peak_memory.hpp"
#include "suite.hpp"
#include "support/workloads.hpp"

namespace nestbuf::bench {
namespace {

namespace fs = std::filesystem;
constexpr double kMiB = 1 << 20;

void print_ratio(std::string_view measure, const Series& ours, const Series& theirs, double limit,
                 const std::string& note = "") {
  print_share(
      measure, ours, theirs, limit,
      fixed(median(ours) / 1e6, 1) + " ms and " + fixed(median(theirs) / 1e6, 1) + " ms" + note);
}

// A list of dicts of two leaves.
Nest<float> nest_of(std::size_t leaves) {
  Builder<float> builder;
  builder.begin_list();
  for (std::size_t i = 0; i < leaves; i += 2) builder.begin_dict().add("w", 1).add("b", 0).end();
  return builder.end().finish();
}

void flatten_and_pack() {
  // One copy of the loop serves both, so that its place in memory cannot favor either.
  const auto loop = [](benchmark::State& state, const Nest<float>& held) {
    for (const Nest<float>* nest = &held; [[maybe_unused]] auto run : state) {
      benchmark::DoNotOptimize(nest);
      auto leaves = flatten(*nest);
      benchmark::DoNotOptimize(leaves);
      auto view = pack_sequence_as(*nest, leaves);
      benchmark::DoNotOptimize(view);
    }
  };
  benchmark::RegisterBenchmark("small", loop, nest_of(1000));
  benchmark::RegisterBenchmark("large", loop, nest_of(10'000'000));
  const auto times = run_rounds();
  const Series& small = times.at("small");
  const Series& large = times.at("large");
  print_row("flatten + pack, 10 million / 1,000 leaves",
            Ratio(large, small).text() + " of the time", "the same time",
            fixed(median(large), 2) + " ns and " + fixed(median(small), 2) + " ns");
}

void descriptor_size() {
  const std::size_t size = dump_descriptor(workloads::train()).size();
  print_row("descriptor of train", std::to_string(size) + " B", "at most 2 KB",
            "serialized, with its checksum", size <= 2000);
}

void hashing(const Nest<Value>& big, const fs::path& file) {
  const unsigned cores = detail::worker_count(0, UINT64_MAX);
  save(file, big);
  add_timed("bare", [&] {
    detail::parallel_for(big.leaf_count(), cores, [&](std::size_t leaf, unsigned) {
      const Tensor& tensor = big.leaves()[leaf].as_tensor();
      benchmark::DoNotOptimize(bare_xxh3(tensor.data(), tensor.byte_size()));
    });
  });
  add_timed("hash", [&] { return structural_hash(big); });
  add_timed("verify", [&] { nestbuf::open(file).verify(); });
  const auto times = run_rounds();
  const std::string peer =
      std::string(" (") + bare_xxh3_version() + ", " + std::to_string(cores) + " cores)";
  print_ratio("hash big / bare XXH3", times.at("hash"), times.at("bare"), 1.25, peer);
  print_ratio("open and verify cached big / bare XXH3", times.at("verify"), times.at("bare"), 1.25,
              peer);
}

void write_and_sync(const fs::path& file, std::string_view bytes) {
  const int fd = ::open(file.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (fd < 0 || ::write(fd, bytes.data(), bytes.size()) != std::ssize(bytes) || ::fsync(fd) != 0 ||
      ::close(fd) != 0) {
    throw std::system_error(errno, std::generic_category(), file);
  }
}

void saving(const Nest<Value>& big, const fs::path& file) {
  std::string payload;
  for (const Value& leaf : big.leaves()) {
    const Tensor& tensor = leaf.as_tensor();
    payload.append(static_cast<const char*>(tensor.data()), tensor.byte_size());
  }
  const auto from_clean = [&](benchmark::State& state, bool ours) {
    fs::remove(file);
    write_and_sync(file, "");  // Commits the removal, which is no part of either's work.
    for ([[maybe_unused]] auto run : state) ours ? save(file, big) : write_and_sync(file, payload);
  };
  benchmark::RegisterBenchmark("save", from_clean, true)->Iterations(1);
  benchmark::RegisterBenchmark("write", from_clean, false)->Iterations(1);
  const auto times = run_rounds(9);
  print_ratio("durable save of big / write + fsync", times.at("save"), times.at("write"), 1);
}

void memory_of_saving(const std::string& name, const Nest<Value>& state, const fs::path& file) {
  const double extra = extra_memory([&] { save(file, state); }) / kMiB;
  auto overhead = static_cast<double>(fs::file_size(file));
  for (const Value& leaf : state.leaves()) {
    overhead -= static_cast<double>(leaf.as_tensor().byte_size());
  }
  print_row("extra memory saving " + name, fixed(extra, 1) + " MiB", "64 MiB + manifest",
            "manifest " + fixed(overhead / kMiB, 2) + " MiB", extra <= 64 + overhead / kMiB);
}

void run(const std::string& folder) {
  const fs::path file = fs::path(folder) / "core_bench.nestbuf";
  print_row("versions", "", "", "compiler " __VERSION__);
  flatten_and_pack();
  descriptor_size();
  {
    const auto big = workloads::big();
    hashing(big, file);
    saving(big, file);
    memory_of_saving("big (512 MiB)", big, file);
  }
  memory_of_saving("one tensor of 1.5 GiB", leaf(workloads::noise({384 << 20}, 0)), file);
  memory_of_saving("many", workloads::many(), file);
  fs::remove(file);
}

}  // namespace
}  // namespace nestbuf::bench

int main(int argc, char** argv) {
  return nestbuf::bench::run_suite(argc, argv, nestbuf::bench::run);
}
