// Long lists of like structs are matched once. Short ones are matched by path, and so are a model.

#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <string>
#include <tuple>
#include <vector>

#include "nestbuf/enum.hpp"
#include "nestbuf/own_types.hpp"
#include "restore/helpers.hpp"
#include "support/allocations.hpp"

namespace nestbuf::test::rows {

enum class Mood : std::uint8_t { calm, wild };
NESTBUF_ENUM(Mood, calm, wild);

struct Item {
  float mass = 0;
  std::uint64_t id = 0;
  std::int8_t charge = 0;
  bool alive = false;
  std::array<double, 3> at = {};
  std::string name;
  Mood mood = Mood::calm;
  unsigned bits : 3 = 0;
  int age = 0;
  bool operator==(const Item&) const = default;
};
NESTBUF_STRUCT(Item, NESTBUF_RENAMED(mass, "weight"), id, charge, alive, at, name, mood, bits,
               NESTBUF_DEFAULT(age, 9));

std::vector<Item> items(unsigned count) {
  std::vector<Item> all;
  all.reserve(count);
  for (unsigned i = 0; i < count; ++i) {
    all.push_back({static_cast<float>(i) / 3,
                   i % 2 == 0 ? i : ~std::uint64_t{i},
                   static_cast<std::int8_t>(i),
                   i % 3 == 0,
                   {1, 2, 1.0 * i},
                   std::to_string(i),
                   Mood(i % 2),
                   i % 8,
                   1});
  }
  return all;
}

TEST(Rows, AreRestoredWithoutAPathForEachLeaf) {
  const std::vector<Item> before = items(300);
  const Nest<> saved = loads(dumps(before));
  std::vector<Item> empty;
  std::deque<Item> sized(300);
  EXPECT_EQ(to_string(restore(saved, empty)), "2700 leaves matched\n  filled: the root");
  EXPECT_LT(count_allocations([&] { restore(saved, sized); }), 300);
  EXPECT_EQ(empty, before);
  EXPECT_TRUE(std::ranges::equal(sized, before));
  EXPECT_EQ(load<std::vector<Item>>(stored(saved)), before);
}

// 40 old items, of which one has `value` under `key`.
Nest<> old_items(const char* key, const Value& value) {
  const Tensor at = row<double>({1, 2, 3});
  Builder<> builder;
  builder.begin_list();
  for (int i = 0; i < 40; ++i) {
    builder.begin_dict();
    for (const auto& [name, usual] :
         std::initializer_list<std::pair<std::string_view, Value>>{{"weight", 0.5},
                                                                   {"gone", 1},
                                                                   {"charge", -i},
                                                                   {"at", at},
                                                                   {"name", "n"},
                                                                   {"mood", "wild"},
                                                                   {"bits", 7},
                                                                   {"alive", true}}) {
      builder.add(name, i == 30 && name == key ? value : usual);
    }
    builder.end();
  }
  return builder.end().finish();
}

TEST(Rows, GiveWhatAMatchByPathGives) {
  const Tensor floats = row({4, 5, 6});
  const Tensor pair = row<double>({4, 5});
  const std::vector<std::pair<const char*, Value>> changes = {
      {"", 0},           {"weight", 0.1}, {"weight", 3}, {"weight", 1e300}, {"weight", "x"},
      {"charge", 128},   {"charge", 2.0}, {"alive", 1},  {"at", floats},    {"at", pair},
      {"name", nullptr}, {"mood", "sad"}, {"mood", 0},   {"bits", 8},       {"bits", 1.0}};
  for (const auto& [key, value] : changes) {
    for (const bool lenient : {false, true}) {
      const RestoreOptions options = {.allow_missing = true,
                                      .allow_unexpected = true,
                                      .allow_mismatched = lenient,
                                      .cast = lenient};
      const auto attempt = [&](const Nest<>& saved, auto&& state) {
        try {
          return to_string(restore(saved, state, options));
        } catch (const RestoreError& error) {
          return to_string(error.report());
        }
      };
      const Nest<> saved = old_items(key, value);
      Builder<> by_index;  // A dict is matched by path.
      by_index.begin_dict();
      for (const auto& [index, item] : saved) by_index.add(index, item);
      std::vector<Item> fast = items(40);
      std::vector<Item> slow = items(40);
      SCOPED_TRACE(key + (": " + to_string(value)));
      EXPECT_EQ(attempt(saved, fast), attempt(by_index.end().finish(), slow));
      EXPECT_EQ(fast, slow);
    }
  }
}

TEST(Rows, ChangeNothingIfATensorIsDamaged) {
  std::vector<std::byte> bytes = dumps(items(40));
  bytes[64 * 39] ^= std::byte{1};
  std::vector<Item> kept(40);
  EXPECT_THROW(restore(open_bytes(bytes), kept), CorruptError);
  EXPECT_THROW(restore(open_bytes(bytes), kept, {.dry_run = true}), CorruptError);
  EXPECT_EQ(kept, std::vector<Item>(40));
}

TEST(Rows, ThatShareMemoryMustAgree) {
  std::deque<int> numbers(100, 1);
  const std::deque<int> twos(100, 2);
  EXPECT_THROW(restore(borrow(std::tuple(twos, numbers)), std::tie(numbers, numbers)),
               RestoreError);
  EXPECT_THROW(restore(borrow(std::tuple(twos, 3)), std::tie(numbers, numbers[70])), RestoreError);
  restore(borrow(std::tuple(twos, 2)), std::tie(numbers, numbers[70]));
  EXPECT_EQ(numbers, twos);
}

}  // namespace nestbuf::test::rows
