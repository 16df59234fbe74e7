#include <array>
#include <map>
#include <optional>

#include "message/samples.hpp"
#include "support/allocations.hpp"

namespace nestbuf::test {
namespace {

struct Particle {
  std::array<float, 3> at;
  bool alive;
  float mass;
  std::int64_t id;
  bool operator==(const Particle&) const = default;
};
NESTBUF_STRUCT(Particle, at, alive, mass, id);

struct Remark {
  std::string text;
  std::vector<float> tokens;
  bool operator==(const Remark&) const = default;
};
NESTBUF_STRUCT(Remark, text, tokens);

struct Scene {
  std::vector<Particle> particles;
  std::map<int, double> scores;
  std::optional<int> winner;
  unsigned level : 3;
  bool operator==(const Scene&) const = default;
};
NESTBUF_STRUCT(Scene, particles, scores, winner, level);

TEST(Objects, AStructGoesThereAndBackWithoutAllocating) {
  const Particle particle = {{1, 2, 3}, true, 0.5, 7};
  const Schema schema(particle);
  std::array<std::byte, 64> buffer{};
  Particle out{};
  const auto round_trip = [&] {
    out = {};
    schema.decode(std::span(buffer).first(schema.encode(particle, buffer)), out);
  };
  round_trip();
  EXPECT_EQ(count_allocations(round_trip), 0);
  EXPECT_EQ(out, particle);

  for (std::size_t bit = 0; bit < 8 * std::size_t{56}; ++bit) {
    Bytes message = schema.encode(Particle{});
    message[bit / 8] ^= std::byte{1} << bit % 8;
    EXPECT_THROW(schema.decode(message, out), CorruptError);
  }
  EXPECT_EQ(out, particle);
}

TEST(Objects, AStructAndADictReadEachOther) {
  const Particle particle = {{1, 2, 3}, true, 0.5, 7};
  const Nest<> same =
      dict({{"id", 7}, {"mass", counting({}, 0.5)}, {"at", counting({3}, 1)}, {"alive", true}});
  EXPECT_EQ(Schema(particle), Schema(same));
  EXPECT_EQ(Schema(particle).encode(particle), Schema(same).encode(same));
  EXPECT_EQ(Schema(same).encode(particle), Schema(particle).encode(same));

  const Nest<> wide = dict({{"id", 7}, {"mass", 0.5}, {"at", counting({3})}, {"alive", true}});
  Particle out = particle;
  EXPECT_THAT(error_of([&] { return Schema(wide).encode(particle); }), IsAt("mass"));
  EXPECT_THAT(error_of([&] { Schema(wide).decode(Schema(wide).encode(wide), out); }), IsAt("mass"));
  EXPECT_EQ(out, particle);
}

TEST(Objects, StringsAndVectorsTakeTheSizeOfTheMessage) {
  const Schema schema(
      dict({{"text", ""}, {"tokens", TensorSpec{DType::float32, {{kUnknownDim}}}}}));
  Remark out;
  Bytes buffer(256);
  for (const Remark& remark :
       {Remark{"abc", {1, 2}}, Remark{}, Remark{std::string(99, 'x'), {3}}}) {
    const auto round_trip = [&] {
      schema.decode(std::span(buffer).first(schema.encode(remark, buffer)), out);
    };
    round_trip();
    EXPECT_EQ(out, remark);
    round_trip();
    EXPECT_EQ(count_allocations(round_trip), 0);
  }
}

TEST(Objects, ContainersTakeTheShapeOfTheMessage) {
  Scene out{};
  for (const Scene& scene : {Scene{{{}, {{1}, true, 2, 3}}, {{1, 0.5}}, 4, 5},
                             Scene{{{}}, {{2, 1.5}}, 1, 0}, Scene{{}, {}, {}, 7}}) {
    const Schema schema(scene);
    schema.decode(schema.encode(scene), out);
    EXPECT_EQ(out, scene);
  }
}

TEST(Objects, ANumberTooWideForItsBitFieldChangesNothing) {
  const Scene scene = {{{}}, {}, 1, 2};
  const Schema schema(scene);
  const Nest<> nest = schema.decode(schema.encode(scene));
  nest["level"].value().as_tensor().values<unsigned>()[0] = 8;
  Scene out{};
  EXPECT_THAT(error_of([&] { schema.decode(schema.encode(nest), out); }), Says("bit-field"));
  EXPECT_EQ(out, Scene{});
}

TEST(Objects, ReferencesAreFollowedEachTime) {
  std::array<double, 2> numbers = {1, 2};
  const Schema schema(std::tie(numbers[0]));
  for (double& number : numbers) {
    EXPECT_EQ(schema.decode(schema.encode(std::tie(number))), tuple({number}));
  }
}

}  // namespace
}  // namespace nestbuf::test
