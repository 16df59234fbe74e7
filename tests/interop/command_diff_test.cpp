#include <cmath>
#include <complex>

#include "fixture.hpp"
#include "hash/near_miss.hpp"
#include "interop/comparison.hpp"

namespace nestbuf::test {
namespace {

class Diff : public InteropTest {
 protected:
  static Outcome diff(const Nest<Value>& a, const Nest<Value>& b,
                      std::vector<const char*> flags = {}) {
    saved("a.nestbuf", a);
    saved("b.nestbuf", b);
    flags.insert(flags.begin(), {"diff", "a.nestbuf", "b.nestbuf"});
    return run(flags);
  }

  // What is said of the one difference, which is at the root.
  static std::string change(const Nest<Value>& a, const Nest<Value>& b,
                            const std::vector<const char*>& flags = {}) {
    const Outcome outcome = diff(a, b, flags);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out, AllOf(testing::StartsWith("~ (root)  "), HasSubstr("\n1 changed")));
    return outcome.out.substr(0, outcome.out.find('\n')).erase(0, 10);
  }
};

TEST_F(Diff, ReportsStaticDataThatDiffers) {
  const auto quantized = [](Value scale) {
    Builder<> builder;
    builder.begin_record("Q").static_data(dict({{"scale", scale}})).key("codes").add(1);
    return builder.end().finish();
  };
  EXPECT_THAT(change(quantized(0.5), quantized(1.0)), HasSubstr("other static data"));
  EXPECT_THAT(change(composite("C", list({1}), leaf(0.5)), composite("C", list({1}), leaf(1.0))),
              HasSubstr("other static data"));
  EXPECT_EQ(diff(quantized(0.5), dict({{"codes", 1}})).status, 0);
}

TEST_F(Diff, ListsChangedRemovedAndAddedPaths) {
  const Outcome outcome = diff(
      dict({{"w", floats({1, 100, 4})}, {"same", floats({1})}, {"old\x1B", 1}, {"step", 10}}),
      dict(
          {{"new", list({1, 2})}, {"step", 15}, {"same", floats({1})}, {"w", floats({2, 90, 4})}}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(outcome.out, R"(~ w  float32[3]: 2 of 3 changed, max abs 10, rel 1
- "old\u001b"  1
~ step  10 -> 15: abs 5, rel 0.5
+ new  list of 2, 2 leaves
2 changed, 1 added, 1 removed
)");
}

TEST_F(Diff, PrintsJsonWithWholePaths) {
  const Outcome outcome =
      diff(dict({{"p", list({floats({0, 1})})}, {"q", 1}}),
           dict({{"p", list({floats({2, NAN}), "x"})}}), {"--json", "--subtree", "p"});
  const auto tensor =
      dict({{"kind", "tensor"}, {"dtype", "float32"}, {"dims", list({2})}, {"bytes", 8}});
  EXPECT_PRED2(identical, imported("out.json", outcome.out).state,
               list({dict({{"path", "p/0"},
                           {"status", "changed"},
                           {"a", tensor},
                           {"b", tensor},
                           {"changed", 2},
                           {"nan", 1},
                           {"max_abs", 2.0},
                           {"max_rel", "Infinity"}}),
                     dict({{"path", "p/1"},
                           {"status", "added"},
                           {"b", dict({{"kind", "string"}, {"value", "x"}})}})}));
  EXPECT_THAT(diff(list(), list(), {"--json"}), Prints("[]\n"));
}

TEST_F(Diff, MeasuresAcrossDTypesAndAtTheExtremes) {
  const auto tensor = []<class T>(T element) { return leaf(Tensor(std::vector{element}, {})); };
  EXPECT_EQ(change(tensor(2.0F), leaf(Tensor("\xC0\x3F", DType::bfloat16, {}))),
            "float32[] -> bfloat16[]: 1 of 1 changed, max abs 0.5, rel 0.25");
  EXPECT_EQ(change(tensor(2.0F), tensor(2)), "float32[] -> int32[]: equal as numbers");
  EXPECT_EQ(change(tensor(0.0), tensor(-0.0)), "float64[]: equal as numbers");
  EXPECT_THAT(change(tensor(1LL << 62), tensor((1LL << 62) + 1)), HasSubstr("max abs 1, "));
  EXPECT_THAT(change(tensor(1e308), tensor(-1e308)), HasSubstr("max abs inf, rel 2"));
  EXPECT_THAT(change(tensor(INFINITY), tensor(1.0F)), HasSubstr("max abs inf, rel inf"));
  EXPECT_THAT(change(tensor(std::complex(0.0, 1.0)), tensor(std::complex(3.0F, 5.0F))),
              HasSubstr("max abs 5, rel 5"));
  EXPECT_EQ(change(leaf(floats({NAN, 1})), leaf(floats({NAN, NAN}))),
            "float32[2]: 1 of 2 changed, 1 to or from NaN");
  EXPECT_THAT(change(leaf(~0ULL), leaf(~0ULL - 2)), HasSubstr("abs 2, "));
}

TEST_F(Diff, NamesChangesThatHaveNoSize) {
  EXPECT_EQ(change(leaf(floats({1})), leaf(floats({1, 2}))), "float32[1] -> float32[2]");
  EXPECT_EQ(change(leaf(nullptr), list({1})), "null -> list of 1");
  EXPECT_THAT(change(leaf(std::string(300, 'x')), leaf(std::string(301, 'x'))),
              HasSubstr("differs further on"));
  EXPECT_THAT(change(record("P", {{"y", 1}, {"x", 2}}), dict({{"y", 1}, {"x", 2}})),
              HasSubstr("keys in another order"));
}

TEST_F(Diff, TypesCountOnRequest) {
  EXPECT_THAT(diff(list({1, dict()}), tuple({1})), Prints(""));
  EXPECT_EQ(change(list({1}), tuple({1}), {"--check-types"}),
            "list of 1 -> tuple of 1: another type");
  EXPECT_THAT(diff(list({dict()}), list(), {"--check-types"}).out, HasSubstr("- 0  dict of 0"));
}

TEST_F(Diff, ComparesAcrossFormats) {
  const Nest<Value> state = dict({{"w", floats({1, NAN})}});
  saved("a.nestbuf", state, {{"k", "v"}});
  exported("same.safetensors", {state});
  exported("other.safetensors", {dict({{"w", floats({3, NAN})}})});
  EXPECT_THAT(run({"diff", "a.nestbuf", "same.safetensors"}), Prints(""));
  EXPECT_THAT(run({"diff", "a.nestbuf", "other.safetensors"}).out, HasSubstr("max abs 2, rel 2"));
  EXPECT_THAT(run({"diff", "a.nestbuf", "none.json"}), Fails(2, "none.json"));
}

TEST_F(Diff, ReportsDamageUnlessChecksumsAreTrusted) {
  const auto bytes = [](const char* text) { return Tensor(text, DType::uint8, {8}); };
  diff(list({bytes("the same"), bytes("before..")}), list({bytes("the same"), bytes("after...")}));
  damage("b.nestbuf", "the same");
  EXPECT_THAT(run({"diff", "a.nestbuf", "b.nestbuf"}), Fails(1, "b.nestbuf: at 0: "));
  EXPECT_THAT(run({"diff", "b.nestbuf", "b.nestbuf"}, true), Fails(1, "b.nestbuf: at 0: "));
  EXPECT_THAT(run({"diff", "a.nestbuf", "b.nestbuf", "--trust-checksums"}).out,
              testing::StartsWith("~ 1  "));
  damage("b.nestbuf", "after...");
  EXPECT_THAT(run({"diff", "a.nestbuf", "b.nestbuf", "--trust-checksums"}),
              Fails(1, "b.nestbuf: at 1: "));
}

TEST_F(Diff, WhatSmallFilesInflateToMeetsTheBudgetFirst) {
  const std::string key(60'000, 'k');
  EXPECT_THAT(diff(dict({{key, aliases(1, 20'000)}}), dict({{key, aliases(2, 20'000)}})),
              Fails(2, "--max-output"));
}

TEST_F(Diff, EachPairOfSharedTensorsIsComparedOnce) {
  const Tensor x = floats({1});
  const Tensor y = floats({2});
  const Tensor z = floats({3});
  const auto count = [](const Nest<Value>& a, const Nest<Value>& b) {
    std::size_t found = 0;
    detail::Comparison comparison(a, b, false, {sizeof(float), 0});
    comparison.for_each_difference([&](const detail::Difference&) { ++found; });
    return found;
  };
  EXPECT_EQ(count(aliases(x, 100), aliases(y, 100)), 100);
  EXPECT_THAT(error_of([&] { return count(list({x, x}), list({y, z})); }),
              HasCode(ErrorCode::limit_exceeded));
}

TEST_F(Diff, FindsADifferenceExactlyIfTheNestsAreUnequal) {
  int equal = 0;
  for (std::uint64_t seed = 0; seed < 1500; ++seed) {
    Random random(seed);
    Tree tree = TreeGenerator(random).tree(3);
    const Nest<Value> a = to_nest(tree);
    NearMiss(random).change(tree);
    const Nest<Value> b = to_nest(tree);
    for (const bool check_types : {false, true}) {
      bool same = true;
      detail::Comparison(a, b, check_types, {}).for_each_difference([&](const auto& found) {
        // Static data is reported even where `structural_equal` leaves it out.
        same = same && !check_types && found.remark == "other static data";
      });
      ASSERT_EQ(same, structural_equal(a, b, {check_types})) << a << '\n' << b;
      equal += same ? 1 : 0;
    }
  }
  EXPECT_THAT(equal, AllOf(testing::Gt(300), testing::Lt(2700)));
}

}  // namespace
}  // namespace nestbuf::test
