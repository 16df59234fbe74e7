#include <bitset>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <unordered_set>
#include <variant>

#include "nestbuf/enum.hpp"
#include "nestbuf/memoize.hpp"
#include "nestbuf/message.hpp"
#include "nestbuf/own_types.hpp"
#include "nestbuf/restructure.hpp"
#include "restore/helpers.hpp"

namespace nestbuf::test {
namespace {
namespace standard {

using namespace std::chrono_literals;

enum class Phase : std::int8_t { solid = -1, liquid = 4 };
NESTBUF_ENUM(Phase, solid, liquid);

struct Disc {
  int radius = 0;
  auto operator<=>(const Disc&) const = default;
};
NESTBUF_STRUCT(Disc, radius);

struct DiscHash {
  std::size_t operator()(Disc disc) const { return static_cast<std::size_t>(disc.radius % 2); }
};

struct All {
  std::variant<std::monostate, int, long, Disc> choice;
  std::unique_ptr<Disc> owned;
  std::set<std::pair<int, std::string>> pairs;
  std::unordered_set<Disc, DiscHash> discs;
  std::vector<bool> alive;
  std::bitset<3> flags;
  std::chrono::milliseconds wait{};
  std::chrono::duration<float, std::ratio<1, 60>> frames{};
  std::chrono::sys_seconds when{};
  std::filesystem::path file;
  std::mt19937 engine;  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  std::normal_distribution<> noise;
  std::map<std::uint64_t, int> by_id;
  Phase phase = Phase::solid;
  std::map<Phase, int> by_phase;
  std::map<std::chrono::seconds, int> events;
};
NESTBUF_STRUCT(All, choice, owned, pairs, discs, alive, flags, wait, frames, when, file, engine,
               noise, by_id, phase, by_phase, events);

// Each makes one member differ from its default, and from what the earlier ones left.
constexpr std::array<void (*)(All&), 19> kChanges = {
    [](All& all) { all.choice = 1; },
    [](All& all) { all.choice = 1L; },
    [](All& all) { all.choice = Disc{1}; },
    [](All& all) { all.owned = std::make_unique<Disc>(Disc{2}); },
    [](All& all) { all.pairs = {{2, "a"}, {1, "b"}}; },
    [](All& all) { all.discs = {{1}, {3}, {5}}; },
    [](All& all) { all.alive = {true, false}; },
    [](All& all) { all.flags = 0b110; },
    [](All& all) { all.wait = 1500ms; },
    [](All& all) { all.frames += 1s; },
    [](All& all) { all.when += 24h; },
    [](All& all) { all.file = "not/\xff/text"; },
    [](All& all) { all.file = "runs/a"; },
    [](All& all) { all.engine.discard(700); },
    [](All& all) { all.noise(all.engine); },  // It keeps a second number for the next call.
    [](All& all) { all.by_id = {{1, 1}, {UINT64_MAX, 2}}; },
    [](All& all) { all.phase = Phase::liquid; },
    [](All& all) { all.by_phase[Phase::liquid] = 3; },
    [](All& all) { all.events[5s] = 4; },
};

All changed() {
  All all;
  for (const auto change : kChanges) change(all);
  return all;
}

TEST(StandardTypes, BecomeWhatPythonSavesForThem) {
  const Nest<> nest = borrow(changed());
  const std::vector<std::array<const char*, 3>> rows = {
      {"choice", R"({"Disc": Disc(radius=1)})", ""},
      {"owned", "Disc(radius=2)", "Disc"},
      {"pairs", R"(set([(1, "b"), (2, "a")]))", "set"},
      {"alive", "bool[2]", ""},
      {"flags", "bool[3]", ""},
      {"wait", "1500", "numpy.timedelta64[ms]"},
      {"frames", "60.0", "std::chrono::duration[1/60]"},
      {"when", "86400", "numpy.datetime64[s]"},
      {"file", R"("runs/a")", "pathlib.Path"},
      {"by_id/0xffffffffffffffff", "2", ""},
      {"phase", R"("Phase.liquid")", "enum[Phase]"},
      {"by_phase/Phase.liquid", "3", ""}};
  for (const auto& [path, text, type] : rows) {
    const View<const Value> part = nest.at(parse_path(path));
    EXPECT_EQ(to_string(part), text);
    EXPECT_EQ(part.is_leaf() ? part.value().type().name : part.type_name(), type);
  }
  EXPECT_EQ(to_string(*nest["by_id"].static_data()), "((1, 18446744073709551615), null)");
}

// test_cpp_types.py checks that Python saves the same values as this very file, and loads them.
TEST(StandardTypes, CrossToPythonAndBack) {
  const auto shared = [](All& all) {
    return std::tie(all.choice, all.owned, all.pairs, all.alive, all.flags, all.wait, all.when,
                    all.file, all.by_id, all.phase, all.by_phase, all.events);
  };
  std::ifstream file(NESTBUF_STANDARD_TYPES, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  All saved = changed();
  EXPECT_TRUE(std::ranges::equal(dumps(shared(saved)), std::as_bytes(std::span(bytes))));
  All restored;
  restore(NESTBUF_STANDARD_TYPES, shared(restored));
  EXPECT_EQ(dumps(shared(restored)), dumps(shared(saved)));
}

TEST(StandardTypes, EachChangeIsSavedSentRolledBackAndAnotherKey) {
  const auto cached = memoize([](const All&) { return 0; });
  const std::vector<std::byte> blank = dumps(All());
  std::set<Digest> digests = {structural_hash(All())};
  All all;
  All received;
  for (const auto change : kChanges) {
    change(all);
    const std::vector<std::byte> bytes = dumps(all);
    EXPECT_TRUE(digests.insert(structural_hash(all)).second);
    cached(all);

    All loaded = loads<All>(bytes);
    EXPECT_EQ(dumps(loaded), bytes);
    cached(loaded);
    restore(loads(blank), loaded, {.resize = true});
    EXPECT_EQ(dumps(loaded), blank);

    const Schema schema(all);
    schema.decode(schema.encode(all), received);
    EXPECT_EQ(dumps(received), bytes);
  }
  EXPECT_EQ(cached.info(), (CacheInfo{kChanges.size(), kChanges.size(), kChanges.size()}));
  EXPECT_EQ(received.noise(received.engine), all.noise(all.engine));
  EXPECT_EQ(received.engine(), all.engine());

  all.discs = {{5}, {3}, {1}};
  EXPECT_TRUE(structural_equal(all, received));
}

Nest<> typed(const Value& value, const char* name) {
  const LeafType type = {name};
  return leaf(value.with_type(type));
}

TEST(StandardTypes, AValueThatDoesNotFitChangesNothing) {
  const std::vector<std::tuple<const char*, Nest<>, const char*>> rows = {
      {"choice", dict({{"Square", 1}}), "unexpected: choice/Square"},
      {"pairs", list({tuple({1, "a"}), tuple({1, "a"})}), "pairs: a set cannot hold"},
      {"flags", leaf(5), "flags: saved 5, the template has bool[3]"},
      {"when", leaf("1970-01-02T00:00:00"), "no time with a zone"},
      {"when", leaf("1970-02-30T00:00:00Z"), "no time with a zone"},
      {"when", leaf("1970-01-02T00:00:00+00:53:28"), "no time with a zone"},
      {"when", leaf("1970-01-02T00:00:00.5Z"), "does not fit"},
      {"flags", list({true}), "flags: saved 1 bits, the bitset has 3"},
      {"wait", typed(1500, "numpy.timedelta64[us]"), "wait: saved 1500, a numpy.timedelta64[us], "},
      {"wait", typed(INT64_MAX, "numpy.timedelta64[s]"), "does not fit"},
      {"wait", typed(1, "numpy.datetime64[ms]"), "the template has numpy.timedelta64[ms]"},
      {"wait", typed(1, "numpy.timedelta64[M]"), "the template has"},
      {"wait", leaf(0.5), "does not fit"},
      {"frames", leaf(0.1), "allow a cast"},
      {"file", leaf(1), "the template has a path"},
      {"engine", leaf("1 2 3"), "engine: saved \"1 2 3\", which is no state"},
      {"by_id", dict({{"0x1", 1}}), "unexpected: by_id/0x1"},
      {"phase", leaf("Phase.gas"), "no member of Phase (solid, liquid)"},
      {"phase", leaf("Other.solid"), "no member"},
      {"phase", leaf(255), "no member"},
      {"phase", list({1}), "mismatched: phase"},
      {"by_phase", dict({{"Phase.gas", 1}}), "unexpected: by_phase/Phase.gas"},
      {"events", borrow(std::map<std::chrono::minutes, int>{{5min, 1}}),
       "keys of numpy.timedelta64[m]"}};
  const Nest<> good = borrow(changed());
  for (const auto& [field, value, message] : rows) {
    All all;
    const Nest<> saved = replace_subtree(good, {field}, value);
    EXPECT_THAT(error_of<RestoreError>([&] { return restore(saved, all, {.resize = true}); }),
                Says(message));
    EXPECT_EQ(dumps(all), dumps(All())) << field;
  }

  All all;
  const Nest<> gas = replace_subtree(good, {"phase"}, leaf("gas"));
  EXPECT_EQ(restore(gas, all, {.allow_mismatched = true}).mismatched.size(), 1U);
  EXPECT_EQ(std::pair(all.phase, all.wait), std::pair(Phase::solid, 1500ms));
  const Schema schema(gas);
  EXPECT_THAT(error_of<StructureError>([&] { schema.decode(schema.encode(gas), all); }),
              AllOf(IsAt("phase"), Says("no member")));
  all.phase = Phase{7};
  EXPECT_THAT(error_of<UsageError>([&] { return dumps(all); }),
              AllOf(IsAt("phase"), Says("7 is no member of Phase")));
}

TEST(StandardTypes, ASetKeepsItsComparatorWhoseOrderCounts) {
  const auto by_sign = [](int sign) {
    return [sign](int a, int b) { return a * sign < b * sign; };
  };
  const std::set<int, decltype(by_sign(1))> rising({1, 2}, by_sign(1));
  std::set<int, decltype(by_sign(1))> falling(by_sign(-1));
  restore(borrow(rising), falling);
  EXPECT_THAT(falling, ElementsAre(2, 1));
  EXPECT_FALSE(structural_equal(rising, falling));
}

TEST(StandardTypes, TakeOtherSpellingsOfTheSameValue) {
  const std::vector<std::pair<const char*, Nest<>>> rows = {
      {"alive", list({true, false})},
      {"alive", leaf(Tensor("\7\0", DType::boolean, {2}))},
      {"wait", leaf(1500)},
      {"wait", typed(1'500'000, "datetime.timedelta")},
      {"wait", typed(15, "numpy.timedelta64[100ms]")},
      {"wait", typed(1.5, "std::chrono::duration[1/1]")},
      {"frames", typed(1, "numpy.timedelta64[s]")},
      {"when", typed(1, "numpy.datetime64[D]")},
      {"when", leaf("1970-01-02T00:00:00.000Z")},
      {"when", typed("1970-01-01T20:30:00-03:30 zone=America/St_Johns", "datetime.datetime")},
      {"phase", leaf("liquid")},
      {"phase", leaf(4)},
      {"by_phase", dict({{4, 3}})}};
  const Nest<> good = borrow(changed());
  for (const auto& [field, value] : rows) {
    EXPECT_EQ(dumps(load<All>(replace_subtree(good, {field}, value))), dumps(good)) << value;
  }
  EXPECT_EQ(load<std::filesystem::path>(leaf("a\xED\xB3\xBF")), "a\xff");
  using Moment = std::chrono::sys_time<std::chrono::milliseconds>;
  EXPECT_EQ(load<Moment>(leaf("1969-12-31T23:59:59.25Z")).time_since_epoch(), -750ms);
}

TEST(StandardTypes, APathThatPythonWouldShortenIsAPlainString) {
  for (const std::string_view name : {"", "out/", "./a", "a/./b", "a/.", "a//b"}) {
    EXPECT_EQ(dumps(std::filesystem::path(name)), dumps(leaf(name))) << name;
  }
  for (const char* name : {".", "/", "../a", "/.a/b."}) {
    EXPECT_EQ(dumps(std::filesystem::path(name)), dumps(typed(name, "pathlib.Path"))) << name;
  }
}

// Each state that the engine reaches is taken. None is if a number, counted from the end of its
// text, is changed to one that the engine never has there.
template <class Engine>
void check_engine(std::initializer_list<std::pair<int, const char*>> faults) {
  Engine engine;  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  for (int step = 0; step < 30; ++step, engine())
    EXPECT_TRUE(load<Engine>(borrow(engine)) == engine);
  for (const auto& [from_end, number] : faults) {
    std::string text = ' ' + load<std::string>(borrow(engine));
    std::size_t start = text.size();
    for (int i = 0; i < from_end; ++i) start = text.rfind(' ', start - 1);
    text.replace(start + 1, text.find(' ', start + 1) - start - 1, number);
    EXPECT_THAT(error_of<RestoreError>([&] { return load<Engine>(leaf(text.substr(1))); }),
                Says("no state of this random engine"));
  }
}

TEST(StandardTypes, AnEngineTakesOnlyNumbersThatItCanHave) {
  check_engine<std::ranlux24>({{1, "24"}, {2, "24"}, {3, "2"}, {4, "16777216"}});
  check_engine<std::knuth_b>({{1, "0"}, {1, "2147483647"}, {257, "0"}, {258, "0"}});
  check_engine<std::independent_bits_engine<std::mt19937, 8, unsigned>>(
      {{1, "625"}, {2, "4294967296"}});
}

template <class Saved, class Other>
void expect_told_apart() {
  const Saved engine;  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  EXPECT_THAT(error_of<RestoreError>([&] { return load<Other>(borrow(engine)); }),
              Says("another kind of random engine"));
}

TEST(StandardTypes, AnEngineTakesNoStateOfAnotherKind) {
  expect_told_apart<std::minstd_rand, std::minstd_rand0>();
  expect_told_apart<std::independent_bits_engine<std::mt19937, 8, unsigned>, std::mt19937>();
  expect_told_apart<std::discard_block_engine<std::minstd_rand, 9000, 5000>,
                    std::discard_block_engine<std::minstd_rand, 9001, 5000>>();
  EXPECT_THROW(static_cast<void>(load<std::minstd_rand>(leaf("1"))), RestoreError);
}

struct Explicit {
  explicit Explicit(int its_id = 0) : id(its_id) {}
  int id;
};
NESTBUF_STRUCT(Explicit, id);
struct HoldsExplicit {
  Explicit inner;
};
NESTBUF_STRUCT(HoldsExplicit, inner);

TEST(StandardTypes, AMemberMayHaveAnExplicitConstructor) {
  EXPECT_EQ(load<HoldsExplicit>(borrow(HoldsExplicit{Explicit(3)})).inner.id, 3);
}

}  // namespace standard
}  // namespace
}  // namespace nestbuf::test
