#pragma once

// What release-0.2/columns.nestbuf and random-engines.nestbuf hold. Neither side may ever change.

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <random>
#include <vector>

#include "nestbuf/nestbuf.hpp"

namespace nestbuf::test::frozen {

enum class Phase : std::uint8_t { solid, liquid, gas };
NESTBUF_ENUM(Phase, solid, liquid, gas);

// A plain `char` is signed on x86 and unsigned on Arm.
enum class Mark : char { low = 'a', high = '\xE9' };

struct Position {
  double x = 0, y = 0;
};
NESTBUF_STRUCT(Position, x, y);

struct Particle {
  Position at;
  std::array<float, 2> spin = {};
  bool alive = false;
  Phase phase = Phase::solid;
  Mark mark = Mark::low;
  std::chrono::milliseconds age = {};
};
NESTBUF_STRUCT(Particle, at, spin, alive, phase, mark, age);
NESTBUF_COLUMNS(Particle);

struct World {
  std::vector<Particle> particles;
  std::map<Mark, Mark> marks;
};
NESTBUF_STRUCT(World, particles, marks);

inline World world() {
  using std::chrono::milliseconds;
  World made;
  made.particles.push_back({{1, 2}, {3, 4}, true, Phase::gas, Mark::high, milliseconds(5)});
  made.particles.push_back({{6, 7}, {8, 9}, false, Phase::solid, Mark::low, milliseconds(-10)});
  made.marks[Mark::high] = Mark::high;
  return made;
}

// NOLINTNEXTLINE(cert-msc32-c, cert-msc51-cpp)
struct Engines {
  std::minstd_rand linear;
  std::mt19937 twister;
  std::ranlux24 discarding;
  std::uniform_int_distribution<int> die;
  bool operator==(const Engines&) const = default;
};
NESTBUF_STRUCT(Engines, linear, twister, discarding, die);

inline Engines engines() {
  Engines made;  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  made.die = std::uniform_int_distribution<int>(1, 6);
  made.linear.discard(30);
  made.twister.discard(30);
  made.discarding.discard(30);
  return made;
}

}  // namespace nestbuf::test::frozen
