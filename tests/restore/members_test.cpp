// Members that are more than a plain reference: bit-fields, packed members, arrays of `char`, and
// types with a conversion.

#include <any>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "nestbuf/memoize.hpp"
#include "nestbuf/own_types.hpp"
#include "restore/helpers.hpp"

// NOLINTBEGIN(modernize-avoid-c-arrays)
namespace nestbuf::test {
namespace {

class Percent {
 public:
  explicit Percent(int number) : number_(number) {
    if (number > 100) throw std::invalid_argument("over 100 percent");
  }
  [[nodiscard]] int number() const { return number_; }

 private:
  int number_;
};

struct Ramp {
  std::size_t length = 0;
};

}  // namespace
}  // namespace nestbuf::test

template <>
struct nestbuf::Conversion<nestbuf::test::Percent> {
  static int to_state(const test::Percent& percent) { return percent.number(); }
  static test::Percent from_state(int number) { return test::Percent(number); }
};

template <>
struct nestbuf::Conversion<nestbuf::test::Ramp> {
  static auto to_state(const test::Ramp& ramp) { return std::vector<float>(ramp.length, 1); }
  static test::Ramp from_state(const std::vector<float>& ones) { return {ones.size()}; }
};

namespace nestbuf::test {
namespace {

enum class Gear : std::uint8_t { low, high };

struct Flags {
  unsigned mode : 3;
  int offset : 5;
  bool on : 1;
  Gear gear : 8;
};
NESTBUF_STRUCT(Flags, mode, offset, on, gear);

struct Point {
  float x;
  float y;
};
NESTBUF_STRUCT(Point, x, y);

struct [[gnu::packed]] Packet {
  std::uint8_t kind;
  double time;
  float gains[2];
  Point at;
  char id[4];
};
NESTBUF_STRUCT(Packet, kind, time, gains, at, id);

#pragma pack(push, 1)
struct Wire {
  std::uint8_t kind;
  std::int32_t count;
};
#pragma pack(pop)
NESTBUF_STRUCT(Wire, kind, count);

struct HalfPacked {
  double first;
  std::uint8_t kind;
  [[gnu::packed]] std::int32_t count;
};
NESTBUF_STRUCT(HalfPacked, first, kind, count);

struct Tagged {
  char id[4];
};
NESTBUF_STRUCT(Tagged, id);

template <class T>
T restored_from(const T& saved, T into = {}) {
  restore(open_bytes(dumps(saved)), into);
  return into;
}

template <class T>
bool hits_for(const T& first, const T& second) {
  const auto count = memoize([calls = 0](const T&) mutable { return ++calls; });
  return count(first) == count(second);
}

TEST(Members, BitFieldsKeepTheirValues) {
  const std::vector<Flags> saved = {{5, -7, true, Gear::high}};
  const std::string text = "[Flags(mode=5, offset=-7, on=true, gear=1)]";
  EXPECT_EQ(to_string(borrow(saved)), text);
  EXPECT_EQ(to_string(borrow(restored_from(saved))), text);
  EXPECT_TRUE(hits_for(saved[0], saved[0]));
  EXPECT_FALSE(hits_for(saved[0], {4, -7, true, Gear::high}));
  EXPECT_THAT(error_of([&] { return flatten<const int>(saved); }), IsAt("0/offset"));
}

TEST(Members, ANumberThatABitFieldCannotHoldChangesNothing) {
  Flags flags = {1, 1, false, Gear::low};
  const auto saved = dict({{"mode", 2}, {"offset", 16}, {"on", true}, {"gear", 1}});
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(saved, flags); }), Says("offset"));
  EXPECT_FALSE(restore(saved, flags, {.dry_run = true}).ok);
  EXPECT_EQ(to_string(borrow(flags)), "Flags(mode=1, offset=1, on=false, gear=0)");
}

TEST(Members, PackedMembersKeepTheirValues) {
  const Packet saved = {1, 2.5, {3, 4}, {5, 6}, "ab"};
  const Nest<> same = record("Packet", {{"kind", 1},
                                        {"time", 2.5},
                                        {"gains", row({3, 4})},
                                        {"at", record("Point", {{"x", 5.0}, {"y", 6.0}})},
                                        {"id", "ab"}});
  EXPECT_EQ(dumps(saved), dumps(same));
  EXPECT_EQ(borrow(restored_from(saved)), same);
  EXPECT_FALSE(hits_for(saved, {1, 2.5, {3, 9}, {5, 6}, "ab"}));
  EXPECT_EQ(int{restored_from(Wire{1, 70000}).count}, 70000);
  EXPECT_EQ(int{restored_from(HalfPacked{1, 2, 70000}).count}, 70000);
}

TEST(Members, ACharArrayLosesNothing) {
  const std::vector<Tagged> all = {{{1, 0, 2, 3}},      {{1, 0, 2, 0}}, {{1, 0, 0, 0}},
                                   {{'\xff', 0, 0, 0}}, {{0, 0, 0, 0}}, {{'a', 'b', 'c', 'd'}}};
  for (const Tagged& saved : all) {
    for (const Tagged& other : all) {
      EXPECT_THAT(restored_from(saved, other).id, ::testing::ElementsAreArray(saved.id));
      EXPECT_EQ(hits_for(saved, other), &saved == &other);
    }
  }
  Tagged tagged = {"xyz"};
  EXPECT_THROW(restore(dict({{"id", "abcde"}}), tagged), RestoreError);
  restore(dict({{"id", "a"}}), tagged);
  EXPECT_THAT(tagged.id, ::testing::ElementsAre('a', 0, 0, 0));
}

TEST(Members, AConversionWorksBothWays) {
  using State = std::pair<std::vector<Percent>, Ramp>;
  const State saved = {{Percent(7), Percent(8)}, {3}};
  EXPECT_EQ(dumps(saved), dumps(tuple({list({7, 8}), row({1, 1, 1})})));
  const State back = restored_from(saved, {{}, {5}});
  EXPECT_EQ(back.first.at(1).number(), 8);
  EXPECT_EQ(back.second.length, 3);
  EXPECT_EQ(flatten<const Percent>(back).size(), 2);
  EXPECT_FALSE(hits_for(Percent(1), Percent(2)));
}

TEST(Members, AConversionThatRefusesChangesNothing) {
  std::tuple<std::vector<float>, Percent, Percent> state = {{0}, Percent(1), Percent(2)};
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(list({row({9}), 50, 101}), state); }),
              Says("over 100 percent"));
  EXPECT_EQ(borrow(state), tuple({row({0}), 1, 2}));
  restore(list({row({9}), 50}), state, {.allow_missing = true});
  EXPECT_EQ(borrow(state), tuple({row({9}), 50, 2}));
}

struct Scaled {
  float shift = 2;
  Tensor w;
  float scale = 1;
};
NESTBUF_STRUCT(Scaled, scale, w, shift);

TEST(Members, NewItemsStartFromTheirDefaults) {
  std::vector<Scaled> blocks;
  restore(stored(list({dict({{"w", row({7})}})})), blocks, {.allow_missing = true});
  ASSERT_EQ(blocks.size(), 1);
  EXPECT_EQ(blocks[0].scale, 1);
  EXPECT_EQ(blocks[0].shift, 2);
  EXPECT_EQ(blocks[0].w.values<float>()[0], 7);
}

TEST(Members, KeysThatAMapCannotTellApartAreUnexpected) {
  using ByTens = std::function<bool(int, int)>;
  std::map<int, int, ByTens> tens([](int a, int b) { return a / 10 < b / 10; });
  EXPECT_THROW(restore(dict({{1, 1}, {2, 2}}), tens), RestoreError);
  restore(dict({{1, 1}, {12, 2}}), tens);
  EXPECT_EQ(tens.size(), 2);
}

struct Stateless {};

struct Everything : Stateless, Point {
  int grid[2][3];
  Tagged nested;
  std::array<float, 2> pair;
  std::optional<Point> maybe;
  Tensor tensor;
  int& elsewhere;
  std::any anything;
  std::unique_ptr<int> cache;
};
NESTBUF_STRUCT(Everything, x, y, grid, nested, pair, maybe, tensor, elsewhere,
               NESTBUF_SKIP(anything), NESTBUF_SKIP(cache));

struct Long : Point {
  char text[1000];
  Tagged inner;
  static constexpr int kVersion = 1;
};
NESTBUF_STRUCT(Long, x, y, text, inner, kVersion);

TEST(Members, AStructThatNamesEveryMemberCompiles) {
  int number = 0;
  const Everything everything = {{}, {}, {}, {}, {}, {}, {}, number, {}, {}};
  EXPECT_EQ(borrow(everything).size(), 8);
  EXPECT_EQ(borrow(Long()).size(), 5);
}

}  // namespace
}  // namespace nestbuf::test
// NOLINTEND(modernize-avoid-c-arrays)
