#include "frameworks/frameworks.hpp"
#include "frameworks/numpy_api.hpp"
#include "values/layouts.hpp"

namespace nestbuf::python::values {

static_assert(std::is_same_v<npy_intp, std::int64_t>);

bool view_ndarray(PyObject* object, const void* stand_in, Arena& arena, Value& out) {
  auto* const array = reinterpret_cast<PyArrayObject*>(object);
  PyArray_Descr* const descr = PyArray_DESCR(array);
  const auto dtype =
      native_dtype(reinterpret_cast<PyObject*>(descr->typeobj), reinterpret_cast<PyObject*>(descr));
  if (!dtype || descr->byteorder == NPY_BIG) return false;
  const auto rank = static_cast<std::size_t>(PyArray_NDIM(array));
  const std::span dims(PyArray_DIMS(array), rank);
  if (stand_in != nullptr) {
    out = stand_in_tensor(stand_in, *dtype, dims, arena);
  } else {
    const std::span strides(PyArray_STRIDES(array), PyArray_IS_C_CONTIGUOUS(array) != 0 ? 0 : rank);
    out = PyArray_ISWRITEABLE(array) != 0
              ? make_tensor(PyArray_DATA(array), *dtype, dims, strides, arena)
              : make_tensor<const void*>(PyArray_DATA(array), *dtype, dims, strides, arena);
    if (!strides.empty()) out = with_order(out, strides, arena);
  }
  return true;
}

nb::object make_ndarray(const Tensor& tensor, nb::handle dtype, nb::handle owner) {
  check(PyArray_ImportNumPyAPI());
  // Both calls take over a reference, even if they fail.
  nb::object array = own(
      PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(Py_NewRef(dtype.ptr())),
                           static_cast<int>(tensor.dims().size()), tensor.dims().data(), nullptr,
                           const_cast<void*>(tensor.data()), NPY_ARRAY_WRITEABLE, nullptr));
  check(
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), Py_NewRef(owner.ptr())));
  return array;
}

}  // namespace nestbuf::python::values
