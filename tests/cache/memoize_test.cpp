#include "nestbuf/memoize.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "nestbuf/literal.hpp"
#include "nestbuf/struct.hpp"
#include "support/allocations.hpp"
#include "support/errors.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {

template <bool kCanMake>
struct SharedRow {
  Tensor elements = Tensor::zeros(DType::float32, {1});
};

}  // namespace nestbuf::test

template <bool kCanMake>
struct nestbuf::LeafTraits<nestbuf::test::SharedRow<kCanMake>> {
  static Tensor view(const auto& row) { return row.elements; }
  static std::optional<test::SharedRow<kCanMake>> make(DType dtype, Dims dims) {
    if (!kCanMake) return std::nullopt;
    return test::SharedRow<kCanMake>{Tensor::zeros(dtype, dims)};
  }
};

namespace nestbuf::test {
namespace {

using workloads::noise;

// Returns 1 from its first miss, 2 from its second, and so on.
template <class... Params>
Memoized<int(const Params&...)> numbering(MemoizeOptions options = {}) {
  return {[calls = 0](const Params&...) mutable { return ++calls; }, std::move(options)};
}

bool share_a_key(const Nest<>& a, const Nest<>& b, MemoizeOptions options = {}) {
  const auto f = numbering<Nest<>>(std::move(options));
  return f(a) == f(b);
}

std::string miss_between(const Nest<>& before, const Nest<>& now,
                         LeafMode mode = LeafMode::content) {
  const auto f = numbering<Nest<>>({.leaves = mode, .arg_names = {"x"}});
  f(before);
  f(now);
  return f.explain_miss();
}

TEST(Memoize, CountsHitsAndMissesAndClears) {
  auto square = memoize([](int x) { return x * x; });
  EXPECT_EQ(square.explain_miss(), "");
  EXPECT_EQ(square(3), 9);
  EXPECT_EQ(square.explain_miss(), "the cache was empty");
  EXPECT_EQ(square(3), 9);
  EXPECT_EQ(square(4), 16);
  EXPECT_EQ(square.info(), (CacheInfo{.hits = 1, .misses = 2, .size = 2}));
  square.clear();
  EXPECT_EQ(square.info(), CacheInfo());
}

TEST(Memoize, TakesGenericAndMoveOnlyFunctionsAndResults) {
  const auto twice = memoize<double(double)>([](auto x) { return x + x; });
  EXPECT_EQ(twice(2), 4);
  const auto boxed = memoize<std::unique_ptr<int>()>(
      [held = std::make_unique<int>(7)] { return std::make_unique<int>(*held); });
  EXPECT_EQ(**boxed.share(), 7);
  EXPECT_EQ(boxed.share(), boxed.share());
}

struct Outputs {
  std::vector<Tensor> tied;
  std::variant<int, Nest<>> nest;
  std::shared_ptr<int> kernel;
};
NESTBUF_STRUCT(Outputs, tied, nest, kernel);

TEST(Memoize, AHitIsTheCallersOwn) {
  const auto f = memoize([](int) {
    const Tensor zero = Tensor::zeros(DType::float32, {1});
    return Outputs{{zero, zero}, list({zero, 1}), std::make_shared<int>()};
  });
  for (int call = 0; call < 3; ++call) {
    Outputs outputs = f(2);
    auto& nest = std::get<Nest<>>(outputs.nest);
    EXPECT_EQ(nest, list({Tensor::zeros(DType::float32, {1}), 1}));
    outputs.tied[0].values<float>()[0] = 5;
    nest.leaves()[1] = 7;
    EXPECT_TRUE(outputs.tied[1].is_same(outputs.tied[0]));
    EXPECT_EQ(outputs.kernel, f.share(2)->kernel);
  }
  EXPECT_EQ(f.info().misses, 1);
}

TEST(Memoize, AHandleOfTheUsersIsRemadeOrRefused) {
  const auto remade = memoize([] { return SharedRow<true>(); });
  remade().elements.values<float>()[0] = 5;
  EXPECT_EQ(remade().elements.values<float>()[0], 0);
  const auto refused = memoize([] { return SharedRow<false>(); });
  EXPECT_THROW(refused(), UsageError);
  EXPECT_EQ(refused.share()->elements.size(), 1);
}

TEST(Memoize, AResultMayViewAnArgument) {
  const auto head =
      memoize([](const std::vector<float>& x) { return Tensor(std::span(x).first(1), {1}); });
  std::vector<float> x = {1, 2};
  head(x);
  x[0] = 9;
  EXPECT_EQ(head({1, 2}).values<const float>()[0], 1);
  EXPECT_EQ(head.share({1, 2})->values<const float>()[0], 1);
  EXPECT_EQ(head.info().misses, 1);
  EXPECT_THROW(memoize([](const std::string& text) { return Value(text); })("a"), UsageError);
}

TEST(Memoize, EvictsTheLeastRecentlyUsed) {
  const auto f = numbering<int>({.max_size = 2});
  const auto first = f.share(10);
  f(20);
  f(10);
  f(30);
  EXPECT_EQ(f(10), 1);
  EXPECT_EQ(f(20), 4);
  f(40);
  EXPECT_EQ(f.info().size, 2);
  EXPECT_EQ(first.use_count(), 1);
  EXPECT_EQ(*first, 1);

  const auto never = numbering<int>({.max_size = 0});
  EXPECT_NE(never(1), never(1));
}

TEST(Memoize, KeysTellApartWhatOthersMerge) {
  const std::vector<Nest<>> distinct = {
      leaf(0),        leaf(false),    leaf(0.0),        leaf(-0.0),
      leaf("0"),      leaf(nullptr),  tuple({0}),       tuple({false}),
      list({0}),      dict({{0, 0}}), dict({{"0", 0}}), dict({{"d", list({1})}}),
      list(),         tuple(),        dict(),           ordered_dict(),
      list({list()}), record("A"),    record("B")};
  const auto f = numbering<Nest<>>();
  for (int round = 0; round < 2; ++round) {
    int expected = 0;
    for (const Nest<>& args : distinct) EXPECT_EQ(f(args), ++expected);
  }
  EXPECT_TRUE(share_a_key(leaf(std::nan("")), leaf(std::nan(""))));
  const auto maybe = numbering<std::optional<Nest<>>>();
  EXPECT_NE(maybe(std::nullopt), maybe(leaf(nullptr)));
}

TEST(Memoize, DictOrderCountsUnlessIgnoredOrAnAccident) {
  const Nest<> ab = dict({{"a", 1}, {"b", 2}});
  const Nest<> ba = dict({{"b", 2}, {"a", 1}});
  EXPECT_FALSE(share_a_key(ab, ba));
  EXPECT_TRUE(share_a_key(ab, ba, {.ignore_dict_order = true}));

  using Table = std::unordered_map<int, int>;
  const auto f = numbering<Table>();
  EXPECT_EQ(f(Table{{1, 0}, {2, 0}, {3, 0}}), f(Table{{3, 0}, {1, 0}, {2, 0}}));
}

TEST(Memoize, ContentIgnoresLayoutAndIsASnapshot) {
  std::vector<float> rows = {0, 1, 2, 3, 4, 5};
  const std::vector<float> columns = {0, 3, 1, 4, 2, 5};
  const Tensor fortran(columns.data(), DType::float32, {2, 3}, {4, 8});
  const auto f = numbering<Tensor>();
  EXPECT_EQ(f(Tensor(rows, {2, 3})), 1);
  rows[5] = 9;
  EXPECT_EQ(f(fortran), 1);
  EXPECT_EQ(f(Tensor(rows, {2, 3})), 2);
  EXPECT_EQ(f(Tensor(rows, {3, 2})), 3);
}

TEST(Memoize, SignatureIgnoresElementsButNotAxes) {
  const auto f = numbering<Tensor, std::vector<int>>({.leaves = LeafMode::signature});
  const Tensor tensor = noise({2, 3}, 1);
  EXPECT_EQ(f(tensor, {0}), 1);
  EXPECT_EQ(tensor.owner().use_count(), 1);
  EXPECT_EQ(f(noise({2, 3}, 2), {0}), 1);
  EXPECT_EQ(f(tensor, {1}), 2);
  EXPECT_EQ(f(noise({3, 3}, 1), {1}), 3);
}

TEST(Memoize, IdentityKeepsTensorsAliveUntilEviction) {
  const auto f = numbering<Tensor>({.max_size = 1, .leaves = LeafMode::identity});
  std::weak_ptr<const void> memory;
  {
    const Tensor tensor = noise({2}, 1);
    memory = tensor.owner();
    f(tensor);
    tensor.values<float>()[0] = 5;
    EXPECT_EQ(f(tensor), 1);
  }
  EXPECT_FALSE(memory.expired());
  EXPECT_EQ(f(noise({2}, 1)), 2);
  EXPECT_TRUE(memory.expired());
}

TEST(Memoize, RefusesWhatMakesNoFaithfulKey) {
  const std::vector<float> elements(2);
  const auto f = numbering<Nest<>>({.leaves = LeafMode::identity, .arg_names = {"x"}});
  EXPECT_THAT(error_of<UsageError>([&] { return f(list({1, Tensor(elements, {2})})); }),
              ::testing::AllOf(IsAt("x/1"), Says("give the tensor an owner")));
  EXPECT_THAT(error_of<UsageError>([&] { return f(list({Value::unknown()})); }), IsAt("x/0"));
  EXPECT_EQ(f.info(), CacheInfo());
  EXPECT_THAT(error_of<UsageError>([] { return numbering<int, int>({.arg_names = {"x"}}); }),
              Says("got 1 name for 2 parameters"));
}

TEST(Memoize, CachesNoException) {
  int calls = 0;
  const auto flaky = memoize([&](int x) {
    if (++calls == 1) throw std::runtime_error("first");
    return x;
  });
  EXPECT_THROW(flaky(1), std::runtime_error);
  EXPECT_EQ(flaky(1), 1);
  EXPECT_EQ(flaky.info(), (CacheInfo{.hits = 0, .misses = 2, .size = 1}));
}

TEST(Memoize, AllowsRecursionAndReportsACycle) {
  const Memoized<std::int64_t(int)> fibonacci = memoize(
      [&](int n) -> std::int64_t { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); });
  EXPECT_EQ(fibonacci(80), 23416728348467685);
  EXPECT_EQ(fibonacci.info().misses, 81);

  const Memoized<int(int)> circle = memoize([&](int n) -> int { return circle((n + 1) % 3); });
  EXPECT_THAT(error_of<UsageError>([&] { return circle(0); }), Says("needs its own result"));
  EXPECT_EQ(circle.info().size, 0);
}

TEST(Memoize, ClearDropsAResultThatIsBeingComputed) {
  Memoized<int(int)> f = memoize([&](int x) -> int {
    f.clear();
    return x;
  });
  EXPECT_EQ(f(1), 1);
  EXPECT_EQ(f.info().size, 0);
}

TEST(Memoize, ResultsMayUseTheCacheAsTheyDie) {
  int seen = 0;
  Memoized<std::shared_ptr<void>(int)> f = memoize(
      [&](int) {
        return std::shared_ptr<void>(nullptr, [&](void*) { seen += f.info().size <= 1 ? 1 : 0; });
      },
      {.max_size = 1});
  f(1);
  f(2);
  f.clear();
  EXPECT_EQ(seen, 2);
}

TEST(Memoize, ExplainsAMissByPath) {
  const Tensor a = noise({4, 3}, 1);
  EXPECT_EQ(miss_between(list({1, a}), list({1, noise({8, 3}, 1)})), "x/1: dims [8,3], was [4,3]");
  EXPECT_EQ(miss_between(leaf(a), leaf(Tensor::zeros(DType::int8, {4, 3}))),
            "x: dtype int8, was float32");
  EXPECT_EQ(miss_between(list({0, a}), list({0, noise({4, 3}, 2)})), "x/1: other elements");
  EXPECT_EQ(miss_between(leaf(a), leaf(a.clone()), LeafMode::identity), "x: another tensor");
  EXPECT_EQ(miss_between(list({1, "a"}), list({1.0, "b"})),
            R"(x/0: 1.0, was 1; x/1: "b", was "a")");
  EXPECT_EQ(miss_between(list({1}), tuple({1})), "x: a tuple, was a list");
  EXPECT_EQ(miss_between(list({1}), list({1, 1})), "x: 2 items, was 1");
  EXPECT_EQ(miss_between(dict(), dict({{"k", 1}})), R"(x: key "k", was absent)");
  EXPECT_EQ(miss_between(dict({{1, 0}, {2, 0}}), dict({{2, 0}, {1, 0}})),
            "x: key order has 2 next, was 1");
  EXPECT_EQ(miss_between(composite("C", a, leaf(1)), composite("C", a, leaf(2))),
            "x: static data 2, was 1");
  EXPECT_THAT(miss_between(list({0, 0, 0, 0, 0, 0}), list({1, 1, 1, 1, 1, 1})),
              ::testing::EndsWith("x/3: 1, was 0; and more"));

  const LeafType cpu = {"torch.Tensor", "cpu"};
  const LeafType cuda = {"torch.Tensor", "cuda:0"};
  EXPECT_EQ(miss_between(leaf(Value(a).with_type(cpu)), leaf(Value(a).with_type(cuda))),
            R"(x: attributes "cuda:0", was "cpu")");
}

struct Request {
  std::map<std::string, Tensor> inputs;
  std::vector<int> axes;
  std::optional<std::string> note;
};
NESTBUF_STRUCT(Request, inputs, axes, note);

TEST(Memoize, AHitAllocatesNothing) {
  const Nest<> train = workloads::train();
  const Request request = {
      {{"a key too long for a small string", noise({64, 64}, 1)}}, {0, 1}, std::string(1000, 'x')};
  for (const LeafMode mode : {LeafMode::content, LeafMode::signature, LeafMode::identity}) {
    const auto f = numbering<Nest<>, Request>({.leaves = mode});
    f(train, request);
    EXPECT_EQ(count_allocations([&] { f(train, request); }), 0);
    EXPECT_EQ(f.info().hits, 1);
  }
}

TEST(Memoize, AHitOnLargeOrStridedTensorsAllocatesNothingOnOneThread) {
  const Tensor large = noise({1200, 1000}, 1);
  const Tensor columns(large.data(), DType::float32, {1000, 300}, {4, 4000});
  const auto f = numbering<Tensor, Tensor>({.threads = 1});
  f(large, columns);
  EXPECT_EQ(count_allocations([&] { f(large, columns); }), 0);
}

TEST(Memoize, AHitFromInsideACachedFunctionAllocatesNothing) {
  const auto inner = numbering<int>();
  inner(1);
  const auto outer = memoize([&](int x) { return count_allocations([&] { inner(x); }); });
  EXPECT_EQ(outer(1), 0);
}

}  // namespace
}  // namespace nestbuf::test
