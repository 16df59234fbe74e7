#include <algorithm>

#include "frameworks/frameworks.hpp"
#include "values/layouts.hpp"

namespace nestbuf::python::values {
namespace {

// Never destroyed, as the interpreter may be gone by then.
struct Torch {
  nb::handle strided;
  nb::handle dtype = interned("dtype");
  nb::handle layout = interned("layout");
  nb::handle shape = interned("shape");
  nb::handle stride = interned("stride");
  nb::handle data_ptr = interned("data_ptr");
  nb::handle storage = interned("untyped_storage");
  nb::handle offset = interned("storage_offset");
  nb::handle nbytes = interned("nbytes");
  nb::handle is_cpu = interned("is_cpu");
  nb::handle is_nested = interned("is_nested");
  nb::handle is_conj = interned("is_conj");
  nb::handle is_neg = interned("is_neg");
  nb::handle requires_grad = interned("requires_grad");
  nb::handle attributes = interned("__dict__");
};

const Torch* torch = nullptr;

// Sharded training shrinks storages under live tensors. PyTorch's strides are never negative.
void check_extent(std::int64_t storage_bytes, std::int64_t offset, std::int64_t item_bytes,
                  std::span<const std::int64_t> dims, std::span<const std::int64_t> strides) {
  if (std::ranges::find(dims, 0) != dims.end()) return;
  std::int64_t end = (offset + 1) * item_bytes;
  for (std::size_t axis = 0; axis < dims.size(); ++axis) end += (dims[axis] - 1) * strides[axis];
  if (end > storage_bytes) throw UsageError("the tensor's storage was freed or shrunk");
}

// Null if it is not strided memory on the host. DLPack's C export would be quicker, but it takes a
// functionalized sparse tensor for a dense one, copies a lazy clone, and needs a millisecond to
// fail.
Value plain_tensor(PyObject* object, const LeafType& type, const void* stand_in, Arena& arena,
                   Refs& kept) {
  const auto get = [&](nb::handle name) { return own(PyObject_GetAttr(object, name.ptr())); };
  const auto call = [&](nb::handle name) {
    return own(PyObject_CallMethodNoArgs(object, name.ptr()));
  };
  if (stand_in != nullptr) {
    const Tensor* const described = describe_torch(object, stand_in, arena);
    if (described != nullptr) return Value(*described).with_type(type);
  }
  const nb::object torch_dtype = get(torch->dtype);
  const auto dtype = native_dtype(torch_dtype.ptr(), torch_dtype.ptr());
  if (!dtype || !get(torch->is_cpu).is(Py_True) || !get(torch->layout).is(torch->strided) ||
      get(torch->is_nested).is(Py_True)) {
    return nullptr;
  }
  Numbers dims_room;
  const auto dims = read_numbers(get(torch->shape), 1, dims_room);
  if (stand_in != nullptr)
    return Value(stand_in_tensor(stand_in, *dtype, dims, arena)).with_type(type);

  const bool is_complex = dtype == DType::complex64 || dtype == DType::complex128;
  if (call(torch->is_neg).is(Py_True) || (is_complex && call(torch->is_conj).is(Py_True))) {
    return nullptr;
  }
  // Assigning to `tensor.data` would free the elements, and other threads run while we read.
  kept.add(call(torch->storage));
  Numbers strides_room;
  const auto strides = read_numbers(call(torch->stride), dtype_bits(*dtype) / 8, strides_room);
  check_extent(
      nb::cast<std::int64_t>(own(PyObject_CallMethodNoArgs(kept.top(), torch->nbytes.ptr()))),
      nb::cast<std::int64_t>(call(torch->offset)), dtype_bits(*dtype) / 8, dims, strides);
  auto* const data = reinterpret_cast<void*>(  // NOLINT(performance-no-int-to-ptr)
      nb::cast<std::uintptr_t>(call(torch->data_ptr)));
  const Value tensor = make_tensor(data, *dtype, dims, strides, arena);
  return with_order(tensor.with_type(type), strides, arena);
}

}  // namespace

void meet_torch(nb::object strided) { torch = new Torch{strided.release()}; }

bool view_torch(PyObject* object, bool is_parameter, const void* stand_in, Arena& arena, Refs& kept,
                Value& out) {
  static constexpr std::array<LeafType, 4> kTypes = {{{"torch.Tensor", "cpu"},
                                                      {"torch.Tensor", "cpu requires_grad"},
                                                      {"torch.nn.Parameter", "cpu"},
                                                      {"torch.nn.Parameter", "cpu requires_grad"}}};
  // The adapter encodes the attributes, and comes back with a view that has none.
  if (check(PyObject_IsTrue(own(PyObject_GetAttr(object, torch->attributes.ptr())).ptr())) != 0) {
    return false;
  }
  const bool requires_grad = own(PyObject_GetAttr(object, torch->requires_grad.ptr())).is(Py_True);
  const LeafType& type = kTypes[(is_parameter ? 2U : 0U) + (requires_grad ? 1U : 0U)];
  out = plain_tensor(object, type, stand_in, arena, kept);
  return out.is_tensor();
}

}  // namespace nestbuf::python::values
