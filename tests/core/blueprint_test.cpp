// A builder that follows a script, given or predicted, must do just what it would without one.

#include <functional>
#include <string>

#include "nestbuf/builder.hpp"
#include "nestbuf/literal.hpp"
#include "nestbuf/print.hpp"
#include "support/errors.hpp"
#include "support/model.hpp"

namespace nestbuf::test {
namespace {

void add_by_calls(Builder<>& builder, View<const Value> part) {  // NOLINT(misc-no-recursion)
  if (part.is_leaf()) {
    builder.add(part.value());
    return;
  }
  builder.begin_like(part);
  for (std::size_t nth = 0; nth < part.size(); ++nth) {
    const std::size_t position = part.inserted(nth);
    if (part.kind() == Kind::dict || part.kind() == Kind::record) builder.key(part.key(position));
    add_by_calls(builder, part.child(position));
  }
  builder.end();
}

Nest<> built_with(const Blueprint& blueprint, const Nest<>& nest) {
  Builder<> builder(blueprint);
  add_by_calls(builder, nest);
  return builder.finish();
}

TEST(Blueprint, NeverChangesWhatIsBuilt) {
  for (std::uint64_t seed = 0; seed < 200 && !HasFailure(); ++seed) {
    Random random(seed);
    const Tree tree = TreeGenerator(random).tree();
    const Nest<> nest = to_nest(tree);
    const Nest<> other = to_nest(TreeGenerator(random).tree());
    SCOPED_TRACE(to_string(nest));
    for (const Nest<>& shape : {nest, other}) {
      const Nest<> built = built_with(Blueprint(shape), nest);
      EXPECT_TRUE(matches(built, tree));
    }

    const Nest<> run = list({other, other, other, nest, nest, nest, nest, other});
    const Nest<> copy = built_with(Blueprint(list({other, other, other, nest, other})), run);
    EXPECT_EQ(to_string(copy), to_string(run));
    for (std::size_t i = 3; i < 7; ++i) EXPECT_TRUE(matches(copy[i], tree));
  }
}

TEST(Blueprint, IsSharedByTheNestsThatFollowIt) {
  const Nest<> example = dict({{"y", 1}, {7, record("P", {{"b", 2}, {"a", 3}})}});
  const Blueprint blueprint(example);
  const Nest<> first = built_with(blueprint, example);
  const Nest<> second = built_with(blueprint, example);
  EXPECT_EQ(&detail::Access::table(first), &detail::Access::table(second));
  EXPECT_EQ(to_string(second), to_string(example));
}

TEST(Blueprint, TellsApartKeysThatDifferInOneByte) {
  for (std::size_t size = 1; size <= 18; ++size) {
    const Blueprint blueprint(dict({{std::string(size, 'a'), 0}}));
    for (std::size_t odd = 0; odd < size; ++odd) {
      const std::string key = std::string(size, 'a').replace(odd, 1, "b");
      EXPECT_TRUE(built_with(blueprint, dict({{key, 0}})).contains({key}));
    }
  }
}

TEST(Blueprint, LeavesErrorsAsTheyAre) {
  const Nest<> item = dict({{"a", 1}, {"b", 2}});
  const Blueprint blueprint(list({item, item, item}));
  for (const bool has_blueprint : {false, true}) {
    const auto fault = [&](const std::function<void(Builder<>&)>& calls) {
      Builder<> builder = has_blueprint ? Builder<>(blueprint) : Builder<>();
      builder.begin_list();
      for (int i = 0; i < 2; ++i) add_by_calls(builder, item);
      return error_of([&] { calls(builder.begin_dict().add("a", 1)); });
    };
    EXPECT_THAT(fault([](auto& b) { b.add("a", 2).end(); }), Says("at 2: duplicate key"));
    EXPECT_THAT(fault([](auto& b) { b.key("b").end(); }), Says("at 2/b: the last key"));
    EXPECT_THAT(fault([](auto& b) { static_cast<void>(b.finish()); }), Says("still open"));
    EXPECT_THAT(fault([](auto& b) { b.add("b", 2).end().end().add(1); }), Says("one root"));
    EXPECT_THAT(fault([](auto& b) {
                  static_cast<void>(b.add("b", 2).end().end().finish());
                  static_cast<void>(b.finish());
                }),
                Says("has finished"));
  }
}

}  // namespace
}  // namespace nestbuf::test
