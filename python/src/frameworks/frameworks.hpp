#pragma once

// The parts of `view_array` for each framework, and what they share.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "frameworks/arrays.hpp"
#include "nestbuf/limits.hpp"
#include "package.hpp"

namespace nestbuf::python::values {

[[nodiscard]] bool view_ndarray(PyObject* object, const void* stand_in, Arena& arena, Value& out);
void meet_torch(nb::object strided);
[[nodiscard]] bool view_torch(PyObject* object, bool is_parameter, const void* stand_in,
                              Arena& arena, Refs& kept, Value& out);
/// Null unless it is a plain, dense tensor on the host.
[[nodiscard]] const Tensor* describe_torch(PyObject* object, const void* stand_in, Arena& arena);
[[nodiscard]] bool describe_jax(PyObject* object, const void* stand_in, Arena& arena, Value& out);

/// The format's dtype for a framework's, if it has one. The answer is remembered under `key`, which
/// is the `torch.dtype` itself, or the scalar class of a NumPy dtype.
[[nodiscard]] std::optional<DType> native_dtype(PyObject* key, PyObject* dtype);

using Numbers = std::array<std::int64_t, kMaxRank>;

/// The integers of a tuple, each times `scale`, in `room`.
[[nodiscard]] std::span<const std::int64_t> read_numbers(const nb::object& tuple,
                                                         std::int64_t scale, Numbers& room);

/// A string that lives as long as the process.
[[nodiscard]] inline nb::handle interned(const char* name) {
  return own(PyUnicode_InternFromString(name)).release();
}

/// Makes a tensor that owns no elements in the arena. If its dims and strides lie inside the
/// `Tensor`, it has nothing to free, and the arena is not asked to destroy it.
template <class F>
const Tensor& place_tensor(Arena& arena, F make) {
  auto* const tensor = ::new (arena.reserve<Tensor>(1)) Tensor(make());
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(tensor->dims().data()) -
                                reinterpret_cast<std::uintptr_t>(tensor);
  if (offset < sizeof(Tensor)) return *tensor;
  Tensor large = std::move(*tensor);
  return arena.make<Tensor>(std::move(large));
}

template <class Pointer>
const Tensor& make_tensor(Pointer data, DType dtype, Dims dims, Dims strides, Arena& arena) {
  return place_tensor(arena, [&] { return Tensor(data, dtype, dims, strides); });
}

}  // namespace nestbuf::python::values
