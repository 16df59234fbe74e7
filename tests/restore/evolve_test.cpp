#include <cstdint>
#include <fstream>
#include <map>
#include <variant>

#include "nestbuf/columns.hpp"
#include "nestbuf/message.hpp"
#include "nestbuf/own_types.hpp"
#include "restore/helpers.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {
namespace evolve {

struct Body {
  double mass = 0;
  float drag = 0;
  unsigned kind : 2 = 0;
  int handle = 0;
};
NESTBUF_STRUCT(Body, NESTBUF_RENAMED(mass, "weight", "m"), NESTBUF_DEFAULT(drag, 0.5),
               NESTBUF_DEFAULT(NESTBUF_RENAMED(kind, "sort"), 3), NESTBUF_SKIP(handle));

struct World {
  std::vector<Body> bodies = {{1, 1, 1, 7}, {2, 2, 2, 8}};
  std::map<std::uint64_t, Body> by_id = {{0, {1, 1, 1, 9}}, {5, {}}};
  std::vector<float> gravity = {0, 0, -1};
  Tensor field = row({1});
  std::variant<int, std::string> seed;
};
NESTBUF_STRUCT(World, bodies, by_id, NESTBUF_DEFAULT(gravity, {1, 2}), field, seed);

struct Grain {
  Body body;
  int age = 0;
  int size = 0;
};
NESTBUF_STRUCT(Grain, body, NESTBUF_DEFAULT(age, 6), NESTBUF_RENAMED(size, "width"));
NESTBUF_COLUMNS(Grain);

struct Pinned {
  double mass = 0;
  const int handle = 0;
};
NESTBUF_STRUCT(Pinned, mass, NESTBUF_SKIP(handle));

Nest<> body(double mass) { return dict({{"mass", mass}, {"drag", 0}, {"kind", 0}}); }

TEST(Evolve, AFieldHasOldNamesAndADefault) {
  const std::vector<std::pair<Nest<>, const char*>> rows = {
      {body(4), "Body(mass=4.0, drag=0.0, kind=0)"},
      {dict({{"weight", 4.0}}), "Body(mass=4.0, drag=0.5, kind=3)"},
      {record("Old", {{"sort", 2}, {"m", 4.0}}), "Body(mass=4.0, drag=0.5, kind=2)"},
      {dict({{"m", 4.0}, {"sort", 2}, {"drag", Tensor::zeros(DType::float32, {})}}),
       "Body(mass=4.0, drag=0.0, kind=2)"},
      {dict({{"drag", 1}}), "missing: mass"},
      {dict({{"mass", 1.0}, {"m", 2.0}}), "unexpected: m"},
      {dict({{"weight", "heavy"}}), "mismatched: weight"}};
  for (const auto& [saved, text] : rows) {
    Body live = {9, 9, 1, 7};
    const Caught caught = error_of<RestoreError>([&] { return restore(saved, live); });
    if (caught.error) {
      EXPECT_THAT(caught, Says(text));
      EXPECT_EQ(to_string(borrow(live)), "Body(mass=9.0, drag=9.0, kind=1)");
      continue;
    }
    EXPECT_EQ(to_string(borrow(live)), text);
    EXPECT_EQ(to_string(borrow(load<std::vector<Body>>(list({saved, saved}))[1])), text);
  }

  const Nest<> old = dict({{"weight", 4.0}, {"sort", Tensor::zeros(DType::uint32, {})}});
  const Schema schema(old);
  Body received;
  schema.decode(schema.encode(old), received);
  EXPECT_EQ(to_string(borrow(received)), "Body(mass=4.0, drag=0.5, kind=0)");
}

TEST(Evolve, ColumnsHaveOldNamesAndDefaultsToo) {
  const Nest<> old =
      dict({{"body", dict({{"m", row<double>({1, 2})}})}, {"width", row<int>({3, 4})}});
  for (const std::size_t size : {1U, 2U, 3U}) {
    std::vector<Grain> grains(size, {{9, 9, 1, 7}, 9, 9});
    restore(old, grains, {.resize = true});
    ASSERT_EQ(grains.size(), 2U);
    EXPECT_EQ(to_string(borrow(grains[1])),
              "Grain(body=Body(mass=2.0, drag=0.5, kind=3), age=6, size=4)");
    EXPECT_EQ(grains[0].body.handle, 7);
  }
}

TEST(Evolve, ItemsThatCannotBeKeptAreNotResized) {
  const Nest<> saved = list({dict({{"mass", 2.0}}), dict({{"mass", 3.0}})});
  std::vector<Pinned> items = {{1, 7}};
  std::map<int, Pinned> by_id = {{0, {1, 7}}};
  EXPECT_THROW(restore(saved, items, {.resize = true}), RestoreError);
  EXPECT_THROW(restore(saved, by_id, {.resize = true}), RestoreError);
  EXPECT_EQ(load<std::vector<Pinned>>(saved).at(1).mass, 3);
}

TEST(Evolve, AMessageKeepsTheItemsThatRemain) {
  World sent;
  sent.bodies = {{3, 3, 3}, {4}, {5, 0, 1}};
  sent.by_id = {{0, {6}}, {1, {7}}};
  const Schema schema(sent);
  World received;
  schema.decode(schema.encode(sent), received);
  EXPECT_EQ(dumps(received), dumps(sent));
  EXPECT_EQ(received.bodies[1].handle, 8);
  EXPECT_EQ(received.by_id[0].handle, 9);
}

TEST(Evolve, ResizingKeepsTheItemsThatRemain) {
  for (const Nest<>& bodies : {list({body(3)}), list({body(3), body(4), body(5)})}) {
    Nest<> saved = dict({{"bodies", bodies},
                         {"by_id", dict({{0, body(6)}, {1, body(7)}})},
                         {"gravity", row({4})},
                         {"field", row({5, 6})},
                         {"seed", dict({{1, "text"}})}});
    World world;
    const Body* const first = world.bodies.data();
    EXPECT_FALSE(restore(saved, world, {.dry_run = true}).ok);
    EXPECT_TRUE(restore(saved, world, {.resize = true, .dry_run = true}).ok);
    std::vector<std::byte> damaged = dumps(saved);
    damaged[64] ^= std::byte{1};
    EXPECT_THROW(restore(open_bytes(damaged), world, {.resize = true}), CorruptError);
    EXPECT_EQ(dumps(world), dumps(World()));
    EXPECT_EQ(world.bodies.data(), first);

    restore(stored(saved), world, {.resize = true});
    ASSERT_EQ(world.bodies.size(), bodies.size());
    EXPECT_EQ(std::pair(world.bodies[0].mass, world.bodies[0].handle), std::pair(3.0, 7));
    EXPECT_EQ(std::pair(world.by_id[0].mass, world.by_id[0].handle), std::pair(6.0, 9));
    EXPECT_EQ(std::pair(world.by_id.size(), world.by_id[1].mass), std::pair(std::size_t{2}, 7.0));
    EXPECT_THAT(world.gravity, ElementsAre(4));
    EXPECT_THAT(elements_of(world.field), ElementsAre(5, 6));
  }
}

TEST(Evolve, AJsonConfigLoadsUnderCast) {
  const TempDir folder;
  const std::filesystem::path file = folder.path() / "config.json";
  std::ofstream(file) << R"({"bodies": [], "seed": {"1": "text"},
      "by_id": {"0": {"m": 1, "drag": 0.1}, "18446744073709551615": {"mass": 2}}})";
  EXPECT_THAT(error_of<RestoreError>([&] { return load<World>(file); }),
              Says(R"(unexpected: by_id/"0")"));
  const auto world = load<World>(file, {.allow_missing = true, .cast = true});
  EXPECT_EQ(to_string(borrow(world.by_id.at(0))),
            "Body(mass=1.0, drag=0.10000000149011612, kind=3)");
  EXPECT_EQ(world.by_id.at(UINT64_MAX).mass, 2);
  EXPECT_EQ(std::pair(world.by_id.size(), world.bodies.empty()), std::pair(std::size_t{2}, true));
  EXPECT_THAT(world.gravity, ElementsAre(1, 2));
  EXPECT_EQ(std::get<std::string>(world.seed), "text");

  for (const char* key : {"x", "-1", "1.5", "0 "}) {
    const Nest<> saved = dict({{"by_id", dict({{key, body(1)}})}});
    EXPECT_THAT(error_of([&] { return load<World>(saved, {.allow_missing = true, .cast = true}); }),
                Says("unexpected: by_id/"));
  }
}

}  // namespace evolve
}  // namespace
}  // namespace nestbuf::test
