// A million small structs to a file and back, against cereal's binary archive, which has no
// checksums. The files go in the current folder, and neither library syncs them.

#include <cereal/archives/binary.hpp>
#include <cereal/types/common.hpp>
#include <cereal/types/vector.hpp>
#include <cereal/version.hpp>
#include <filesystem>
#include <fstream>
#include <random>
#include <vector>

#include "nestbuf/own_types.hpp"
#include "nestbuf/restore.hpp"
#include "peak_memory.hpp"
#include "suite.hpp"

namespace nestbuf::bench {
namespace {

namespace fs = std::filesystem;

struct Vec3 {
  double x, y, z;

  void serialize(auto& archive) { archive(x, y, z); }
  bool operator==(const Vec3&) const = default;
};
NESTBUF_STRUCT(Vec3, x, y, z);

enum class Species : std::uint8_t { dust, rock, ice };

struct Body {
  Vec3 at, velocity;
  double mass;
  std::uint32_t id;
  Species species;

  void serialize(auto& archive) { archive(at, velocity, mass, id, species); }
  bool operator==(const Body&) const = default;
};
NESTBUF_STRUCT(Body, at, velocity, mass, id, species);

struct ColumnBody : Body {};
NESTBUF_STRUCT(ColumnBody, at, velocity, mass, id, species);
NESTBUF_COLUMNS(ColumnBody);

constexpr std::size_t kCount = 1'000'000;
constexpr double kFieldBytes = kCount * ((7 * sizeof(double)) + sizeof(std::uint32_t) + 1);

template <class Item>
std::vector<Item> make_bodies() {
  std::mt19937_64 engine(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): the same on each run.
  const auto any = [&] { return static_cast<double>(engine()) * 0x1p-64; };
  std::vector<Item> bodies(kCount);
  for (std::uint32_t id = 0; Body & body : bodies) {
    body = {{any(), any(), any()}, {any(), any(), any()}, any(), id++, Species(engine() % 3)};
  }
  return bodies;
}

struct Cereal {
  static void write(const fs::path& file, const std::vector<Body>& bodies) {
    std::ofstream out(file, std::ios::binary);
    cereal::BinaryOutputArchive{out}(bodies);
  }
  static void read(const fs::path& file, std::vector<Body>& bodies) {
    std::ifstream in(file, std::ios::binary);
    cereal::BinaryInputArchive{in}(bodies);
  }
};

struct Ours {
  static void write(const fs::path& file, const auto& bodies) {
    save(file, bodies, {.durable = false});
  }
  static void read(const fs::path& file, auto& bodies) { restore(file, bodies); }
};

// Checks a round trip, registers the jobs, and returns the memory that a restore takes.
template <class Library, class Item>
double enter(const std::string& name, const fs::path& folder) {
  const auto bodies = std::make_shared<std::vector<Item>>(make_bodies<Item>());
  const fs::path file = folder / name;
  Library::write(file, *bodies);
  std::vector<Item> restored;
  const double memory = extra_memory([&] { Library::read(file, restored); });
  if (restored != *bodies) throw std::logic_error(name + " gives a wrong result");

  const auto add = [&](const std::string& job, const auto& work) {
    add_timed(job + ' ' + name, work)->Iterations(1);
  };
  const auto remove_copy = [](const benchmark::State& /*state*/) { fs::remove("bodies.copy"); };
  add_timed("save " + name, [=] { Library::write("bodies.copy", *bodies); })
      ->Iterations(1)
      ->Teardown(remove_copy);
  add("restore", [=] {
    std::vector<Item> empty;
    Library::read(file, empty);
    return empty.size();
  });
  add("overwrite", [=] { Library::read(file, *bodies); });
  return memory;
}

template <class Item>
void compare(const std::string& layout, const fs::path& folder, int rounds, bool has_target) {
  const double their_memory = enter<Cereal, Body>("cereal", folder);
  const double memory = enter<Ours, Item>(layout, folder);
  const auto times = run_rounds(rounds, benchmark::GetBenchmarkFilter());
  const std::string peer = "cereal " + std::to_string(CEREAL_VERSION_MAJOR) + '.' +
                           std::to_string(CEREAL_VERSION_MINOR) + '.' +
                           std::to_string(CEREAL_VERSION_PATCH);
  for (const auto& [job, title] : {std::pair("save ", "save"),
                                   {"restore ", "restore into an empty vector"},
                                   {"overwrite ", "restore in place"}}) {
    if (!times.contains(job + layout) || !times.contains(job + std::string("cereal"))) continue;
    const Series& ours = times.at(job + layout);
    const Series& theirs = times.at(job + std::string("cereal"));
    print_speedup(title + (", " + layout), ours, theirs, has_target ? 2 : 0,
                  fixed(median(ours) / 1e6, 1) + " ms and " + fixed(median(theirs) / 1e6, 1) +
                      " ms (" + peer + ')');
  }
  const double size = static_cast<double>(fs::file_size(folder / layout)) / kFieldBytes;
  print_row("file / bytes of the fields, " + layout, fixed(size, 4), has_target ? "1.05" : "", "",
            !has_target || size <= 1.05);
  print_row("memory to restore, " + layout, fixed(memory / 1e6, 0) + " MB", "",
            "with the vector; " + fixed(their_memory / 1e6, 0) + " MB (" + peer + ')');
}

void run(const std::string& /*argument*/) {
  const fs::path folder = "bodies_bench.files";
  fs::create_directory(folder);
  compare<ColumnBody>("columns", folder, 15, true);
  compare<Body>("records", folder, 3, false);
  fs::remove_all(folder);
}

}  // namespace
}  // namespace nestbuf::bench

int main(int argc, char** argv) {
  return nestbuf::bench::run_suite(argc, argv, nestbuf::bench::run);
}
