// Input past a limit is refused in bounded memory, and ordinary large data is not.

#include <gmock/gmock.h>
#include <pthread.h>

#include <functional>
#include <set>
#include <sstream>

#include "command.hpp"
#include "faults/failing_allocator.hpp"
#include "faults/oversized.hpp"
#include "nestbuf/nestbuf.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

template <class F>
Caught refusal_of(F work) {
  const FailingAllocator cap({.bytes = std::uint64_t{1} << 30});
  return error_of<LimitError>(work);
}

void expect_round_trip(const Nest<Value>& state) {
  EXPECT_TRUE(structural_equal(loads(dumps(state)), state, {.check_types = true}));
}

TEST(PastALimit, AFileIsRefusedWithTheLimitAndItsRemedy) {
  for (const Oversized& input : oversized_files()) {
    const TempDir dir;
    input.write(dir / input.name);
    const std::string file = dir / input.name;
    const auto says_all = testing::AllOf(Says(input.name), Says(input.limit), Says(input.remedy));
    EXPECT_THAT(refusal_of([&] { return load(file); }), says_all);
    EXPECT_THAT(refusal_of([&] { return open(file); }), says_all);
    EXPECT_THAT(refusal_of([&] { return load_like(file, list()); }), says_all);
    EXPECT_THAT(refusal_of([&] { return import_file(file); }), says_all);

    const std::string out = dir / "out.json";
    const char* const in = file.c_str();
    const std::vector<std::vector<const char*>> verbs = {
        {"ls", in},     {"get", in, "0"}, {"hash", in},
        {"verify", in}, {"diff", in, in}, {"convert", in, out.c_str()}};
    for (std::vector<const char*> arguments : verbs) {
      arguments.insert(arguments.begin(), "nestbuf");
      std::ostringstream text;
      const FailingAllocator cap({.bytes = std::uint64_t{1} << 30});
      EXPECT_NE(command::run(static_cast<int>(arguments.size()), arguments.data(), {text, text}),
                0);
      EXPECT_THAT(text.str(), testing::HasSubstr(input.remedy)) << arguments[1];
    }
    EXPECT_THAT(dir.names(), testing::ElementsAre(input.name));
  }
}

struct SharingLevel {
  std::vector<std::reference_wrapper<SharingLevel>> below;
};
NESTBUF_STRUCT(SharingLevel, below);

TEST(PastALimit, OwnTypesThatShareTheirPartsAreRefusedBeforeTheyAreExpanded) {
  std::vector<SharingLevel> levels(60);
  for (std::size_t i = 1; i < levels.size(); ++i) levels[i].below = {levels[i - 1], levels[i - 1]};
  const auto says_limit = Says("limit of 16000000");
  EXPECT_THAT(refusal_of([&] { return dumps(levels.back()); }), says_limit);
  EXPECT_THAT(refusal_of([&] { return structural_hash(levels.back()); }), says_limit);
  EXPECT_EQ(borrow(levels[15]).leaf_count(), 0U);
}

TEST(PastALimit, RaisingItLetsTheFileIn) {
  const TempDir dir;
  oversized::write_tower(dir / "deep", 1001, 1, true);
  EXPECT_EQ(load(dir / "deep", {.limits = {.max_depth = 1001}}).leaf_path(0).size(), 1001U);
  oversized::write_tower(dir / "wide", 2, 2000, false);
  EXPECT_THAT(refusal_of([&] { return load(dir / "wide"); }), Says("max_nodes"));
  EXPECT_EQ(load(dir / "wide", {.limits = {.max_nodes = 5'000'000}}).size(), 2000U);
  oversized::write_tower(dir / "leaves", 1, 10, true);
  EXPECT_THAT(refusal_of([&] { return load(dir / "leaves", {.limits = {.max_leaves = 9}}); }),
              Says("max_leaves is 9"));
  EXPECT_EQ(load(dir / "leaves", {.limits = {.max_leaves = 10}}).leaf_count(), 10U);
}

TEST(PastALimit, ASaveIsRefusedBeforeAnythingIsWritten) {
  const TempDir dir;
  const auto refusal = [&](const Nest<Value>& state, const Limits& limits = {}) {
    return refusal_of([&] { save(dir / "state", state, {.limits = limits}); });
  };
  EXPECT_THAT(refusal(nested(1001, leaf(1))), Says("max_depth is 1000; raise it in Limits"));
  EXPECT_THAT(refusal(list({1, 2, 3}), {.max_leaves = 2}), Says("max_leaves is 2; raise it"));
  Nest<Value> doubled = list();
  for (int level = 0; level < 100; ++level) doubled = list({doubled, doubled});
  EXPECT_THAT(refusal(doubled), Says("the format's limit of 2 GiB"));
  const char byte = 0;
  EXPECT_THAT(refusal(leaf(Tensor(&byte, DType::uint8, {std::int64_t{1} << 60}, {0}))),
              Says("the format's limit of 128 TiB"));
  EXPECT_THAT(dir.names(), testing::IsEmpty());
}

TEST(PastALimit, AKeyOrTensorCannotBeMade) {
  EXPECT_THAT(refusal_of([] { return dict({{std::string(kMaxKeyBytes + 1, 'k'), 1}}); }),
              Says("the format's limit"));
  EXPECT_THAT(
      refusal_of([] { return Tensor::zeros(DType::uint8, std::vector<std::int64_t>(65, 1)); }),
      Says("the format's limit of 64"));
  EXPECT_THAT(refusal_of([] { return composite(std::string(kMaxNameBytes + 1, 'N'), 0, leaf(1)); }),
              Says("the format's limit of 1024"));
  const auto deepen = [] {
    Key key;
    for (std::size_t depth = 0; depth <= kMaxKeyDepth; ++depth) key = Key::tuple({key});
  };
  EXPECT_THAT(refusal_of(deepen), Says("the format's limit of 32"));
}

TEST(LargeData, WhatIsExactlyAtALimitLoads) {
  Key deep = 0;
  for (std::size_t depth = 0; depth < kMaxKeyDepth; ++depth) deep = Key::tuple({deep});
  const Tensor tensor = Tensor::zeros(DType::uint8, std::vector<std::int64_t>(kMaxRank, 1));
  expect_round_trip(dict({{std::string(kMaxKeyBytes, 'k'), tensor}, {deep, 1}}));
}

TEST(LargeData, AReplayBufferOfAMillionStepsLoads) {
  const auto step = dict({{"action", 0}, {"done", false}, {"reward", 0.0}});
  Builder<> b;
  b.begin_list();
  for (int i = 0; i < 1000; ++i) b.add(step);
  const auto episode = b.end().finish();
  Builder<> episodes;
  episodes.begin_list();
  for (int i = 0; i < 1000; ++i) episodes.add(episode);
  auto buffer = episodes.end().finish();
  buffer[999][999]["action"].value() = 3;
  ASSERT_EQ(buffer.leaf_count(), 3'000'000U);
  expect_round_trip(buffer);
}

TEST(LargeData, AGridOfEmptyListsLoads) {
  const auto square = [](const Nest<Value>& item) {
    Builder<> b;
    b.begin_list();
    for (int i = 0; i < 1024; ++i) b.add(item);
    return b.end().finish();
  };
  const auto grid = square(square(list()));
  expect_round_trip(grid);
  EXPECT_NO_THROW(assert_same_structure(load_descriptor(dump_descriptor(grid)), grid));
}

TEST(LargeData, RaggedTokenListsLoad) {
  Random random(1);
  Builder<> b;
  b.begin_list();
  for (int sentence = 0; sentence < 4000; ++sentence) {
    b.begin_list();
    for (std::size_t left = random.below(600); left > 0; --left) b.add(left);
    b.end();
  }
  const auto sentences = b.end().finish();
  ASSERT_GT(sentences.leaf_count(), Limits{}.max_nodes);
  expect_round_trip(sentences);
}

TEST(LargeData, ManyKeysWithLongCommonStartsAreSorted) {
  Random random(2);
  std::set<std::string> seen;
  Builder<> b;
  Builder<> repeating;
  b.begin_dict();
  repeating.begin_dict();
  while (seen.size() < 5000) {
    std::string key(random.below(24), 'a');
    for (std::size_t left = random.below(8); left > 0; --left) {
      key += random.pick(std::array<std::string_view, 3>{"a", {"\0", 1}, "\xc3\xa9"});
    }
    if (!seen.insert(key).second) continue;
    b.add(key, key);
    repeating.add(key, 0);
  }
  const auto sorted = b.end().finish();
  EXPECT_TRUE(std::ranges::equal(sorted.leaves(), seen, {}, &Value::as_string));
  EXPECT_THAT(error_of([&] { repeating.add(*seen.rbegin(), 0).end(); }), Says("duplicate key"));
}

void use_deepest_nest() {
  const Tensor tensor = Tensor::zeros(DType::float32, {2});
  const auto deep = nested(999, dict({{"w", tensor}}));
  const Path path = deep.leaf_path(0);
  ASSERT_EQ(path.size(), 1000U);
  const auto same = [](const Value& value) { return value; };

  EXPECT_EQ(parse_path(format_path(path)), path);
  EXPECT_EQ(leaf_paths(deep).at(0), path);
  EXPECT_THAT(to_string(deep), testing::HasSubstr("float32[2]"));
  EXPECT_TRUE(map_structure(same, deep) == deep);
  EXPECT_TRUE(map_structure_with_paths([](const auto&, Value value) { return value; }, deep) ==
              deep);
  EXPECT_EQ(flatten_up_to(deep, deep).size(), 1U);
  EXPECT_EQ(get_traverse_shallow_structure([](auto) { return true; }, deep).leaf_count(), 1U);
  EXPECT_THAT(error_of([&] { assert_same_structure(deep, nested(999, list({1}))); }),
              Says("0/0/0"));

  EXPECT_TRUE(list_to_tuple(deep) == deep);
  EXPECT_TRUE(select_paths(deep, {path}) == deep);
  EXPECT_TRUE(replace_subtree(deep, path, tensor) == deep);
  EXPECT_TRUE(from_paths({{path, tensor}}) == deep);
  EXPECT_TRUE(broadcast_prefix(leaf(tensor), deep) == deep);
  EXPECT_EQ(transpose(deep).leaf_path(0).size(), 1000U);
  EXPECT_TRUE(unstack(stack(std::vector{deep, deep})).at(1) == deep);
  EXPECT_TRUE(unravel(deep, ravel(deep)) == deep);

  const TempDir dir;
  save(dir / "deep", deep);
  const Reader reader = open(dir / "deep");
  reader.verify();
  EXPECT_EQ(reader.at(path).structure().leaf_count(), 1U);
  for (const auto& loaded : {reader.load(), reader.mapped(), reader.deferred()}) {
    EXPECT_TRUE(structural_equal(loaded, deep, {.check_types = true}));
    EXPECT_EQ(structural_hash(loaded, {.check_types = true}),
              structural_hash(deep, {.check_types = true}));
  }
  EXPECT_NO_THROW(assert_same_structure(load_descriptor(dump_descriptor(deep)), deep));

  EXPECT_TRUE(load_like(dir / "deep", deep).state == deep);
  auto target = loads(dumps(deep));
  restore(reader, target);
  EXPECT_TRUE(target == deep);
  EXPECT_TRUE(is_callable_with(to_signature(deep), deep));
  export_file(dir / "deep.json", {nested(1000, leaf(1))});
  EXPECT_TRUE(import_file(dir / "deep.json").state == nested(1000, leaf(1)));

  Nest<Value> statics = leaf(1);
  for (int depth = 0; depth < 1000; ++depth) statics = composite("Box", nullptr, statics);
  expect_round_trip(statics);
  EXPECT_THAT(to_string(statics), testing::HasSubstr("Box"));
}

TEST(LargeData, ADepthOfAThousandFitsASmallStack) {
  pthread_attr_t attributes;
  ASSERT_EQ(::pthread_attr_init(&attributes), 0);
  ASSERT_EQ(::pthread_attr_setstacksize(&attributes, std::size_t{512} << 10), 0);
  const auto run = [](void*) -> void* {
    EXPECT_NO_THROW(use_deepest_nest());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(::pthread_create(&thread, &attributes, run, nullptr), 0);
  ::pthread_join(thread, nullptr);
  ::pthread_attr_destroy(&attributes);
}

}  // namespace
}  // namespace nestbuf::test
