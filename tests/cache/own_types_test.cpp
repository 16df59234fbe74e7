#include "nestbuf/own_types.hpp"

#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "nestbuf/flatten.hpp"
#include "nestbuf/literal.hpp"
#include "nestbuf/print.hpp"
#include "support/errors.hpp"

namespace nestbuf::test {
namespace {

struct Grid {
  std::size_t rows;
  std::size_t columns;
  std::vector<float> cells;
};

}  // namespace
}  // namespace nestbuf::test

template <>
struct nestbuf::LeafTraits<nestbuf::test::Grid> {
  static Tensor view(auto& grid) { return {grid.cells, {grid.rows, grid.columns}}; }
};

namespace nestbuf::test {
namespace {

enum class Activation : char { none, relu };

struct Block {
  Grid weight = {1, 2, {1, 2}};
  std::optional<Grid> gate;
  Activation activation = Activation::relu;
  int scratch = 0;
};
NESTBUF_STRUCT(Block, weight, gate, activation, NESTBUF_SKIP(scratch));

struct Network {
  std::vector<Block> blocks = {{}, {.gate = Grid{1, 1, {3}}}};
  std::map<std::string, std::pair<int, double>> limits = {{"b", {1, 0.5}}, {"a", {2, 1.5}}};
  std::array<std::int16_t, 3> sizes = {4, 5, 6};
  std::tuple<bool, std::string> note = {true, "x"};
};
NESTBUF_STRUCT(Network, blocks, limits, sizes, note);

template <class T>
class Boxed {
 public:
  explicit Boxed(T held) : held_(std::move(held)) {}
  friend NESTBUF_STRUCT(Boxed, held_);

 private:
  T held_;
};

struct Branch {
  int id = 0;
  std::vector<Branch> branches;
};
NESTBUF_STRUCT(Branch, id, branches);

template <class T>
std::string shown(const T& object) {
  return to_string(borrow(object));
}

TEST(OwnTypes, NestFreely) {
  EXPECT_EQ(shown(Network()),
            "Network(blocks=[Block(weight=float32[1,2], gate=null, activation=1), "
            "Block(weight=float32[1,2], gate=float32[1,1], activation=1)], "
            R"(limits={"a": (2, 1.5), "b": (1, 0.5)}, sizes=int16[3], note=(true, "x")))");
  EXPECT_EQ(shown(Boxed(std::pair(Boxed(7), 8))), "Boxed(held_=(Boxed(held_=7), 8))");
  EXPECT_EQ(shown(Branch{1, {{2, {}}}}), "Branch(id=1, branches=[Branch(id=2, branches=[])])");
  EXPECT_EQ(shown(std::deque{true, false}), "[true, false]");
  EXPECT_EQ(shown(std::pair(list({1, dict()}), dict<int>({{"k", 2}}))), R"(([1, {}], {"k": 2}))");
  EXPECT_EQ(shown(std::numeric_limits<std::uint64_t>::max()), "18446744073709551615");
}

TEST(OwnTypes, CStringsMayBeFullOrNull) {
  const char full[2] = {'a', 'b'};  // NOLINT(modernize-avoid-c-arrays)
  const char* const absent = nullptr;
  EXPECT_EQ(shown(std::tie(full, "c", absent)), R"(("ab", "c", null))");
}

TEST(OwnTypes, KeysKeepTheirTypes) {
  EXPECT_EQ(shown(std::map<std::pair<int, std::string>, int>{{{1, "a"}, 2}}), R"({(1, "a"): 2})");
  EXPECT_EQ(shown(std::map<Activation, int>{{Activation::relu, 2}}), "{1: 2}");
  const std::map<int, int, std::greater<>> falling = {{1, 10}, {2, 20}};
  const Nest<> nest = borrow(falling);
  EXPECT_EQ(to_string(nest), "{2: 20, 1: 10}");
  EXPECT_EQ(nest.leaves()[0], 10);
}

TEST(OwnTypes, AHashTablesOrderNeverShows) {
  std::unordered_map<int, int> rising;
  std::unordered_map<int, int> falling(1000);
  for (int i = 0; i < 50; ++i) rising[i] = i;
  for (int i = 50; i-- > 0;) falling[i] = i;
  EXPECT_EQ(dumps(rising), dumps(falling));
}

TEST(OwnTypes, TensorsPointIntoTheObject) {
  Network network;
  borrow(network, [&](const Nest<>& nest) {
    const Tensor& weight = nest.at({"blocks", 1, "weight"}).value().as_tensor();
    EXPECT_EQ(weight.values<float>().data(), network.blocks[1].weight.cells.data());
    EXPECT_EQ(nest["sizes"].value().as_tensor().data(), network.sizes.data());
  });
  borrow(std::as_const(network), [](const Nest<>& frozen) {
    EXPECT_FALSE(frozen["sizes"].value().as_tensor().is_writable());
  });
}

TEST(OwnTypes, ANestThatIsKeptHoldsOneMoment) {
  Network network;
  const Nest<> kept = borrow(network);
  network.sizes[0] = 9;
  network.note = {false, "later"};
  network.blocks.clear();
  EXPECT_EQ(dumps(kept), dumps(Network()));
  EXPECT_FALSE(kept["sizes"].value().as_tensor().is_writable());

  const Tensor tied = Tensor::zeros(DType::float32, {2});
  const Nest<> twice = borrow(std::pair(tied, tied));
  EXPECT_TRUE(twice[0].value().as_tensor().is_same(twice[1].value().as_tensor()));
}

TEST(OwnTypes, FlattenToReferences) {
  Network network;
  const auto grids = flatten<Grid>(network);
  ASSERT_EQ(grids.size(), 3);
  EXPECT_EQ(&grids[2].get(), &*network.blocks[1].gate);
  EXPECT_EQ(flatten<const Block>(std::as_const(network)).size(), 2);
  for (std::int16_t& size : flatten<std::int16_t>(network)) ++size;
  EXPECT_THAT(network.sizes, ::testing::ElementsAre(5, 6, 7));

  struct Handle {};  // Not a leaf anywhere else.
  std::pair<Handle, std::vector<Handle>> handles = {{}, {{}, {}}};
  EXPECT_EQ(flatten<Handle>(handles).size(), 3);
  std::pair<const int, int> half = {1, 2};
  EXPECT_EQ(flatten<int>(half).size(), 1);
  EXPECT_EQ(flatten<const int>(half).size(), 2);
}

TEST(OwnTypes, PointersMapOverSeveralObjects) {
  Network network;
  const Network other;
  const auto add = [](Grid* sum, const Grid* more) {
    if (sum != nullptr) sum->cells[0] += more->cells[0];
  };
  map_structure(add, pointers_to<Grid>(network), pointers_to<const Grid>(other));
  EXPECT_EQ(network.blocks[1].gate->cells[0], 6);
  network.limits.erase("a");
  EXPECT_THAT(error_of<StructureError>([&] {
                map_structure(add, pointers_to<Grid>(network), pointers_to<const Grid>(other));
              }),
              IsAt("limits"));
}

TEST(OwnTypes, HashAndSaveAsTheSameNestDoes) {
  Block block;
  const Nest<> same = record(
      "Block",
      {{"weight", Tensor(std::vector<float>{1, 2}, {1, 2})}, {"gate", nullptr}, {"activation", 1}});
  block.scratch = 9;
  EXPECT_EQ(dumps(block), dumps(same));
  EXPECT_EQ(structural_hash(block, {.check_types = true}),
            structural_hash(same, {.check_types = true}));
  EXPECT_TRUE(structural_equal(same, block));
  block.weight.cells[1] = 3;
  EXPECT_NE(structural_hash(block), structural_hash(same));
  EXPECT_FALSE(structural_equal(block, Block()));
}

TEST(OwnTypes, ErrorsHaveThePath) {
  Network network;
  network.blocks[1].weight.rows = 5;
  EXPECT_THAT(error_of<UsageError>([&] { return dumps(network); }), IsAt("blocks/1/weight"));

  const std::tuple<int, std::map<double, int>> bad_key = {
      0, {{std::numeric_limits<double>::quiet_NaN(), 0}}};
  EXPECT_THAT(error_of<UsageError>([&] { return borrow(bad_key); }), IsAt("1"));

  Branch deep;
  for (Branch* tip = &deep; deep.id++ < 600;) tip = &tip->branches.emplace_back();
  EXPECT_THAT(error_of<LimitError>([&] { return borrow(deep); }), Says("limit of 1000"));
}

TEST(OwnTypes, ANestOfValuesTakesOverTemporaryLeaves) {
  Grid named = {1, 1, {5}};
  const auto nest = list({Grid{1, 2, {1, 2}}, list<Grid>({Grid{1, 1, {3}}}), named});
  const std::vector<std::vector<float>> reuse(8, {9, 9});
  EXPECT_EQ(nest[0].value().as_tensor().values<const float>()[1], 2);
  EXPECT_EQ(nest[1][0].value().as_tensor().values<const float>()[0], 3);
  EXPECT_NE(nest[1][0].value().as_tensor().owner(), nullptr);
  EXPECT_EQ(nest[2].value().as_tensor().data(), named.cells.data());
  static_assert(!std::is_assignable_v<View<Value>, View<Value>>);  // As in `a["x"] = b["x"]`.
}

struct Shape {
  virtual ~Shape() = default;
  int sides = 0;
};
NESTBUF_STRUCT(Shape, sides);

TEST(OwnTypes, ADerivedObjectDoesNotPassForItsBase) {
  struct Square : Shape {};
  const Square square;
  EXPECT_EQ(shown(Shape()), "Shape(sides=0)");
  EXPECT_THAT(error_of([&] { return shown<Shape>(square); }), Says("derived class"));
}

}  // namespace
}  // namespace nestbuf::test
