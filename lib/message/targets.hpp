#pragma once

// Tensors of the caller's that messages are decoded into.

#include <cstddef>
#include <span>

#include "message/layout.hpp"

namespace nestbuf::detail::wire {

/// Throws `UsageError` if two of them share a byte. There is one, or null, per field.
void expect_apart(std::span<const Tensor* const> tensors, const Layout& layout, Arena& scratch);

/// Throws `UsageError` unless each element of `tensor` can be written by itself.
void expect_writable(const Tensor& tensor, const Layout& layout, std::size_t leaf);

/// `value`, which is to take the elements of a leaf or of a stack of it. Throws unless it is a
/// writable tensor of the field's dtype and these dims.
[[nodiscard]] const Tensor& target_of(const Layout& layout, std::size_t leaf,
                                      std::span<const std::int64_t> dims, const Value& value);

/// Copies row-major bytes into a writable tensor of any layout.
void write_elements(const Tensor& tensor, const std::byte* bytes, Arena& scratch);

}  // namespace nestbuf::detail::wire
