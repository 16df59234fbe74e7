#pragma once

// Operations on the elements of a nest's tensors. All are as thread-safe as their arguments.
//
// A bool, integer, float or complex leaf counts as a tensor of rank 0 (bool, int64, float64,
// complex128), and a null leaf stays null. Any other leaf throws `UsageError` with its path, as do
// dtypes or dims that do not fit: nothing is converted. Errors of a `TensorSource` pass through.

#include <concepts>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/flatten.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/tensor.hpp"

namespace nestbuf {
namespace detail {

[[nodiscard]] NESTBUF_API Nest<Value> stack(std::span<const View<const Value>> nests, int axis);
[[nodiscard]] NESTBUF_API Nest<Value> stack(View<const Value> container, int axis);
[[nodiscard]] NESTBUF_API std::vector<Nest<Value>> unstack(View<const Value> batch, int axis,
                                                           const Limits& limits);
[[nodiscard]] NESTBUF_API Tensor ravel(View<const Value> nest);
[[nodiscard]] NESTBUF_API Nest<Value> unravel(View<const Value> model, const Tensor& vector);

}  // namespace detail

/// Batches one or more nests of the same structure: each leaf of the result is a new tensor that
/// joins theirs along a new `axis`, which counts from the end if negative.
/// Throws `StructureError` if the structures differ. Paths in errors start with the nest's index.
template <std::ranges::forward_range R>
  requires(!NestLike<R>)
[[nodiscard]] Nest<Value> stack(const R& nests, int axis = 0) {
  static_assert(detail::Borrowable<std::ranges::range_reference_t<const R>>,
                "stack needs a range of views or of stored nests, such as a vector");
  Arena scratch;
  std::vector<View<const Value>> views;
  views.reserve(static_cast<std::size_t>(std::ranges::distance(nests)));
  for (const auto& nest : nests) views.push_back(detail::value_view(nest, scratch));
  return detail::stack(views, axis);
}

/// The same for the children of a container, in flatten order: `stack(list({a, b}))`.
template <NestLike N>
[[nodiscard]] Nest<Value> stack(const N& container, int axis = 0) {
  Arena scratch;
  return detail::stack(detail::value_view(container, scratch), axis);
}

/// One nest for each index along `axis`, where all tensors must have the same size.
///
/// The new tensors are views: they share the elements and their owner, and are writable if the
/// batch is. A deferred tensor is read first. Throws `LimitError` if the results together would
/// pass `max_leaves`.
template <NestLike N>
[[nodiscard]] std::vector<Nest<Value>> unstack(N&& batch, int axis = 0, const Limits& limits = {}) {
  using T = typename std::remove_cvref_t<N>::Leaf;
  static_assert(detail::Borrowable<N> || std::same_as<T, Value> || std::same_as<T, Tensor>,
                "the results would outlive the elements of a temporary nest: name it");
  Arena scratch;
  return detail::unstack(detail::value_view(batch, scratch), axis, limits);
}

/// A new vector of all the elements, row-major and in flatten order. They must have one dtype;
/// without any tensor it is float32. A tensor that is there twice is copied twice.
template <NestLike N>
[[nodiscard]] Tensor ravel(const N& nest) {
  Arena scratch;
  return detail::ravel(detail::value_view(nest, scratch));
}

/// The inverse of `ravel`: a nest in the shape of `model` whose tensors are views of `vector`, as
/// those of `unstack` are. They have the vector's dtype and the model's dims, so the model may hold
/// specs with known dims. Throws `UsageError` unless the vector has just the elements needed.
template <NestLike N>
[[nodiscard]] Nest<Value> unravel(const N& model, const Tensor& vector) {
  Arena scratch;
  return detail::unravel(detail::value_view(model, scratch), vector);
}

}  // namespace nestbuf
