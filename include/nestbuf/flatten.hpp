#pragma once

// The basic operations of tf.nest. None keeps state, so all are as thread-safe as their arguments.

#include <cstddef>
#include <functional>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/view.hpp"

namespace nestbuf {

/// How strictly structures are matched.
struct MatchOptions {
  /// If false, only the number of children counts at each place: not kinds, names or keys.
  bool check_types = true;
};

namespace detail {
/// A view, or a nest that is not a temporary: what borrows from it outlives the call.
template <class N>
concept Borrowable = NestLike<N> && requires(N&& nest) { std::forward<N>(nest).leaves(); };
}  // namespace detail

/// Whether this is a list, tuple, dict or record. As in tf.nest, a composite is not.
[[nodiscard]] inline bool is_nested(const Structure& structure) noexcept {
  return !structure.is_leaf() && structure.kind() != Kind::composite;
}

/// Throws `StructureError`, with the path of the first difference, unless both nest alike.
///
/// With `check_types`, all dicts match each other, as do all lists; tuples must have the same type
/// name, and records the same name and fields. Composites always need the same name and static
/// data. Leaves never count. This is tf.nest's relation, not that of `structural_equal`.
NESTBUF_API void assert_same_structure(const Structure& a, const Structure& b,
                                       MatchOptions options = {});

/// The path of each leaf, in flatten order.
[[nodiscard]] NESTBUF_API std::vector<Path> leaf_paths(const Structure& structure);

/// The span of leaves that the nest or view already holds. O(1), and allocates nothing.
template <detail::Borrowable N>
[[nodiscard]] auto flatten(N&& nest) noexcept {
  return nest.leaves();
}

namespace detail {

[[noreturn]] NESTBUF_API void throw_wrong_leaf_count(std::size_t wanted, std::size_t given);

/// Runs `call(i)` for each leaf of `structure` in turn. Returns the results, if any, as a nest.
template <class F>
auto collect(const Structure& structure, F call) {
  using Result = decltype(call(0));
  if constexpr (std::is_void_v<Result>) {
    for (std::size_t i = 0, count = structure.leaf_count(); i < count; ++i) call(i);
  } else {
    return generate_nest<LeafFor<Result>>(structure, call);
  }
}

}  // namespace detail

/// A view of `leaves` in the shape of `structure`. It borrows both, so neither may be a temporary
/// that owns its contents. O(1), and allocates nothing. Throws `StructureError` on a wrong count.
template <std::ranges::contiguous_range R>
  requires std::ranges::borrowed_range<R>
[[nodiscard]] auto pack_sequence_as(Structure structure, R&& leaves) {
  if (std::ranges::size(leaves) != structure.leaf_count()) {
    detail::throw_wrong_leaf_count(structure.leaf_count(), std::ranges::size(leaves));
  }
  using T = std::remove_reference_t<std::ranges::range_reference_t<R>>;
  return detail::Access::make<View<T>>(structure, std::ranges::data(leaves));
}

/// Calls `f` on corresponding leaves, in flatten order, after `assert_same_structure`.
/// Returns the results as a nest that shares the first one's descriptor, or nothing if `f` returns
/// nothing. `f` may change the leaves of a non-const nest. What it throws passes through.
template <class F, NestLike First, NestLike... Rest>
auto map_structure(MatchOptions options, F&& f, First&& first, Rest&&... rest) {
  static_assert(std::is_invocable_v<F&, decltype(first.value()), decltype(rest.value())...>,
                "map_structure's function must take one leaf of each nest");
  (assert_same_structure(first, rest, options), ...);
  static_cast<void>(options);
  const auto call = [&f](auto*... leaves) {
    return
        [&f, leaves...](std::size_t i) -> decltype(auto) { return std::invoke(f, leaves[i]...); };
  }(first.leaves().data(), rest.leaves().data()...);
  return detail::collect(first, call);
}

template <class F, NestLike First, NestLike... Rest>
auto map_structure(F&& f, First&& first, Rest&&... rest) {
  return map_structure(MatchOptions{}, f, first, rest...);
}

/// Folds the leaves in flatten order: `total = f(std::move(total), leaf)`.
template <class F, NestLike N, class Total>
[[nodiscard]] Total reduce_structure(F&& f, const N& nest, Total total) {
  static_assert(std::is_invocable_r_v<Total, F&, Total, const typename N::Leaf&>,
                "reduce_structure's function must take the total and a leaf, and return the total");
  for (const auto& leaf : nest.leaves()) total = std::invoke(f, std::move(total), leaf);
  return total;
}

}  // namespace nestbuf
