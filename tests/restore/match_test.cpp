#include <cstdint>
#include <limits>

#include "nestbuf/hash.hpp"
#include "restore/helpers.hpp"
#include "restore/plan.hpp"
#include "support/model.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

TEST(Match, OneErrorListsEveryPathAndNothingChanges) {
  const TempDir dir;
  save(dir / "old", dict({{"w", row<std::int8_t>({1, 2})},
                          {"fits", row({5})},
                          {"extra", list({1, 2})},
                          {"step", "one"},
                          {"flat", 1}}));
  Nest<> state = dict({{"w", row({0, 0, 0})},
                       {"fits", row({0})},
                       {"new", dict({{"a", 1}, {"b", 2}})},
                       {"step", 0},
                       {"flat", list({1})}});
  const Digest before = structural_hash(state);
  try {
    restore(dir / "old", state);
    FAIL();
  } catch (const RestoreError& error) {
    EXPECT_EQ(error.file(), dir / "old");
    EXPECT_EQ(error.reason(),
              "the saved state does not fit the template, and nothing was changed\n"
              "  missing: new\n"
              "  unexpected: extra\n"
              "  mismatched: w: saved int8[2], the template has float32[3]\n"
              "  mismatched: step: saved \"one\", the template has an integer\n"
              "  mismatched: flat: saved 1, the template has a list");
    EXPECT_THAT(error.what(), HasSubstr("\n  missing: new\n"));
    EXPECT_FALSE(error.report().ok);
    EXPECT_THAT(error.report().missing, ElementsAre(Path{"new"}));
  }
  EXPECT_EQ(structural_hash(state), before);
}

TEST(Match, EachKindOfFaultIsAllowedByItself) {
  const Nest<> saved = dict({{"a", 1}, {"b", 2.5}, {"old", 3}});
  const Nest<> like = dict({{"new", 7}, {"b", 8}, {"a", 9}});
  const auto fault = [&](const RestoreOptions& options) {
    return error_of<RestoreError>([&] { return outcome(saved, like, options); }).message();
  };
  const auto only = [](const char* line) { return ::testing::EndsWith(line); };
  EXPECT_THAT(fault({.allow_unexpected = true, .allow_mismatched = true}),
              only("changed\n  missing: new"));
  EXPECT_THAT(fault({.allow_missing = true, .allow_mismatched = true}),
              only("changed\n  unexpected: old"));
  EXPECT_THAT(fault({.allow_missing = true, .allow_unexpected = true}),
              only("changed\n  mismatched: b: saved 2.5, the template has an integer"));
  EXPECT_EQ(outcome(saved, like,
                    {.allow_missing = true, .allow_unexpected = true, .allow_mismatched = true}),
            R"({"new": 7, "b": 8, "a": 1})");
}

TEST(Match, ADryRunReportsAndChangesNothing) {
  Nest<> state = dict({{"w", row({0})}, {"n", 0}});
  const Nest<> saved = dict({{"w", row({1})}, {"n", 1}});
  const RestoreReport report = restore(saved, state, {.dry_run = true});
  EXPECT_TRUE(report.ok);
  EXPECT_EQ(report.restored, 2);
  EXPECT_FALSE(restore(dict({{"n", 1}}), state, {.dry_run = true}).ok);
  EXPECT_EQ(state, dict({{"w", row({0})}, {"n", 0}}));
}

TEST(Match, PathsCountAndTheTemplatesContainersStay) {
  EXPECT_EQ(outcome(dict({{"x", tuple({1, 2})}, {"y", dict({{0, 3}})}}),
                    record("P", {{"y", list({0})}, {"x", list({0, 0})}})),
            "P(y=[3], x=[1, 2])");
  EXPECT_EQ(trial(dict({{0, 1}}), dict({{"0", 1}})),
            "0 leaves matched\n  missing: \"0\"\n  unexpected: 0");
  EXPECT_EQ(trial(list({1, 2, 3}), list({0, 0})), "2 leaves matched\n  unexpected: 2");
}

TEST(Match, WhatIsEmptyOrNullTakesWhatIsSaved) {
  const Nest<> saved = dict({{"state", dict({{0, dict({{"m", row({1, 2})}})}})},
                             {"best", row({3})},
                             {"history", list({4})},
                             {"lr", 0.1}});
  const Nest<> fresh =
      dict({{"state", dict()}, {"lr", 0.0}, {"best", nullptr}, {"history", nullptr}});
  const Restored restored = load_like(stored(saved), fresh);
  EXPECT_EQ(restored.state, saved);
  EXPECT_TRUE(restored.state.at({"state", 0, "m"}).value().as_tensor().is_contiguous());
  EXPECT_EQ(to_string(restored.report),
            "4 leaves matched\n  filled: state\n  filled: best\n  filled: history");
  EXPECT_EQ(trial(list({1}), tuple()), "0 leaves matched\n  unexpected: 0");
  EXPECT_THAT(trial(leaf(nullptr), leaf(row({1}))), HasSubstr("saved null"));
}

TEST(Match, ASpecTakesAnyTensorThatFits) {
  const Nest<> like = list({TensorSpec{DType::float32, {{kUnknownDim}}}});
  EXPECT_EQ(load_like(stored(list({row({1, 2})})), like).state, list({row({1, 2})}));
  EXPECT_THAT(trial(list({Tensor::zeros(DType::float32, {2, 1})}), like),
              HasSubstr("mismatched: 0: saved float32[2,1]"));
}

TEST(Match, ACounterMayBeANumberOnOneSideAndATensorOnTheOther) {
  const Tensor seven(std::vector<std::int32_t>{7}, {});
  EXPECT_EQ(load_like(stored(leaf(seven)), leaf(0)).state, leaf(seven));
  EXPECT_EQ(load_like(stored(leaf(7)), leaf(Tensor::zeros(DType::int32, {}))).state, leaf(seven));
  EXPECT_THAT(trial(leaf(std::int64_t{1} << 40), leaf(seven)), HasSubstr("does not fit int32"));
  EXPECT_EQ(outcome(leaf(std::numeric_limits<std::uint64_t>::max()), leaf(0)),
            "18446744073709551615");
}

TEST(Match, CompositesNeedTheSameNameAndStaticData) {
  const auto sparse = [](const char* name, int value, int size) {
    return list({composite(name, list({value}), leaf(size))});
  };
  EXPECT_TRUE(structural_equal(load_like(sparse("S", 5, 9), sparse("S", 0, 9)).state,
                               sparse("S", 5, 9), {.check_types = true}));
  EXPECT_THAT(trial(sparse("S", 5, 8), sparse("S", 0, 9)), HasSubstr("mismatched: 0: "));
  EXPECT_THAT(trial(sparse("R", 5, 9), sparse("S", 0, 9)), HasSubstr("mismatched: 0: "));
  EXPECT_EQ(outcome(sparse("S", 5, 9), list({list({0})})), "[[5]]");
}

Nest<> quantized(int codes, const Nest<>& constants, Value bias = nullptr) {
  Builder<> builder;
  builder.begin_record("Q").static_data(constants).key("codes").add(codes).key("bias").add(bias);
  return builder.end().finish();
}

TEST(Match, StaticFieldsMustAgree) {
  const Nest<> saved = quantized(7, dict({{"scale", 0.5}, {"old", 1}}), 2);
  const Nest<> like = quantized(0, dict({{"scale", 1.0}, {"new", 1}}));
  EXPECT_EQ(
      trial(saved, like),
      "1 leaf matched\n  missing: new\n  unexpected: old\n"
      "  mismatched: scale: saved the static field as 0.5, the template has 1.0\n"
      "  mismatched: bias: the template has none, and its static data differs from the saved");
  EXPECT_THAT(trial(quantized(7, leaf("a")), quantized(0, leaf("b"))),
              HasSubstr(R"(saved the static data "a", the template has "b")"));
  EXPECT_EQ(trial(dict({{"codes", 7}, {"bias", 2}}), like), "2 leaves matched\n  filled: bias");
}

TEST(Match, StaticFieldsAgreeByValueAndFunctionsWithAnything) {
  const Value function = Value::unknown();
  const Nest<> saved = quantized(
      7, dict({{"dims", list({1, 2.0})}, {"tx", tuple({function, function})}, {"f", function}}));
  const Nest<> like = quantized(0, dict({{"dims", tuple({1.0, 2})}, {"tx", nullptr}}));
  EXPECT_EQ(trial(saved, like), "2 leaves matched");
}

TEST(Match, TheTemplatesTypeNamesHold) {
  const LeafType numpy = {"numpy.ndarray"};
  const LeafType torch = {"torch.Tensor", "cuda:0"};
  const Tensor tensor = row({1});
  const Nest<> saved = leaf(Value(tensor).with_type(numpy));
  const Restored typed = load_like(stored(saved), leaf(Value(tensor).with_type(torch)));
  EXPECT_EQ(typed.state.value().type(), torch);
  const Restored open = load_like(stored(saved), leaf(nullptr));
  EXPECT_EQ(open.state.value().type(), numpy);
}

TEST(Match, ALongReportIsCutButComplete) {
  Builder<> builder;
  builder.begin_list();
  for (int i = 0; i < 1500; ++i) builder.add(i);
  const RestoreReport report =
      load_like(list(), builder.end().finish(), {.allow_missing = true}).report;
  EXPECT_EQ(report.missing.size(), 1500);
  EXPECT_THAT(to_string(report), ::testing::EndsWith("missing: 999\n  missing: and 500 more"));
}

// As a binding does it, whose tensors lie where the library cannot write.
TEST(Match, APlanOverSpecsReadsNothingAndHandsOutSources) {
  const Nest<> like = dict({{"w", TensorSpec{DType::float64, {{2}}}}, {"kept", 3}});
  const RestoreOptions options = {.allow_missing = true, .cast = true};
  const detail::RestorePlan plan = detail::plan_restore(
      detail::select_saved(stored(dict({{"w", row({1, 2})}})), options), like, options);
  EXPECT_TRUE(plan.report.ok);
  EXPECT_EQ(plan.steps[0].action, detail::Step::Action::keep);
  EXPECT_NE(plan.steps[1].value.as_tensor().source(), nullptr);
  EXPECT_THAT(elements_of<double>(plan.steps[1].value.as_tensor()), ElementsAre(1, 2));
}

TEST(Match, AnyStateFitsItselfAndAStrictSuccessLosesNothing) {
  int successes = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    TreeGenerator trees(random);
    const Nest<> saved = to_nest(trees.tree(3));
    ASSERT_TRUE(structural_equal(load_like(saved, saved).state, saved, {.check_types = true}));
    const Nest<> like = to_nest(trees.tree(1));
    if (!load_like(saved, like, {.dry_run = true}).report.ok) continue;
    ++successes;
    const Restored restored = load_like(saved, like);
    ASSERT_EQ(restored.report.restored, saved.leaf_count());
    ASSERT_EQ(restored.state.leaf_count(), saved.leaf_count());
  }
  EXPECT_GT(successes, 20);
}

}  // namespace
}  // namespace nestbuf::test
