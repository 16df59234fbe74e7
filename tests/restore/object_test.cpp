#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "nestbuf/own_types.hpp"
#include "restore/helpers.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

struct Sheet {
  std::vector<std::int64_t> dims = {0};
  std::vector<float> cells = {};

  explicit operator Value() const { return "sheet"; }  // Its traits come first.
};

}  // namespace
}  // namespace nestbuf::test

template <>
struct nestbuf::LeafTraits<nestbuf::test::Sheet> {
  static Tensor view(auto& sheet) { return {sheet.cells, sheet.dims}; }
  static std::optional<test::Sheet> make(DType dtype, Dims dims) {
    if (dtype != DType::float32 || dims.size() != 2) return std::nullopt;
    return test::Sheet{{dims[0], dims[1]},
                       std::vector<float>(static_cast<std::size_t>(dims[0] * dims[1]))};
  }
};

namespace nestbuf::test {
namespace {

enum class Phase : std::uint8_t { warmup, decay };

struct Moment {
  Tensor mean;
  int count;
};
NESTBUF_STRUCT(Moment, mean, count);

struct Job {
  std::vector<Sheet> layers = {};
  std::unordered_map<int, Moment> moments = {};
  std::map<std::pair<int, std::string>, std::vector<double>> curves = {};
  std::optional<float> best = {};
  std::array<std::uint64_t, 2> rng = {};
  std::tuple<std::string, bool, Phase> status = {};
};
NESTBUF_STRUCT(Job, layers, moments, curves, best, rng, status);

Job trained_job() {
  return {.layers = {{{1, 2}, {1, 2}}, {{2, 1}, {3, 4}}},
          .moments = {{30, {row({5, 6}), 7}}},
          .curves = {{{1, "loss"}, {0.5, 0.25}}},
          .best = 0.1F,
          .rng = {~std::uint64_t{0}, 1},
          .status = {std::string(300, 'x'), true, Phase::decay}};
}

TEST(Objects, ABlankOneTakesAllThatIsSaved) {
  const TempDir dir;
  save(dir / "job", trained_job(), {.durable = false});
  Job job;
  EXPECT_TRUE(restore(dir / "job", job, {.dry_run = true}).ok);
  EXPECT_EQ(dumps(job), dumps(Job()));
  const RestoreReport report = restore(dir / "job", job);
  EXPECT_EQ(dumps(job), dumps(trained_job()));
  EXPECT_THAT(report.filled, ::testing::UnorderedElementsAre(Path{"layers"}, Path{"moments"},
                                                             Path{"curves"}, Path{"best"}));
}

TEST(Objects, AFullOneKeepsItsMemory) {
  Job job = trained_job();
  const float* const cells = job.layers[1].cells.data();
  job.layers[1].cells[0] = 0;
  job.moments.at(30).count = 0;
  EXPECT_EQ(to_string(restore(open_bytes(dumps(trained_job())), job)), "10 leaves matched");
  EXPECT_EQ(job.layers[1].cells.data(), cells);
  EXPECT_EQ(dumps(job), dumps(trained_job()));
}

TEST(Objects, OneErrorListsAllAndNothingGrows) {
  Job job = {.layers = {{{1, 1}, {0}}}, .curves = {{{2, "loss"}, {}}}};
  const std::vector<std::byte> before = dumps(job);
  EXPECT_THAT(
      error_of<RestoreError>([&] { return restore(open_bytes(dumps(trained_job())), job); }),
      AllOf(Says("missing: curves/(2,"), Says("unexpected: layers/1"),
            Says("unexpected: curves/(1,"),
            Says("mismatched: layers/0: saved float32[1,2], the template has float32[1,1]")));
  EXPECT_EQ(dumps(job), before);
}

template <class T>
std::string refusal(const Nest<>& saved, T object, const RestoreOptions& options = {}) {
  return error_of<RestoreError>([&] { return restore(saved, object, options); }).message();
}

TEST(Objects, ANumberMustFitItsMember) {
  EXPECT_THAT(refusal(leaf(300), std::uint8_t{}), HasSubstr("saved 300, which does not fit uint8"));
  EXPECT_THAT(refusal(leaf(-1), Phase()), HasSubstr("does not fit uint8"));
  EXPECT_THAT(refusal(leaf(0.1), 0.0F), HasSubstr("does not fit float32 exactly (allow a cast"));
  EXPECT_THAT(refusal(leaf(1.0), 0), HasSubstr("allow a cast"));
  EXPECT_THAT(refusal(leaf(1), false), HasSubstr("allow a cast"));
  EXPECT_THAT(refusal(leaf(1.5), 0, {.cast = true}), HasSubstr("does not fit int32"));
  EXPECT_THAT(refusal(leaf("1"), 0), HasSubstr(R"(saved "1", the template has int32)"));
  float rate = 0;
  restore(leaf(2), rate);
  EXPECT_EQ(rate, 2);
  restore(leaf(0.1), rate, {.cast = true});
  EXPECT_EQ(rate, 0.1F);
}

TEST(Objects, WhatCannotHoldTheSavedStateSaysSo) {
  EXPECT_THAT(refusal(dict({{"a", 1}, {2, 1}}), std::map<std::string, int>()),
              HasSubstr("unexpected: 2"));
  EXPECT_THAT(refusal(dict({{300, 1}}), std::map<std::uint8_t, int>()),
              HasSubstr("unexpected: 300"));
  EXPECT_THAT(refusal(leaf(row({1})), Sheet()), HasSubstr("saved float32[1]"));
  EXPECT_THAT(refusal(leaf(row<int>({1})), std::vector<float>()), HasSubstr("saved int32[1]"));
  EXPECT_THAT(refusal(dict({{"a", 1}}), std::vector<std::string>()), HasSubstr("unexpected: a"));
  EXPECT_THAT(refusal(leaf(1), Tensor(row({}))), HasSubstr("cannot take"));
}

TEST(Objects, AConstMemberMustAlreadyAgree) {
  std::pair<const int, int> versioned = {1, 0};
  EXPECT_THAT(refusal(list({2, 5}), versioned), HasSubstr("0: saved 2, which the template cannot"));
  restore(list({1, 5}), versioned);
  EXPECT_EQ(versioned.second, 5);
}

TEST(Objects, NumbersMayHaveBeenSavedOneByOne) {
  std::array<double, 2> betas = {};
  std::vector<int> milestones;
  restore(list({tuple({0.9, 0.999}), list({30, 80})}), std::tie(betas, milestones));
  EXPECT_THAT(betas, ElementsAre(0.9, 0.999));
  EXPECT_THAT(milestones, ElementsAre(30, 80));
  restore(leaf(row<int>({1})), std::span(milestones).last(1));
  EXPECT_THAT(milestones, ElementsAre(30, 1));
}

TEST(Objects, AnOptionalFollowsWhatIsSaved) {
  std::optional<std::vector<std::string>> names;
  restore(list({"a"}), names);
  EXPECT_THAT(names.value(), ElementsAre("a"));
  restore(leaf(nullptr), names);
  EXPECT_FALSE(names);
}

TEST(Objects, ANestInsideOneGainsTextAndItemsButKeepsItsTensors) {
  const Tensor weight = row({0});
  std::pair<int, Nest<>> state = {0, dict({{"w", weight}, {"name", "old"}, {"state", dict()}})};
  const auto make = [] {
    return list({1, dict({{"w", row({2})}, {"name", "new"}, {"state", dict({{3, row({4})}})}})});
  };
  restore(stored(make()), state);
  EXPECT_TRUE(structural_equal(state, make()));
  EXPECT_THAT(elements_of(weight), ElementsAre(2));

  Nest<int> typed = list<int>({0, 0});
  restore(tuple({1, 2}), typed);
  EXPECT_EQ(typed, list({1, 2}));
}

TEST(Objects, AViewTakesNumbersButNoText) {
  Nest<> state = dict({{"part", list({0, "old"})}});
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(list({1, "new"}), state["part"]); }),
              Says(R"(1: saved "new", which the template cannot take in place of "old")"));
  restore(list({1, "old"}), state["part"]);
  EXPECT_EQ(to_string(state), R"({"part": [1, "old"]})");
}

TEST(Objects, AnEmptyPartThatNothingFitsStaysEmpty) {
  using State = std::tuple<std::vector<float>, std::optional<int>, std::vector<std::string>,
                           std::optional<std::vector<std::string>>, std::vector<std::optional<int>>,
                           std::optional<Nest<>>>;
  const Nest<> saved =
      list({row<double>({1, 2}), "text", list({1, 2}), 3, list({4, "text"}), list({5})});
  State state;
  const RestoreReport report = restore(saved, state, {.allow_mismatched = true});
  EXPECT_EQ(to_string(borrow(state)), "(float32[0], null, [], null, [4, null], [5])");
  EXPECT_THAT(report.filled, ElementsAre(Path{4}, Path{5}));
}

TEST(RestoreObject, ASmallFileCannotAskForEndlessCopiesOfATiedTensor) {
  const Tensor tied = Tensor::zeros(DType::float32, {1000});
  Builder<> builder;
  builder.begin_list();
  for (int i = 0; i < 20'000; ++i) builder.add(tied);
  const Reader reader = open_bytes(dumps(builder.end().finish()));
  std::vector<std::vector<float>> rows;
  EXPECT_THAT(error_of<LimitError>([&] { return restore(reader, rows); }), Says("tied tensors"));
  EXPECT_TRUE(rows.empty());
}

TEST(RestoreObject, TraitsCountAlikeInANestAndInAContainer) {
  const std::vector<Sheet> sheets = {{{1}, {2}}};
  EXPECT_EQ(structural_hash(list<Sheet>({sheets[0]})), structural_hash(sheets));
}

TEST(RestoreObject, ABorrowedNestIsRefusedAsItHoldsCopies) {
  std::pair<std::vector<float>, std::string> object = {{0}, std::string(300, 'x')};
  const Reader saved = stored(list({tuple({row({1}), "y"})}));
  auto state = list({borrow(object)});
  EXPECT_THAT(error_of([&] { return restore(saved, state); }), AllOf(IsAt("0/0"), Says("borrow")));
  EXPECT_EQ(object.first[0], 0);
  EXPECT_EQ(load_like(saved, state).state, saved.load());
}

TEST(RestoreObject, CopiesOfANestSeeItsNewText) {
  const auto whole = dict({{"part", dict({{"step", 1}, {"name", "a"}})}});
  auto part = whole.subtree({"part"});
  restore(stored(dict({{"step", 9}, {"name", "bb"}})), part);
  EXPECT_EQ(to_string(whole), R"({"part": {"step": 9, "name": "bb"}})");
}

}  // namespace
}  // namespace nestbuf::test
