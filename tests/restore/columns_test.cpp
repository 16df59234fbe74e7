#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "nestbuf/enum.hpp"
#include "nestbuf/message.hpp"
#include "nestbuf/own_types.hpp"
#include "nestbuf/restructure.hpp"
#include "nestbuf/signature.hpp"
#include "restore/helpers.hpp"

namespace nestbuf::test::columns {

struct Point {
  float x = 0, y = 0;
  bool operator==(const Point&) const = default;
};
NESTBUF_STRUCT(Point, x, y);

enum class Phase : std::uint8_t { gas, solid };

struct Body {
  Point at;
  std::array<double, 3> spin = {};
  std::array<Point, 2> trail = {};
  std::uint64_t id = 0;
  Phase phase = Phase::gas;
  bool alive = false;
  int scratch = 7;
  bool operator==(const Body&) const = default;
};
NESTBUF_STRUCT(Body, at, spin, trail, id, phase, alive, NESTBUF_SKIP(scratch));
NESTBUF_COLUMNS(Body);

struct Percent {
  int tenths = 0;
  bool operator==(const Percent&) const = default;
};
struct Grid {
  std::array<std::int16_t, 6> cells = {};
  bool operator==(const Grid&) const = default;
};

struct Flags {
  std::array<bool, 2> each = {};
};

}  // namespace nestbuf::test::columns

template <>
struct nestbuf::Conversion<nestbuf::test::columns::Percent> {
  static double to_state(const test::columns::Percent& percent) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&percent) % alignof(test::columns::Percent), 0);
    return percent.tenths / 10.0;
  }
  static test::columns::Percent from_state(double state) {
    if (state > 100) throw std::range_error("over 100");
    return {static_cast<int>(state * 10)};
  }
};

template <>
struct nestbuf::LeafTraits<nestbuf::test::columns::Grid> {
  static Tensor view(auto& grid) { return {grid.cells.data(), DType::int16, {2, 3}, {2, 4}}; }
};

template <>
struct nestbuf::LeafTraits<nestbuf::test::columns::Flags> {
  static Tensor view(auto& flags) { return {flags.each.data(), DType::boolean, {2}}; }
};

namespace nestbuf::test::columns {

struct [[gnu::packed]] Tight {
  std::int8_t tag;
  double weight;
};
NESTBUF_STRUCT(Tight, tag, weight);

struct Odd {
  unsigned mode : 3;
  Percent load;
  Grid grid;
  Tight tight;
};
NESTBUF_STRUCT(Odd, mode, load, grid, tight);
NESTBUF_COLUMNS(Odd);

struct Small {
  float mass = 1;
  bool alive = false;
  bool operator==(const Small&) const = default;
};
NESTBUF_STRUCT(Small, mass, alive);
NESTBUF_COLUMNS(Small);

enum class Color : std::int16_t { red = -1, green = 5 };  // NOLINT(performance-enum-size)
NESTBUF_ENUM(Color, red, green);

struct Event {
  Color color = Color::red;
  std::chrono::milliseconds took{};
  int cost = 0;
  int cached = 0;
  bool operator==(const Event&) const = default;
};
NESTBUF_STRUCT(Event, NESTBUF_RENAMED(color, "hue"), took, NESTBUF_DEFAULT(cost, 4),
               NESTBUF_SKIP(cached));
NESTBUF_COLUMNS(Event);

struct Inner {
  unsigned mode : 3;
  int cost;
};
NESTBUF_STRUCT(Inner, mode, NESTBUF_DEFAULT(cost, 4));

// No constructor may run on a member that is not aligned, so these are only copied.
constexpr std::chrono::milliseconds kBrief{2};
constexpr std::chrono::milliseconds kLong{3000};

#pragma pack(push, 1)
struct Squeezed {
  std::int8_t tag = 0;
  Percent load = {0};
  Color color = Color::red;
  std::chrono::milliseconds took = kBrief;
  Inner inner{};
};
#pragma pack(pop)
NESTBUF_STRUCT(Squeezed, tag, load, color, took, inner);
NESTBUF_COLUMNS(Squeezed);

struct Labeled {
  float mass = 0;
  int cost = 0;
  std::string label;
  bool operator==(const Labeled&) const = default;
};
NESTBUF_STRUCT(Labeled, NESTBUF_RENAMED(mass, "weight"), cost, NESTBUF_SKIP(label));
NESTBUF_COLUMNS(Labeled);

struct Owner {
  float mass = 0;
  std::unique_ptr<int> owned;
};
NESTBUF_STRUCT(Owner, mass, NESTBUF_SKIP(owned));
NESTBUF_COLUMNS(Owner);

std::vector<Body> bodies(std::size_t count) {
  std::vector<Body> all(count);
  for (std::size_t i = 0; i < count; ++i) {
    const auto f = static_cast<float>(i);
    all[i] = {{f, -f}, {f, f + 1, f + 2}, {{{1, f}, {f, 2}}}, ~i, Phase(i % 2), i % 3 == 0};
  }
  return all;
}

TEST(Columns, AreOneTensorForEachField) {
  const Nest<> saved = loads(dumps(bodies(2)));
  EXPECT_EQ(to_string(saved),
            "Body(at=Point(x=float32[2], y=float32[2]), spin=float64[2,3], trail=Point("
            "x=float32[2,2], y=float32[2,2]), id=uint64[2], phase=uint8[2], alive=bool[2])");
  EXPECT_THAT(elements_of(saved["trail"]["x"].value().as_tensor()), ElementsAre(1, 0, 1, 1));
  EXPECT_THAT(elements_of<double>(saved["spin"].value().as_tensor()),
              ElementsAre(0, 1, 2, 1, 2, 3));
}

TEST(Columns, RestoreAtEverySize) {
  for (const std::size_t count : {0U, 1U, 2U, 50'000U}) {  // A chunk ends within the last's rows.
    const std::vector<Body> before = bodies(count);
    const Reader file = open_bytes(dumps(before));
    std::vector<Body> empty;
    std::vector<Body> sized(count);
    EXPECT_EQ(restore(file, empty).restored, 8);
    restore(file, std::span(sized));
    EXPECT_TRUE(empty == before && sized == before) << count;
  }
}

TEST(Columns, RestoreFromAListOfRecords) {
  std::vector<Small> small;
  restore(stored(list({dict({{"mass", 2.5}, {"alive", true}})})), small);
  EXPECT_THAT(small, ElementsAre(Small{2.5, true}));

  const std::vector<Body> before = bodies(40);
  std::vector<Body> after;
  restore(open_bytes(dumps(std::deque(before.begin(), before.end()))), after);
  EXPECT_EQ(after, before);
}

TEST(Columns, FollowTheRulesOfARestore) {
  std::vector<Small> small;
  const Reader other = stored(dict({{"mass", row<double>({2, 3})}, {"old", row({0, 0})}}));
  EXPECT_THROW(restore(other, small), RestoreError);
  EXPECT_TRUE(small.empty());
  restore(other, small, {.allow_missing = true, .allow_unexpected = true, .cast = true});
  EXPECT_THAT(small, ElementsAre(Small{2}, Small{3}));

  const Reader ragged =
      stored(dict({{"mass", row({5, 6})}, {"alive", Tensor::zeros(DType::boolean, {0})}}));
  EXPECT_THAT(to_string(restore(ragged, small, {.dry_run = true})),
              HasSubstr("alive: saved bool[0], the template has bool[2]"));

  std::vector<Small> none;
  restore(stored(dict({{"mass", Tensor::zeros(DType::float32, {1LL << 50, 0})}})), none,
          {.allow_missing = true, .allow_mismatched = true});
  EXPECT_TRUE(none.empty());
}

TEST(Columns, TakeTheirLengthOnlyFromTheStructsFields) {
  const RestoreOptions lax = {.allow_missing = true, .allow_unexpected = true};
  const Nest<> saved = dict({{"bins", row({0})}, {"counts", row({0})}, {"weight", row({2, 3})}});
  EXPECT_THAT(load<std::vector<Labeled>>(saved, lax),
              ElementsAre(Labeled{2, 0, ""}, Labeled{3, 0, ""}));

  const std::uint8_t pixel = 0;  // As many structs would not fit in memory.
  const Tensor image(&pixel, DType::uint8, {1LL << 46}, {0});
  EXPECT_THROW(static_cast<void>(load<std::vector<Body>>(dict({{"image", image}}))), RestoreError);
}

TEST(Columns, ThatChangeLengthKeepWhatIsNotRestored) {
  const Nest<> saved = dict({{"mass", row({2, 3})}});
  std::vector<Labeled> labeled = {{1, 5, "first"}};
  restore(saved, labeled, {.allow_missing = true, .resize = true});
  EXPECT_THAT(labeled, ElementsAre(Labeled{2, 5, "first"}, Labeled{3, 0, ""}));

  auto owners = load<std::vector<Owner>>(saved);
  owners.pop_back();
  EXPECT_THROW(restore(saved, owners, {.resize = true}), RestoreError);
}

TEST(Columns, ChangeNothingIfTheFileIsDamaged) {
  std::vector<std::byte> bytes = dumps(bodies(100));
  bytes[5000] ^= std::byte{1};
  std::vector<Body> kept(100);
  EXPECT_THROW(restore(open_bytes(bytes), kept), CorruptError);
  EXPECT_EQ(kept, std::vector<Body>(100));
}

TEST(Columns, GiveABoolOnlyZeroOrOne) {
  const std::array<std::uint8_t, 2> bytes = {0, 7};
  const Nest<> saved =
      dict({{"mass", row({1, 1})}, {"alive", Tensor(bytes.data(), DType::boolean, {2})}});
  std::vector<Small> restored;
  std::vector<Small> decoded;
  restore(stored(saved), restored);
  const Schema schema(saved);
  schema.decode(schema.encode(saved), decoded);
  for (const auto& small : {restored, decoded}) {
    EXPECT_EQ(std::bit_cast<std::uint8_t>(small.at(1).alive), 1);
  }
  const auto flags = load<Flags>(saved, {.subtree = {"alive"}});
  EXPECT_EQ(std::bit_cast<std::uint8_t>(flags.each[1]), 1);
}

TEST(Columns, TakeMembersThatHaveNoPlainAddress) {
  std::vector<Odd> odd = {{1, {15}, {{1, 2, 3, 4, 5, 6}}, {-1, 0.5}}, {6, {995}, {}, {2, 1.5}}};
  const Nest<> saved = loads(dumps(odd));
  EXPECT_EQ(to_string(saved),
            "Odd(mode=uint32[2], load=float64[2], grid=int16[2,2,3], "
            "tight=Tight(tag=int8[2], weight=float64[2]))");
  EXPECT_THAT(elements_of<std::int16_t>(saved["grid"].value().as_tensor()),
              ElementsAre(1, 3, 5, 2, 4, 6, 0, 0, 0, 0, 0, 0));
  std::vector<Odd> back;
  restore(saved, back);
  EXPECT_TRUE(structural_equal(back, odd) && back[1].mode == 6 && back[1].load.tenths == 995);

  saved["load"].value().as_tensor().values<double>()[1] = 101;
  saved["mode"].value().as_tensor().values<std::uint32_t>()[0] = 8;
  EXPECT_THAT([&] { restore(saved, back); },
              ::testing::ThrowsMessage<RestoreError>(
                  AllOf(HasSubstr("load: over 100"), HasSubstr("mode: the saved number"))));
  EXPECT_TRUE(structural_equal(back, odd));
}

TEST(Columns, ConvertTheMembersOfAPackedStruct) {
  const std::vector<Squeezed> before = {{1, {15}, Color::green, kBrief, {5, 6}},
                                        {2, {995}, Color::red, kLong, {7, 8}}};
  const Nest<> saved = loads(dumps(before));
  EXPECT_THAT(elements_of<double>(saved["load"].value().as_tensor()), ElementsAre(1.5, 99.5));
  EXPECT_TRUE(structural_equal(load<std::vector<Squeezed>>(saved), saved));

  const Nest<> old = replace_subtree(saved, {"inner"}, dict({{"mode", row<unsigned>({1, 2})}}));
  const Nest<> after = borrow(load<std::vector<Squeezed>>(old));
  EXPECT_THAT(elements_of<unsigned>(after["inner"]["mode"].value().as_tensor()), ElementsAre(1, 2));
  EXPECT_THAT(elements_of<int>(after["inner"]["cost"].value().as_tensor()), ElementsAre(4, 4));
}

TEST(Columns, ThatAreTiedCountByTheSizeOfTheirStructs) {
  const Nest<> item = dict({{"alive", Tensor::zeros(DType::boolean, {10'000})}});
  Builder<> builder;
  builder.begin_list();
  for (int i = 0; i < 120; ++i) builder.add(item);  // Copies of the column would take 1.2 MB.
  const Reader file = stored(builder.end().finish());
  const RestoreOptions lax = {.allow_missing = true};
  EXPECT_THAT(error_of<LimitError>([&] { return load<std::vector<std::vector<Body>>>(file, lax); }),
              Says("tied tensors"));
  EXPECT_EQ(load<std::vector<std::vector<Small>>>(file, lax).back().size(), 10'000);
}

TEST(Columns, SaveEnumsByNameAndTimesWithTheirUnit) {
  using std::chrono::milliseconds;
  std::vector<Event> events = {{Color::green, milliseconds(7), 1}, {Color::red, {}, 2}};
  const Nest<> saved = loads(dumps(events));
  EXPECT_EQ(to_string(saved["color"]), R"({"codes": uint8[2], "names": ["red", "green"]})");
  EXPECT_EQ(saved["took"].value().type().name, "numpy.ndarray[timedelta64[ms]]");
  EXPECT_EQ(load<std::vector<Event>>(saved), events);
  EXPECT_TRUE(loads<std::vector<Event>>(dumps(std::vector<Event>())).empty());
  const Schema schema(events);
  std::vector<Event> decoded;
  schema.decode(schema.encode(events), decoded);
  EXPECT_EQ(decoded, events);

  events[1].color = Color(0);
  EXPECT_THAT(error_of([&] { return dumps(events); }), Says("0 is no member of Color"));
}

TEST(Columns, OfAnOlderProgramAreRestored) {
  const Tensor seconds = row<std::int64_t>({1, 2});
  const LeafType unit = {"numpy.ndarray[timedelta64[s]]"};
  const auto old = [&](const Nest<>& hue) {
    return stored(dict({{"hue", hue}, {"took", Value(seconds).with_type(unit)}}));
  };
  const auto coded = [&](std::uint8_t last) {
    return old(
        dict({{"codes", row<std::uint8_t>({0, last})}, {"names", list({"green", "blue", "red"})}}));
  };
  std::vector<Event> expected = {{Color::green, std::chrono::seconds(1), 4},
                                 {Color::red, std::chrono::seconds(2), 4}};
  EXPECT_EQ(load<std::vector<Event>>(coded(2)), expected);
  EXPECT_EQ(load<std::vector<Event>>(old(leaf(row<std::int16_t>({5, -1})))), expected);

  std::vector<Event> grown(3, {.cached = 9});
  const auto resize = [&](const Reader& file) {
    return error_of<RestoreError>([&] { restore(file, grown, {.resize = true}); });
  };
  EXPECT_THAT(resize(coded(1)), Says("no member of Color"));
  EXPECT_THAT(resize(coded(3)), Says("code 3 has no name"));
  EXPECT_EQ(grown, std::vector<Event>(3, {.cached = 9}));
  EXPECT_FALSE(resize(coded(2)).error);
  for (Event& event : expected) event.cached = 9;
  EXPECT_EQ(grown, expected);
}

TEST(Columns, LeaveSingleObjectsWithinReach) {
  std::vector<Body> all = bodies(3);
  EXPECT_EQ(&flatten<Point>(all).at(3).get(), &all[1].at);
  EXPECT_FALSE(structural_equal(to_signature(all), to_signature(bodies(2))));
  const Nest<> snapshot = borrow(all);
  all[2].id = 0;
  EXPECT_TRUE(structural_equal(snapshot, bodies(3)));
}

TEST(Columns, ThatShareElementsMustAgree) {
  std::vector<Small> small(2);
  const Nest<> one = borrow(std::vector<Small>{{1}, {2}});
  const Nest<> other = borrow(std::vector<Small>{{1}, {3}});
  EXPECT_THROW(restore(stored(list({one, other})), std::tie(small, small)), RestoreError);
}

}  // namespace nestbuf::test::columns
