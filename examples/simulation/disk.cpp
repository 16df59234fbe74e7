// Dust that orbits a star, and falls into it. Kill it at any moment and start it again: it goes on
// from its last checkpoint, and ends with the same bits as a run that was never stopped.
//
// usage: disk FOLDER LAST_STEP. plot.py draws the newest checkpoint of the folder.

#include <chrono>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <map>
#include <nestbuf/nestbuf.hpp>
#include <numbers>
#include <random>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace {

using Days = std::chrono::duration<double, std::chrono::days::period>;

enum class Species : std::uint8_t { ice, rock, iron };
NESTBUF_ENUM(Species, ice, rock, iron);

struct Vec2 {
  double x = 0, y = 0;
};
NESTBUF_STRUCT(Vec2, x, y);

struct Grain {
  Vec2 at, velocity;  // In astronomical units and days.
  float mass = 0;
  std::uint64_t id = 0;
  Species species = Species::ice;
};
NESTBUF_STRUCT(Grain, at, velocity, mass, id, species);
NESTBUF_COLUMNS(Grain);

struct Calm {
  double drag = 2e-4;
};
NESTBUF_STRUCT(Calm, drag);

struct Storm {
  double drag = 2e-3;
  Days ends;
};
NESTBUF_STRUCT(Storm, drag, ends);

struct World {
  std::uint64_t step = 0;
  std::chrono::hours time{};
  std::vector<Grain> grains;
  std::variant<Calm, Storm> weather;
  std::set<std::uint64_t> swallowed;  // The ids of grains that the star took.
  std::map<Species, double> accreted;
  std::mt19937_64 engine;            // NOLINT(cert-msc32-c, cert-msc51-cpp): each run is the same.
  std::normal_distribution<> noise;  // It keeps a spare number, which is state too.
};
NESTBUF_STRUCT(World, step, time, grains, weather, swallowed, accreted, engine, noise);

constexpr double kGravity = 2.959e-4;  // The Sun's.
constexpr std::chrono::hours kTick(12);

World first_world() {
  World world;
  std::uniform_real_distribution<> uniform;
  for (std::uint64_t id = 0; id < 2000; ++id) {
    const double radius = 0.25 + (2 * uniform(world.engine));
    const double angle = 2 * std::numbers::pi * uniform(world.engine);
    const double speed = std::sqrt(kGravity / radius);
    const Species dry = id % 4 == 0 ? Species::iron : Species::rock;
    world.grains.push_back({{radius * std::cos(angle), radius * std::sin(angle)},
                            {-speed * std::sin(angle), speed * std::cos(angle)},
                            static_cast<float>(1 + uniform(world.engine)),
                            id,
                            radius > 1.5 ? Species::ice : dry});
  }
  return world;
}

void advance(World& world) {
  if (const Storm* const storm = std::get_if<Storm>(&world.weather)) {
    if (world.time >= storm->ends) world.weather = Calm();
  } else if (world.engine() % 20 == 0) {
    world.weather = Storm{.ends = world.time + Days(15)};
  }
  const double drag = std::visit([](const auto& weather) { return weather.drag; }, world.weather);
  const double days = Days(kTick).count();
  for (Grain& grain : world.grains) {
    const double pull = kGravity / std::pow(std::hypot(grain.at.x, grain.at.y), 3);
    const auto move = [&](double& at, double& velocity) {
      velocity += ((1e-5 * world.noise(world.engine)) - (pull * at) - (drag * velocity)) * days;
      at += velocity * days;
    };
    move(grain.at.x, grain.velocity.x);
    move(grain.at.y, grain.velocity.y);
  }
  std::erase_if(world.grains, [&](const Grain& grain) {
    if (std::hypot(grain.at.x, grain.at.y) > 0.25) return false;
    world.swallowed.insert(grain.id);
    world.accreted[grain.species] += grain.mass;
    return true;
  });
  world.time += kTick;
  ++world.step;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: disk FOLDER LAST_STEP");
  const std::uint64_t last_step = std::stoull(argv[2]);

  nestbuf::CheckpointManager manager(argv[1], {.keep = 2});
  const auto saved = manager.open_latest();
  World world = saved ? nestbuf::load<World>(saved->state) : first_world();
  std::cout << "starting at step " << world.step << '\n';

  while (world.step < last_step) {
    advance(world);
    if (world.step % 25 != 0 && world.step != last_step) continue;
    manager.save(world.step, world);  // Copies the world, and writes it in the background.
    std::cout << "step " << world.step << ": " << world.grains.size() << " grains\n" << std::flush;
  }
  manager.close();
  std::cout << "digest " << nestbuf::structural_hash(world) << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
