#include "frameworks/arrays.hpp"

#include <optional>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "core/shape.hpp"
#include "frameworks/frameworks.hpp"
#include "key_convert.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::values {
namespace {

// Null until the adapter of the framework has imported it.
PyObject* ndarray_class = nullptr;
PyObject* tensor_class = nullptr;
PyObject* parameter_class = nullptr;
PyObject* jax_class = nullptr;

}  // namespace

std::optional<DType> native_dtype(PyObject* key, PyObject* dtype) {
  static std::vector<std::pair<PyObject*, std::optional<DType>>> known;
  for (const auto& [seen, result] : known) {
    if (seen == key) return result;
  }
  const nb::object name = Package::get().native_dtype(nb::handle(dtype));
  const auto result = name.is_none() ? std::nullopt : std::optional(dtype_named(name));
  known.emplace_back(Py_NewRef(key), result);
  return result;
}

std::span<const std::int64_t> read_numbers(const nb::object& tuple, std::int64_t scale,
                                           Numbers& room) {
  if (!PyTuple_Check(tuple.ptr())) throw UsageError("its shape is not a tuple");
  detail::check_rank(items_of(tuple).size());
  std::size_t count = 0;
  for (PyObject* const item : items_of(tuple)) {
    const std::int64_t number = PyLong_AsLongLong(item);
    if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    room[count++] = number * scale;
  }
  return std::span(room).first(count);
}

const Tensor& stand_in_tensor(const void* object, DType dtype, Dims dims, Arena& arena) {
  // The owner only identifies the Python object. The cache key that holds this tensor is what keeps
  // the object alive.
  return place_tensor(arena, [&] {
    return Tensor(object, dtype, dims, {}, {std::shared_ptr<const void>(), object});
  });
}

bool view_array(PyObject* object, const void* stand_in, Arena& arena, Refs& kept, Value& out) {
  const PyObject* const cls = nb::handle(object).type().ptr();
  if (cls == ndarray_class) return view_ndarray(object, stand_in, arena, out);
  if (cls == jax_class) return stand_in != nullptr && describe_jax(object, stand_in, arena, out);
  return (cls == tensor_class || cls == parameter_class) &&
         view_torch(object, cls == parameter_class, stand_in, arena, kept, out);
}

DType dtype_named(nb::handle name) {
  const auto dtype = parse_dtype(to_utf8(name));
  if (!dtype) throw UsageError(ErrorCode::unsupported, "there is no dtype " + show(name));
  return *dtype;
}

}  // namespace nestbuf::python::values

namespace nestbuf::python {

void bind_values(nb::module_& module) {
  using namespace values;
  nb::module_ bound = module.def_submodule("values");
  bound.def("dtype_bits", [](const nb::str& name) {
    const auto dtype = parse_dtype(to_utf8(name));
    return dtype ? dtype_bits(*dtype) : 0;
  });
  bound.def("is_key", [](nb::handle key) { return to_key(key).has_value(); }, nb::arg().none());
  bound.def("meet_jax", [](nb::object array) {
    if (jax_class == nullptr) jax_class = array.release().ptr();
  });
  bound.def("meet_numpy", [](nb::object ndarray) { ndarray_class = ndarray.release().ptr(); });
  bound.def("meet_torch", [](nb::object tensor, nb::object parameter, nb::object strided) {
    meet_torch(std::move(strided));
    tensor_class = tensor.release().ptr();
    parameter_class = parameter.release().ptr();
  });
}

}  // namespace nestbuf::python
