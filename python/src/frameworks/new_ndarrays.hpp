#pragma once

// Small ndarrays, read and made without running Python code. The first call imports NumPy.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "nestbuf/dtype.hpp"
#include "support.hpp"

namespace nestbuf::python::values {

struct EmptyArray {
  nb::object array;
  std::byte* data;  // Row-major, and not yet set.
};

/// An ndarray that owns its memory.
[[nodiscard]] EmptyArray empty_ndarray(nb::handle dtype, std::span<const std::int64_t> dims);

struct PlainElements {
  std::span<const std::byte> bytes;
  std::span<const std::int64_t> dims;
};

/// Those of a contiguous ndarray of just this dtype, borrowed. None for any other object.
[[nodiscard]] std::optional<PlainElements> plain_elements(PyObject* object, DType dtype);

void make_read_only(nb::handle array) noexcept;

/// What `numpy.stack` makes of contiguous ndarrays of numbers that have one dtype and shape, or of
/// numbers of one class. Null for anything else, and for no items.
[[nodiscard]] nb::object stack_plain(Objects items);

}  // namespace nestbuf::python::values
