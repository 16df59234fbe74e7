// One leaf of a `Converted`.

#include <complex>

#include "core/shape.hpp"
#include "frameworks/arrays.hpp"
#include "restore/sink.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::values {
namespace {

// Asks a Python function for each piece. It borrows the function, so it can die without the GIL.
class CallbackSource final : public detail::LiveSource {
 public:
  CallbackSource(nb::handle read, const detail::Region& region) noexcept
      : read_(read), region_(region) {}

  [[nodiscard]] detail::Region region() const noexcept override { return region_; }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const nb::gil_scoped_acquire gil;
    const nb::object piece = read_(offset, out.size());
    Py_buffer buffer;
    check(PyObject_GetBuffer(piece.ptr(), &buffer, PyBUF_SIMPLE));
    const bool whole = buffer.len == std::ssize(out);
    if (whole) std::copy_n(static_cast<const std::byte*>(buffer.buf), out.size(), out.begin());
    PyBuffer_Release(&buffer);
    if (!whole) throw UsageError("the array changed its size while it was read");
  }

 private:
  nb::handle read_;
  detail::Region region_;
};

std::vector<std::int64_t> dims_of(nb::handle sequence) {
  std::vector<std::int64_t> dims;
  for (const nb::handle dim : sequence) {
    dims.push_back(dim.is_none() ? kUnknownDim : nb::cast<std::int64_t>(dim));
  }
  detail::check_rank(dims.size());
  return dims;
}

// Of a `Deferred`. An array without an address is told apart by its identity alone.
detail::Region region_of(Objects parts, DType dtype, Dims dims) {
  const auto view = static_cast<std::uint64_t>(nb::hash(parts[3]));
  if (parts[6] == Py_None || parts[7] == Py_None) return {{view / 2, (view / 2) + 1}, view};
  const nb::object address = nb::handle(parts[7])[1];
  const Tensor layout(PyLong_AsVoidPtr(address.ptr()), dtype, dims, dims_of(parts[6]));
  return {detail::footprint_of(layout), view};
}

TensorSpec spec_of(nb::handle spec) {
  TensorSpec result = {.dtype = dtype_named(spec.attr("dtype")),
                       .name = to_utf8(spec.attr("name"))};
  if (const nb::object dims = spec.attr("dims"); !dims.is_none()) result.dims = dims_of(dims);
  return result;
}

}  // namespace

std::string_view Converted::text_of(PyObject* text) {
  if (PyUnicode_IS_COMPACT_ASCII(text)) {
    return {static_cast<const char*>(PyUnicode_DATA(text)),
            static_cast<std::size_t>(PyUnicode_GET_LENGTH(text))};
  }
  return arena_->copy(to_utf8(text));
}

Value Converted::convert_big_integer(PyObject* integer) {
  using namespace nb::literals;
  const auto bits = nb::cast<std::size_t>(nb::handle(integer).attr("bit_length")());
  const auto bytes = nb::borrow<nb::bytes>(
      nb::handle(integer).attr("to_bytes")(bits / 8 + 1, "little", "signed"_a = true));
  return Value::integer(arena_->copy({bytes.c_str(), bytes.size()}));
}

bool Converted::convert_plain(PyObject* stored, PyObject* leaf, Value& out) {
  const PyTypeObject* const type = Py_TYPE(stored);
  if (type == &PyLong_Type) {
    int overflow = 0;
    const std::int64_t number = PyLong_AsLongLongAndOverflow(stored, &overflow);
    out = overflow == 0 ? Value(number) : convert_big_integer(stored);
  } else if (type == &PyFloat_Type) {
    out = PyFloat_AS_DOUBLE(stored);
  } else if (type == &PyUnicode_Type) {
    out = text_of(stored);
    bytes_ += out.scalar_bytes().size();
  } else if (type == &PyBool_Type) {
    out = stored == Py_True;
  } else if (type == &PyBytes_Type) {
    out = Value::bytes({PyBytes_AS_STRING(stored), static_cast<std::size_t>(Py_SIZE(stored))});
    bytes_ += out.scalar_bytes().size();
  } else if (type == &PyComplex_Type) {
    out = std::complex(PyComplex_RealAsDouble(stored), PyComplex_ImagAsDouble(stored));
  } else if (stored != Py_None) {
    if (!view_array(stored, options_.elements ? nullptr : leaf, *arena_, kept_, out)) return false;
    if (options_.elements) bytes_ += out.as_tensor().byte_size();
  }
  return true;
}

Value Converted::convert_deferred(nb::handle deferred, PyObject* leaf) {
  const Objects parts = items_of(deferred);  // In the order of `Deferred`'s fields.
  const DType dtype = dtype_named(parts[0]);
  const std::vector<std::int64_t> dims = dims_of(parts[1]);
  if (!options_.elements) return stand_in_tensor(leaf, dtype, dims, *arena_);

  const nb::handle whole = parts[4];
  const nb::handle check_elements = parts[5];
  const nb::handle address = parts[7];
  if (!check_elements.is_none()) check_elements(!options_.is_template);
  if (Value value; !whole.is_none()) {
    kept_.add(whole());
    if (kept_.top() != Py_None && convert_plain(kept_.top(), leaf, value)) return value;
  }
  if (!sources_.is_valid()) sources_ = nb::dict();
  const nb::object known = sources_.attr("get")(nb::handle(parts[3]));
  Tensor& tensor = known.is_none()
                       ? arena_->make<Tensor>(std::make_shared<CallbackSource>(
                                                  parts[2], region_of(parts, dtype, dims)),
                                              dtype, dims)
                       : *static_cast<Tensor*>(PyLong_AsVoidPtr(known.ptr()));
  sources_[nb::handle(parts[3])] = own(PyLong_FromVoidPtr(&tensor));
  deferred_ = true;

  if (parts[6] == Py_None) return tensor;
  const std::vector<std::int64_t> strides = dims_of(parts[6]);
  if (strides.size() != dims.size()) throw UsageError("it needs one stride per dim");
  if (!address.is_none() && is_dense(dims, strides, dtype_bits(dtype) / 8)) {
    addresses_[tensor.source()] = {nb::cast<std::int64_t>(address[0]),
                                   nb::cast<std::uintptr_t>(address[1])};
  }
  return with_order(tensor, strides, *arena_);
}

Value Converted::convert_encoded(nb::handle encoded, PyObject* leaf) {
  if (!PyTuple_CheckExact(encoded.ptr()) || items_of(encoded).size() < 4 ||
      !PyUnicode_Check(items_of(encoded)[1]) || !PyUnicode_Check(items_of(encoded)[2])) {
    throw UsageError("it is a container, where a leaf is needed");
  }
  kept_.add(nb::borrow(encoded));
  const Package& package = Package::get();
  const Objects parts = items_of(encoded);
  const nb::handle stored = parts[0];
  Value value;
  if (stored.type().is(package.deferred_class)) {
    value = convert_deferred(stored, leaf);
  } else if (stored.type().is(package.spec_class)) {
    value = arena_->make<TensorSpec>(spec_of(stored));
  } else if (stored.is(package.unknown)) {
    value = Value::unknown();
  } else if (!convert_plain(stored.ptr(), leaf, value)) {
    throw UsageError("its encoding is neither a scalar nor an array");
  }
  if (parts[3] != Py_None) tokens_.add(nb::borrow(parts[3]));
  auto& type =
      arena_->make<LeafType>(LeafType{text_of(parts[1]), text_of(parts[2]), value.type().note});
  if (parts.size() > 4 && PyUnicode_Check(parts[4]) && PyUnicode_GET_LENGTH(parts[4]) > 0) {
    type.note = text_of(parts[4]);
  }
  return value.with_type(type);
}

}  // namespace nestbuf::python::values
