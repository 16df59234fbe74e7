#include "trees/descriptor_object.hpp"

#include <array>
#include <bit>
#include <new>

#include "bindings.hpp"

namespace nestbuf::python {
namespace {

struct DescriptorObject {
  PyObject header;
  Tape tape;
  Py_hash_t hash;  // -1 until it is asked for.
};

PyTypeObject* descriptor_type = nullptr;

DescriptorObject& fields_of(PyObject* self) noexcept {
  return *reinterpret_cast<DescriptorObject*>(self);
}

// Like a tuple it needs no `tp_clear`: a cycle through it also passes through something mutable.
int traverse_descriptor(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  for (const Step& step : fields_of(self).tape.steps) {
    Py_VISIT(step.type.ptr());
    Py_VISIT(step.keys.ptr());
    Py_VISIT(step.static_data.ptr());
  }
  return 0;
}

void destroy_descriptor(PyObject* self) {
  PyObject_GC_UnTrack(self);
  fields_of(self).tape.~Tape();
  PyObject_GC_Del(self);
  Py_DECREF(descriptor_type);
}

// Static data need not be hashable, so it is left out.
Py_hash_t hash_tape(const Tape& tape) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t word) {
    hash = (std::rotl(hash, 23) ^ word) * 0x9E3779B97F4A7C15;
  };
  for (const Step& step : tape.steps) {
    mix(std::bit_cast<std::uintptr_t>(step.type.ptr()));
    mix(std::uint64_t{step.count} << 32 | step.position);
    for (std::size_t position = 0; step.keys.is_valid() && position < step.count; ++position) {
      mix(static_cast<std::uint64_t>(nb::hash(Keys::of(step.keys).at(position))));
    }
  }
  return static_cast<Py_hash_t>(hash >> 1);
}

Py_hash_t hash_descriptor(PyObject* self) noexcept {
  DescriptorObject& descriptor = fields_of(self);
  try {
    if (descriptor.hash == -1) descriptor.hash = hash_tape(descriptor.tape);
  } catch (...) {
    raise_current_exception();
  }
  return descriptor.hash;
}

PyObject* compare_descriptors(PyObject* self, PyObject* other, int operation) noexcept {
  if (Py_TYPE(other) != descriptor_type || (operation != Py_EQ && operation != Py_NE)) {
    Py_RETURN_NOTIMPLEMENTED;
  }
  return guarded([&] {
    const bool equal = std::ranges::equal(
        fields_of(self).tape.steps, fields_of(other).tape.steps, [](const Step& a, const Step& b) {
          return a.position == b.position && a.end == b.end && same_head(a, b);
        });
    return nb::bool_(equal == (operation == Py_EQ));
  });
}

PyObject* unflatten_method(PyObject* self, PyObject* leaves) noexcept {
  return guarded([&] { return unflatten_iterable(self, leaves); });
}

}  // namespace

nb::object wrap_tape(Tape&& tape) {
  nb::object object = own(PyObject_GC_New(PyObject, descriptor_type));
  new (&fields_of(object.ptr()).tape) Tape(std::move(tape));
  fields_of(object.ptr()).hash = -1;
  PyObject_GC_Track(object.ptr());
  return object;
}

const Tape& tape_of(nb::handle descriptor) {
  if (Py_TYPE(descriptor.ptr()) != descriptor_type) {
    PyErr_Format(PyExc_TypeError, "expected a nestbuf.Descriptor, not %.100s",
                 Py_TYPE(descriptor.ptr())->tp_name);
    throw nb::python_error();
  }
  return fields_of(descriptor.ptr()).tape;
}

nb::object flatten_to_pair(nb::handle tree, Policy& policy, nb::handle is_leaf) {
  Refs leaves;
  nb::object descriptor = wrap_tape(flatten(tree, policy, is_leaf, leaves));
  nb::object list = leaves.take_list(leaves.size());
  nb::object pair = own(PyTuple_New(2));
  PyTuple_SET_ITEM(pair.ptr(), 0, list.release().ptr());
  PyTuple_SET_ITEM(pair.ptr(), 1, descriptor.release().ptr());
  return pair;
}

nb::object unflatten_iterable(nb::handle descriptor, nb::handle leaves) {
  const Tape& tape = tape_of(descriptor);
  Refs copy;
  copy.add_borrowed(items_of(own(PySequence_Fast(leaves.ptr(), "the leaves must be iterable"))));
  return unflatten(tape, copy);
}

void bind_descriptor(nb::module_& module) {
  static std::array<PyMethodDef, 2> methods = {
      {{"unflatten", unflatten_method, METH_O,
        "unflatten($self, leaves, /)\n--\n\nA tree of this structure with these leaves."},
       {}}};
  static auto doc = std::to_array(
      "The structure of a tree, without its leaves. Immutable, hashable and picklable.");
  std::array<PyType_Slot, 7> slots = {{{Py_tp_dealloc, erased(destroy_descriptor)},
                                       {Py_tp_traverse, erased(traverse_descriptor)},
                                       {Py_tp_hash, erased(hash_descriptor)},
                                       {Py_tp_richcompare, erased(compare_descriptors)},
                                       {Py_tp_methods, methods.data()},
                                       {Py_tp_doc, doc.data()},
                                       {}}};
  PyType_Spec spec = {"nestbuf.Descriptor", sizeof(DescriptorObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots.data()};
  const nb::handle type = own(PyType_FromSpec(&spec)).release();
  descriptor_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("Descriptor") = type;
  bind_descriptor_methods(module, type);
}

}  // namespace nestbuf::python
