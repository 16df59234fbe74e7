#pragma once

// Numbers from one dtype to another. Floats round to nearest; nothing wraps or saturates.

#include <cstddef>

#include "nestbuf/dtype.hpp"
#include "nestbuf/tensor.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// The kind of scalar that an element is: boolean, integer, floating or complex.
[[nodiscard]] ValueKind element_kind(DType dtype) noexcept;

/// False between real and complex, for the packed dtypes, and to `float8_e8m0fnu`.
[[nodiscard]] bool can_cast(DType from, DType to) noexcept;

/// Returns `count`, or else the index of the first element that `to` cannot hold: one that is out
/// of range, or is not whole and goes to an integer. Needs `can_cast`, but no alignment.
[[nodiscard]] std::size_t cast_elements(DType from, const std::byte* in, DType to, std::byte* out,
                                        std::size_t count);

/// A deferred tensor that converts as it is read. Reading an element that `to` cannot hold throws
/// `StructureError`.
[[nodiscard]] Tensor cast_tensor(const Tensor& tensor, DType to);
/// What a `cast_tensor` converts. Null for any other tensor.
[[nodiscard]] const Tensor* uncast(const Tensor& tensor) noexcept;

}  // namespace nestbuf::detail
