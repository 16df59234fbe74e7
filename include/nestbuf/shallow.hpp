#pragma once

// Operations that stop at the leaves of a shallow structure: each of those stands for a whole
// subtree of the input. All are as thread-safe as their arguments.

#include <cstddef>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/layout.hpp"
#include "nestbuf/flatten.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/view.hpp"

namespace nestbuf {
namespace detail {

/// `View<T>` or `View<const T>`, as the nest allows.
template <NestLike N>
using ViewOf = View<std::remove_reference_t<decltype(std::declval<N&>().value())>>;

template <NestLike N>
ViewOf<N> view_at(N& nest, const Place& place) noexcept {
  return Access::make<ViewOf<N>>(place.structure, nest.leaves().data() + place.first_leaf);
}

using Traversal = std::variant<bool, Nest<bool>>;
[[nodiscard]] NESTBUF_API Nest<bool> traverse_shallow(
    const Structure& structure, const std::function<Traversal(const Place&)>& decide);

}  // namespace detail

/// Throws `StructureError`, with the path of the first difference, unless `input` is `shallow`
/// with any subtrees in place of its leaves.
///
/// Types match as in `assert_same_structure`, except that a plain tuple accepts any tuple or
/// record. A dict needs a dict of the same keys even without `check_types`.
NESTBUF_API void assert_shallow_structure(const Structure& shallow, const Structure& input,
                                          MatchOptions options = {});

/// A view of the subtree of `input` at the path of each leaf of `shallow`, in its flatten order.
/// Throws as `assert_shallow_structure` does, and if `input` lacks one of those paths.
template <detail::Borrowable N>
[[nodiscard]] auto flatten_up_to(const Structure& shallow, N&& input, MatchOptions options = {}) {
  std::vector<detail::ViewOf<N>> views;
  const std::vector<detail::Place> places = detail::places_up_to(shallow, input, options);
  views.reserve(places.size());
  for (const detail::Place& place : places) views.push_back(detail::view_at(input, place));
  return views;
}

/// Calls `f` on the views that `flatten_up_to` gives for each input, after checking them all.
/// Returns the results as a nest in the shape of `shallow`, or nothing if `f` returns nothing.
/// Results that are nests stay leaves: `splice` opens them. What `f` throws passes through.
template <class F, NestLike... Inputs>
auto map_structure_up_to(MatchOptions options, const Structure& shallow, F&& f,
                         Inputs&&... inputs) {
  static_assert(sizeof...(Inputs) > 0, "map_structure_up_to needs at least one input");
  static_assert(std::is_invocable_v<F&, detail::ViewOf<Inputs>...>,
                "map_structure_up_to's function must take one View of each input");
  using Result = std::invoke_result_t<F&, detail::ViewOf<Inputs>...>;
  static_assert(
      !detail::Borrowable<std::remove_cvref_t<Result>> || (detail::Borrowable<Inputs> && ...),
      "the views returned would outlive a temporary input: name it, or return Nest(view)");
  const auto run = [&](const auto&... views) {
    return detail::collect(
        shallow, [&](std::size_t i) -> decltype(auto) { return std::invoke(f, views[i]...); });
  };
  // Braces check the inputs from left to right.
  return std::apply(run, std::tuple<std::vector<detail::ViewOf<Inputs>>...>{
                             flatten_up_to(shallow, inputs, options)...});
}

template <class F, NestLike... Inputs>
auto map_structure_up_to(const Structure& shallow, F&& f, Inputs&&... inputs) {
  return map_structure_up_to(MatchOptions{}, shallow, f, std::forward<Inputs>(inputs)...);
}

/// A shallow structure for `nest`, made by asking `f` about a view of each subtree, parents first.
///
/// `false` makes the subtree a `false` leaf; `true` descends, or at a leaf gives a `true` leaf.
/// `f` may instead return a `Nest<bool>`: one such leaf, or a container like the subtree's with a
/// leaf for each child. Any other nest throws `StructureError`. What `f` throws passes through.
template <class F, NestLike N>
[[nodiscard]] Nest<bool> get_traverse_shallow_structure(F&& f, const N& nest) {
  static_assert(std::is_invocable_r_v<detail::Traversal, F&, View<const typename N::Leaf>>,
                "the function must take a View and return a bool or a Nest<bool>");
  return detail::traverse_shallow(nest, [&](const detail::Place& place) -> detail::Traversal {
    return std::invoke(f, View<const typename N::Leaf>(detail::view_at(nest, place)));
  });
}

}  // namespace nestbuf
