#pragma once

// What stacking and raveling share: leaves as tensors, and new tensors and views as leaves.

#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/describe.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/tensor.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// A tensor as it is, or a number as one of rank 0 that borrows from `leaf`. None for null.
/// Throws `UsageError` for any other leaf.
[[nodiscard]] std::optional<Tensor> leaf_tensor(const Value& leaf);
void leaf_tensor(const Value&&) = delete;

/// A new tensor whose elements are yet to be written.
[[nodiscard]] Tensor uninitialized_tensor(DType dtype, Dims dims);

/// A view of `base`, which is not deferred, from `offset` bytes after its first element.
[[nodiscard]] Tensor tensor_view(const Tensor& base, std::int64_t offset, Dims dims, Dims strides);

/// A nest like `model` with `make(i)` as leaf `i`, or null where that is none. A tensor of the
/// model passes on its `LeafType`, less the note. An `Error` from `make` gets the leaf's path.
template <class F>
Nest<Value> generate_tensors(View<const Value> model, F make) {
  std::optional<Tensor> tensor;  // These two outlive the value that borrows them.
  LeafType type;
  return generate_nest<Value>(model, [&](std::size_t i) {
    const Value& leaf = model.leaves()[i];
    tensor = with_path([&] { return make(i); }, [&] { return model.leaf_path(i); });
    if (!tensor) return leaf;
    type = leaf.is_tensor() ? leaf.type() : LeafType{};
    type.note = {};
    return Value(*tensor).with_type(type);
  });
}

}  // namespace nestbuf::detail
