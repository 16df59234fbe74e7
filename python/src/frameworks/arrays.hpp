#pragma once

// Fast paths that read the common arrays without running Python code of ours. The adapters in
// nestbuf/_frameworks do all others, and give the same type names and attributes.

#include "nestbuf/arena.hpp"
#include "nestbuf/value.hpp"
#include "support.hpp"

namespace nestbuf::python::values {

/// Sets `out` if `object` is exactly an ndarray, `torch.Tensor` or `Parameter` whose memory holds
/// its values. The result borrows from the object, `arena` and `kept`. A caller that needs only the
/// dtype and dims passes a `stand_in`, and gets a `stand_in_tensor` at that address. A JAX array on
/// one device is then accepted too.
[[nodiscard]] bool view_array(PyObject* object, const void* stand_in, Arena& arena, Refs& kept,
                              Value& out);

/// A tensor that must never be read, at the address of a Python object.
[[nodiscard]] const Tensor& stand_in_tensor(const void* object, DType dtype, Dims dims,
                                            Arena& arena);

/// A writable, row-major ndarray of this dtype over the tensor's memory, which `owner` keeps alive.
/// The first call imports NumPy.
[[nodiscard]] nb::object make_ndarray(const Tensor& tensor, nb::handle dtype, nb::handle owner);

/// Throws `UsageError` for a name that is no dtype's.
[[nodiscard]] DType dtype_named(nb::handle name);

}  // namespace nestbuf::python::values
