#include <gtest/gtest.h>

#include "core/bytes.hpp"
#include "hash/structural.hpp"
#include "nestbuf/nestbuf.hpp"
#include "support/errors.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;

// With its notes, this is the state of tests/format/release-0.2/notes.nestbuf.
Nest<Value> noted_state(bool with_notes = true) {
  static constexpr std::array<float, 6> kElements = {0, 1, 2, 3, 4, 5};
  const Tensor matrix(kElements, {2, 3});
  const Tensor transposed(kElements.data(), DType::float32, {3, 2}, {4, 12});
  const auto note = [&](std::string_view text) { return with_notes ? text : ""; };
  const LeafType first = {"numpy.ndarray", "", note("view=0,0,32")};
  const LeafType second = {"numpy.ndarray", "", note("order=1,0;view=0,0,32")};
  const LeafType untyped = {.note = note("value=s:a%3Bb")};
  return list({Value(matrix).with_type(first), 7,
               list({Value(transposed).with_type(second), Value("x").with_type(untyped)})});
}

std::vector<std::string> notes_of(const Nest<Value>& state) {
  std::vector<std::string> notes;
  for (const Value& value : state.leaves()) notes.emplace_back(value.type().note);
  return notes;
}

TEST(Notes, ComeBackByEveryRoute) {
  const auto expected = ElementsAre("view=0,0,32", "", "order=1,0;view=0,0,32", "value=s:a%3Bb");
  const TempDir dir;
  save(dir / "notes.nestbuf", noted_state(), {.durable = false});
  const Reader reader = open(dir / "notes.nestbuf");
  EXPECT_THAT(notes_of(reader.load()), expected);
  EXPECT_THAT(notes_of(reader.mapped()), expected);
  EXPECT_THAT(notes_of(loads(dumps(reader.deferred()))), expected);
  EXPECT_THAT(notes_of(reader.at({2}).load()),
              ElementsAre("order=1,0;view=0,0,32", "value=s:a%3Bb"));
  EXPECT_THAT(notes_of(reader.at({1}).load()), ElementsAre(""));
}

TEST(Notes, ComeBackFromAStep) {
  for (const bool background : {false, true}) {
    const TempDir dir;
    CheckpointManager manager(dir / "run",
                              {.background = background, .incremental = true, .durable = false});
    // The second step takes its tensors from the first, which has no notes.
    manager.save(1, noted_state(false));
    manager.save(2, noted_state());
    EXPECT_EQ(notes_of(manager.restore().value().state), notes_of(noted_state()));
  }
}

TEST(Notes, TheFrozenSampleLoadsAndIsWrittenAlike) {
  const auto file = std::filesystem::path(NESTBUF_GOLDEN_FOLDER) / "release-0.2/notes.nestbuf";
  EXPECT_EQ(load(file), noted_state());
  EXPECT_EQ(notes_of(load(file)), notes_of(noted_state()));
  const auto bytes = dumps(noted_state());
  EXPECT_TRUE(detail::as_text(std::span(bytes)) == read_file(file));
}

TEST(Notes, AreNoPartOfADigestOrOfEquality) {
  const Nest<Value> noted = noted_state();
  const Nest<Value> plain = noted_state(false);
  for (const auto strictness : {detail::Strictness::types, detail::Strictness::key}) {
    Arena scratch;
    EXPECT_TRUE(detail::are_equal(noted, plain, strictness, LeafMode::content));
    EXPECT_EQ(detail::digest_of(noted, strictness, LeafMode::content, 1, scratch),
              detail::digest_of(plain, strictness, LeafMode::content, 1, scratch));
  }
  EXPECT_EQ(noted.leaves()[0].type(), plain.leaves()[0].type());
}

TEST(Notes, OneThatCannotBeStoredIsRefusedWithItsPath) {
  const std::string too_long(1025, 'a');
  for (const LeafType& type : {LeafType{.note = too_long}, LeafType{.note = "\xFF"}}) {
    EXPECT_THAT(error_of([&] { return dumps(dict({{"lr", Value(1).with_type(type)}})); }),
                AllOf(Says("a note is"), Says("lr")));
  }
}

}  // namespace
}  // namespace nestbuf::test
