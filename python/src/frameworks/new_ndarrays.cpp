#include "frameworks/new_ndarrays.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "frameworks/frameworks.hpp"
#include "frameworks/numpy_api.hpp"

namespace nestbuf::python::values {
namespace {

// `write(item, out, size)` stores one item, or returns false.
template <class F>
nb::object stack_with(Objects items, PyArray_Descr* dtype, std::span<const std::int64_t> item_dims,
                      F write) {
  constexpr std::size_t kRankOfNumpy1 = 32;
  std::array<std::int64_t, kRankOfNumpy1> dims = {std::ssize(items)};
  // NOLINTNEXTLINE(readability-simplify-boolean-expr): the expression is within NumPy's macro.
  if (!PyTypeNum_ISNUMBER(dtype->type_num) || !PyArray_ISNBO(dtype->byteorder) ||
      item_dims.size() >= dims.size()) {
    return {};
  }
  std::ranges::copy(item_dims, dims.begin() + 1);
  EmptyArray stacked = empty_ndarray(reinterpret_cast<PyObject*>(dtype),
                                     std::span(dims).first(item_dims.size() + 1));
  const auto bytes = PyArray_NBYTES(reinterpret_cast<PyArrayObject*>(stacked.array.ptr()));
  const std::size_t size = static_cast<std::size_t>(bytes) / items.size();
  for (PyObject* const item : items) {
    if (Py_TYPE(item) != Py_TYPE(items.front()) || !write(item, stacked.data, size)) return {};
    stacked.data += size;
  }
  return stacked.array;
}

bool write_array(PyArrayObject* first, PyObject* item, std::byte* out, std::size_t size) {
  auto* const array = reinterpret_cast<PyArrayObject*>(item);
  const bool has_same_dims = PyArray_SAMESHAPE(array, first);
  if (PyArray_EquivTypes(PyArray_DESCR(array), PyArray_DESCR(first)) == 0 ||
      PyArray_IS_C_CONTIGUOUS(array) == 0 || !has_same_dims) {
    return false;
  }
  std::memcpy(out, PyArray_DATA(array), size);
  return true;
}

bool write_number(PyObject* item, std::byte* out, std::size_t /*size*/) {
  int overflow = 0;
  if (PyFloat_CheckExact(item)) {
    *reinterpret_cast<double*>(out) = PyFloat_AS_DOUBLE(item);
  } else if (PyLong_CheckExact(item)) {
    *reinterpret_cast<std::int64_t*>(out) = PyLong_AsLongLongAndOverflow(item, &overflow);
  } else if (PyBool_Check(item)) {
    *out = std::byte{item == Py_True};
  } else {
    PyArray_ScalarAsCtype(item, out);
  }
  return overflow == 0;
}

}  // namespace

EmptyArray empty_ndarray(nb::handle dtype, std::span<const std::int64_t> dims) {
  check(PyArray_ImportNumPyAPI());
  nb::object array = own(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype.ptr())),
      static_cast<int>(dims.size()), dims.data(), nullptr, nullptr, 0, nullptr));
  void* const data = PyArray_DATA(reinterpret_cast<PyArrayObject*>(array.ptr()));
  return {std::move(array), static_cast<std::byte*>(data)};
}

std::optional<PlainElements> plain_elements(PyObject* object, DType dtype) {
  check(PyArray_ImportNumPyAPI());
  if (!PyArray_CheckExact(object)) return std::nullopt;
  auto* const array = reinterpret_cast<PyArrayObject*>(object);
  PyArray_Descr* const descr = PyArray_DESCR(array);
  if (native_dtype(reinterpret_cast<PyObject*>(descr->typeobj),
                   reinterpret_cast<PyObject*>(descr)) != dtype ||
      descr->byteorder == NPY_BIG || PyArray_IS_C_CONTIGUOUS(array) == 0) {
    return std::nullopt;
  }
  return PlainElements{{static_cast<const std::byte*>(PyArray_DATA(array)),
                        static_cast<std::size_t>(PyArray_NBYTES(array))},
                       {PyArray_DIMS(array), static_cast<std::size_t>(PyArray_NDIM(array))}};
}

void make_read_only(nb::handle array) noexcept {
  PyArray_CLEARFLAGS(reinterpret_cast<PyArrayObject*>(array.ptr()), NPY_ARRAY_WRITEABLE);
}

nb::object stack_plain(Objects items) {
  if (items.empty()) return {};
  check(PyArray_ImportNumPyAPI());
  PyObject* const first = items.front();
  if (PyArray_CheckExact(first)) {
    auto* const array = reinterpret_cast<PyArrayObject*>(first);
    const std::span dims(PyArray_DIMS(array), static_cast<std::size_t>(PyArray_NDIM(array)));
    return stack_with(items, PyArray_DESCR(array), dims,
                      [&](auto... arguments) { return write_array(array, arguments...); });
  }
  PyArray_Descr* dtype = nullptr;
  if (PyFloat_CheckExact(first)) {
    dtype = PyArray_DescrFromType(NPY_FLOAT64);
  } else if (PyLong_CheckExact(first) || PyBool_Check(first)) {
    dtype = PyArray_DescrFromType(PyBool_Check(first) ? NPY_BOOL : NPY_INT64);
  } else if (PyArray_CheckAnyScalarExact(first) != 0) {
    dtype = PyArray_DescrFromScalar(first);
  } else {
    return {};
  }
  const nb::object held = own(reinterpret_cast<PyObject*>(dtype));
  return stack_with(items, dtype, {}, write_number);
}

}  // namespace nestbuf::python::values
