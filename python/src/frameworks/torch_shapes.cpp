// A tensor's dtype and dims from PyTorch's stable C interface, which takes a fraction of the time
// that its Python attributes take. Whatever is not as expected here is left to those.

#include <dlfcn.h>

#include <cstring>
#include <map>
#include <utility>

#include "frameworks/frameworks.hpp"

namespace nestbuf::python::values {
namespace {

const void* pointer_at(const void* place) noexcept {
  const void* pointer = nullptr;
  std::memcpy(static_cast<void*>(&pointer), place, sizeof pointer);
  return pointer;
}

// The functions of torch/csrc/inductor/aoti_torch/c/shim.h. Each returns 0 for success. Its handle
// is the address of an `at::Tensor`, which is one pointer to a `c10::TensorImpl`.
struct TorchShim {
  template <class T>
  using Getter = std::int32_t (*)(const void* handle, T* out);

  Getter<std::int64_t> rank = nullptr;
  Getter<std::int64_t*> dims = nullptr;
  Getter<std::int32_t> dtype = nullptr;
  Getter<std::int32_t> device = nullptr;
  Getter<std::int32_t> layout = nullptr;
  std::int32_t cpu = 0;
  std::int32_t strided = 0;
  // That of `TensorImpl` itself. Sparse, nested, batched and functionalized tensors are subclasses.
  const void* plain_vtable = nullptr;
  std::size_t handle_offset = 0;  // In the Python object. With 0, there is no shim to use.
};

TorchShim find_shim(PyObject* tensor) {
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  bool is_whole = library != nullptr;
  const auto find = [&]<class T>(const char* name, T& symbol) {
    symbol = reinterpret_cast<T>(is_whole ? dlsym(library, name) : nullptr);
    is_whole = symbol != nullptr;
  };
  TorchShim shim;
  std::int32_t (*cpu)() = nullptr;
  std::int32_t (*strided)() = nullptr;
  void** vtable = nullptr;
  find("aoti_torch_get_dim", shim.rank);
  find("aoti_torch_get_sizes", shim.dims);
  find("aoti_torch_get_dtype", shim.dtype);
  find("aoti_torch_get_device_type", shim.device);
  find("aoti_torch_get_layout", shim.layout);
  find("aoti_torch_device_type_cpu", cpu);
  find("aoti_torch_layout_strided", strided);
  find("_ZTVN3c1010TensorImplE", vtable);
  const nb::object address = nb::getattr(tensor, "_cdata", nb::none());
  if (cpu == nullptr || strided == nullptr || !is_whole || !PyLong_Check(address.ptr())) return {};
  shim.cpu = cpu();
  shim.strided = strided();
  shim.plain_vtable = static_cast<const void*>(vtable + 2);  // Past the two words of its header.
  // Older releases have a flag before it.
  for (const std::size_t offset : {sizeof(PyObject), sizeof(PyObject) + sizeof(void*)}) {
    const void* const found = pointer_at(reinterpret_cast<const char*>(tensor) + offset);
    if (found == PyLong_AsVoidPtr(address.ptr())) shim.handle_offset = offset;
  }
  return shim;
}

std::optional<DType> dtype_for(std::int32_t code, PyObject* tensor) {
  static auto& known = *new std::map<std::int32_t, std::optional<DType>>;
  if (const auto found = known.find(code); found != known.end()) return found->second;
  const nb::object dtype = nb::getattr(tensor, "dtype");
  const auto native = native_dtype(dtype.ptr(), dtype.ptr());
  return known[code] = native;
}

}  // namespace

const Tensor* describe_torch(PyObject* object, const void* stand_in, Arena& arena) {
  // Not a guarded static: Python code may let other threads run, which would wait holding the GIL.
  static std::optional<TorchShim> shim;
  if (!shim) shim = find_shim(object);
  if (shim->handle_offset == 0) return nullptr;
  const void* const handle = reinterpret_cast<const char*>(object) + shim->handle_offset;
  const auto is = [&](TorchShim::Getter<std::int32_t> get, std::int32_t expected) {
    std::int32_t found = 0;
    return get(handle, &found) == 0 && found == expected;
  };
  std::int32_t code = 0;
  if (pointer_at(handle) == nullptr || pointer_at(pointer_at(handle)) != shim->plain_vtable ||
      !is(shim->device, shim->cpu) || !is(shim->layout, shim->strided) ||
      shim->dtype(handle, &code) != 0) {
    return nullptr;
  }
  const auto dtype = dtype_for(code, object);
  std::int64_t rank = 0;
  std::int64_t* dims = nullptr;
  if (!dtype || shim->rank(handle, &rank) != 0 || rank < 0 || std::cmp_greater(rank, kMaxRank) ||
      shim->dims(handle, &dims) != 0) {
    return nullptr;
  }
  return &stand_in_tensor(stand_in, *dtype, std::span(dims, static_cast<std::size_t>(rank)), arena);
}

}  // namespace nestbuf::python::values
