#pragma once

// Writes the `order` and `view` entries of notes (docs/format.md), which say how arrays lay in
// memory. nestbuf/_checkpoint/layouts.py acts on them when the arrays are loaded.

#include <cstdint>
#include <span>
#include <string_view>
#include <unordered_map>

#include "nestbuf/arena.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::python::values {

/// Whether elements of `item` bytes, at these strides in bytes, fill one block with no gap.
[[nodiscard]] bool is_dense(Dims dims, Dims strides, std::int64_t item);

/// `value` with a note of its order, if these strides in bytes are dense and not row-major. They
/// are given apart, since a `Tensor` forgets those of dims of size 1, and PyTorch does not.
[[nodiscard]] Value with_order(const Value& value, Dims strides, Arena& arena);

/// Where a dense tensor starts. Device 0 is the host.
struct Address {
  std::int64_t device;
  std::uintptr_t start;
};

/// Of the deferred tensors that have one.
using Addresses = std::unordered_map<const TensorSource*, Address>;

/// Adds a `view` entry to the note of each dense tensor that overlaps another and is not its twin.
void note_views(std::span<Value> leaves, const Addresses& deferred, Arena& arena);

}  // namespace nestbuf::python::values
