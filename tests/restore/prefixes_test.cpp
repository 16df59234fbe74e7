#include <gtest/gtest.h>

#include <nestbuf/nestbuf.hpp>

namespace nestbuf {
namespace {

Nest<> dotted_state() { return dict({{"h.0.w", 1}, {"h.0.b", 2}, {"h.1.w", 3}, {"head.w", 4}}); }

TEST(Prefixes, ASubtreeIsAllNamesThatGoOnAfterADot) {
  for (const Path& path : {Path{"h.0"}, Path{"h.0."}, Path{"h", 0}}) {
    Nest<> layer = dict({{"w", 0}, {"b", 0}});
    restore(dotted_state(), layer, {.subtree = path});
    EXPECT_TRUE(structural_equal(layer, dict({{"w", 1}, {"b", 2}})));
  }
  EXPECT_THROW((void)load_like(dotted_state(), dict({}), {.subtree = {"hea"}}), StructureError);
}

TEST(Prefixes, TheLongestPrefixWinsAndTheTemplateSaysWhatATargetIs) {
  Nest<> model = dict({{"m.h.0.w", 0}, {"m.h.0.b", 0}, {"last", dict({{"w", 0}})}, {"w", 0}});
  restore(dotted_state(), model, {.renames = {{{}, {"m"}}, {{"h.1"}, {"last"}}, {{"head"}, {}}}});
  EXPECT_TRUE(structural_equal(
      model, dict({{"m.h.0.w", 1}, {"m.h.0.b", 2}, {"last", dict({{"w", 3}})}, {"w", 4}})));
}

TEST(Prefixes, TwoCanSwapButNotCollide) {
  const Nest<> like = dict({{"h.1.w", 0}, {"h.1.b", 0}, {"h.0.w", 0}, {"head.w", 0}});
  const Rename up = {{"h.0"}, {"h.1"}};
  const Restored swapped = load_like(dotted_state(), like, {.renames = {up, {up.to, up.from}}});
  EXPECT_EQ(swapped.state["h.0.w"].value(), Value(3));
  EXPECT_THROW((void)load_like(dotted_state(), like, {.renames = {up}}), UsageError);
  EXPECT_THROW((void)load_like(dotted_state(), like, {.renames = {up, up}}), UsageError);
}

}  // namespace
}  // namespace nestbuf
