// `nestbuf.CacheKey`. CPython calls `cache_key` directly, as overhead shows on small arguments.

#include <array>
#include <memory>
#include <vector>

#include "cache/cache_key.hpp"
#include "cache/modes.hpp"
#include "hash/hasher.hpp"

namespace nestbuf::python::hashing {
namespace {

struct KeyObject {
  PyObject header;
  Digest digest;  // Counts the addresses of the tokens too.
  // A tuple of the tokens, then the arrays that count by identity, or null for none. While they
  // live, nothing else can take their addresses.
  PyObject* kept;
  const detail::CacheKey* snapshot;  // Owned. Null unless it was asked for.

  static KeyObject& of(nb::handle key) noexcept { return *reinterpret_cast<KeyObject*>(key.ptr()); }
};

PyTypeObject* key_type = nullptr;

Digest with_tokens(Digest digest, Objects tokens) noexcept {
  if (tokens.empty()) return digest;
  detail::Hasher hasher;
  hasher.add(digest);
  for (PyObject* const token : tokens) hasher.add(std::bit_cast<std::uintptr_t>(token));
  return hasher.finish();
}

// With `explains`, the key gets a snapshot. `portable` is its digest without the tokens.
nb::object make_key(const values::Converted& args, const detail::KeyOptions& options, bool explains,
                    Digest& portable) {
  const detail::KeyProbe probe = reading(
      args.is_large(), [&] { return detail::KeyProbe(args.view(), options, args.scratch()); });
  portable = probe.digest;
  Refs kept;
  kept.add_borrowed(args.tokens());
  for (std::size_t i = 0; options.leaves == LeafMode::identity && i < args.objects().size(); ++i) {
    if (args.view().leaves()[i].is_tensor()) kept.add(nb::borrow(args.objects()[i]));
  }
  nb::object object = own(PyObject_GC_New(PyObject, key_type));
  KeyObject& key = KeyObject::of(object);
  key = {key.header, with_tokens(probe.digest, args.tokens()), nullptr, nullptr};
  if (!kept.empty()) {
    key.kept = kept.take_tuple(kept.size()).release().ptr();
    PyObject_GC_Track(object.ptr());
  }
  if (explains) key.snapshot = new detail::CacheKey(probe);
  return object;
}

nb::tuple survey(nb::handle state, nb::handle leaves, bool any_order, nb::handle encode,
                 bool explains) {
  const detail::KeyOptions options = {leaf_mode(leaves), any_order};
  const values::Converted args(state, {encode, options.leaves == LeafMode::content});
  Digest portable;
  const nb::object key = make_key(args, options, explains, portable);
  nb::list arrays;
  for (std::size_t i = 0; i < args.objects().size(); ++i) {
    const Value& leaf = args.view().leaves()[i];
    if (leaf.is_tensor() || leaf.kind() == ValueKind::spec) {
      arrays.append(nb::handle(args.objects()[i]));
    }
  }
  return nb::make_tuple(key, from_utf8(portable.hex()), tuple_of(args.tokens()), arrays);
}

bool is_scalar(PyObject* object) noexcept {
  return PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyUnicode_CheckExact(object) ||
         PyBytes_CheckExact(object) || PyBool_Check(object) || object == Py_None;
}

nb::list objects_in(nb::handle state) {
  Policy& policy = *Package::get().policy;
  nb::list found;
  Refs pending;
  pending.add(nb::borrow(state));
  while (!pending.empty()) {
    const nb::object item = nb::steal(pending.pop());
    if (is_scalar(item.ptr())) continue;
    if (!PyTuple_CheckExact(item.ptr())) found.append(item);
    const Rule* const rule = policy.rule_for(Py_TYPE(item.ptr()));
    Head head;
    if (rule == nullptr || !split(item, *rule, policy, head, pending)) continue;
    if (head.static_data.is_valid()) pending.add(head.static_data);
    if (head.keys.is_valid() && !Keys::of(head.keys).builtin) {
      pending.add_borrowed(Keys::of(head.keys).inserted());
    }
  }
  return found;
}

PyObject* cache_key(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                    PyObject* names) noexcept {
  return guarded([&] {
    if (count != 1 && count != 2) throw nb::type_error("cache_key() takes one state by position");
    detail::KeyOptions options;
    if (count == 2) options.leaves = leaf_mode(args[1]);
    PyObject* const* value = args + count;
    for (PyObject* const name : names == nullptr ? Objects() : items_of(names)) {
      if (count == 1 && PyUnicode_CompareWithASCIIString(name, "leaves") == 0) {
        options.leaves = leaf_mode(*value++);
      } else if (PyUnicode_CompareWithASCIIString(name, "ignore_dict_order") == 0) {
        options.ignore_dict_order = check(PyObject_IsTrue(*value++)) != 0;
      } else {
        throw nb::type_error(("cache_key() got an unexpected argument " + show(name)).c_str());
      }
    }
    Digest portable;
    return make_key({args[0], {encode_in_process(), options.leaves == LeafMode::content}}, options,
                    false, portable);
  });
}

const KeyObject& checked_key(nb::handle key) {
  if (Py_TYPE(key.ptr()) != key_type) throw nb::type_error("expected a CacheKey");
  return KeyObject::of(key);
}

nb::object explain_key(nb::handle now, nb::handle before, const nb::tuple& arg_names) {
  const detail::CacheKey* const first = checked_key(now).snapshot;
  const detail::CacheKey* const second = checked_key(before).snapshot;
  if (first == nullptr || second == nullptr) return nb::none();
  std::vector<std::string> names;
  for (const nb::handle name : arg_names) names.push_back(to_utf8(name));
  return from_utf8(first->explain(*second, names));
}

Py_hash_t hash_key_object(PyObject* self) noexcept {
  return static_cast<Py_hash_t>(KeyObject::of(self).digest.low >> 1);
}

PyObject* compare_key_objects(PyObject* self, PyObject* other, int operation) noexcept {
  if (Py_TYPE(other) != key_type || (operation != Py_EQ && operation != Py_NE)) {
    Py_RETURN_NOTIMPLEMENTED;
  }
  const bool equal = KeyObject::of(self).digest == KeyObject::of(other).digest;
  return Py_NewRef(equal == (operation == Py_EQ) ? Py_True : Py_False);
}

PyObject* show_key_object(PyObject* self) noexcept {
  return guarded([&] { return from_utf8("<CacheKey " + KeyObject::of(self).digest.hex() + '>'); });
}

int traverse_key_object(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(KeyObject::of(self).kept);
  return 0;
}

void destroy_key_object(PyObject* self) {
  PyObject_GC_UnTrack(self);
  delete KeyObject::of(self).snapshot;
  Py_XDECREF(KeyObject::of(self).kept);
  PyObject_GC_Del(self);
  Py_DECREF(key_type);
}

PyObject* same_key_object(PyObject* self, PyObject* /*memo*/) noexcept { return Py_NewRef(self); }

}  // namespace

void bind_cache_key(nb::module_& module, nb::module_& bound) {
  static std::array<PyMethodDef, 3> methods = {{{"__copy__", same_key_object, METH_NOARGS, nullptr},
                                                {"__deepcopy__", same_key_object, METH_O, nullptr},
                                                {}}};
  std::array<PyType_Slot, 8> slots = {{
      {Py_tp_dealloc, erased(destroy_key_object)},
      {Py_tp_traverse, erased(traverse_key_object)},
      {Py_tp_hash, erased(hash_key_object)},
      {Py_tp_richcompare, erased(compare_key_objects)},
      {Py_tp_repr, erased(show_key_object)},
      {Py_tp_methods, methods.data()},
      {Py_tp_doc, const_cast<char*>("What `cache_key` returns. Immutable and hashable.")},
      {},
  }};
  PyType_Spec spec = {"nestbuf.CacheKey", sizeof(KeyObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE |
                          Py_TPFLAGS_DISALLOW_INSTANTIATION,
                      slots.data()};
  const nb::handle type = own(PyType_FromSpec(&spec)).release();
  key_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  module.attr("CacheKey") = type;

  static std::array<PyMethodDef, 2> functions = {{
      {"cache_key", erased<PyCFunction>(cache_key), METH_FASTCALL | METH_KEYWORDS,
       "cache_key(state, /, leaves='content', *, ignore_dict_order=False)\n--\n\n"
       "A hashable snapshot of the state, for use in this process.\n\n"
       "It counts all that `check_types` does, and also dict order, devices, `requires_grad`,\n"
       "and classes and functions by identity. It keeps arrays alive only by 'identity'."},
      {},
  }};
  check(PyModule_AddFunctions(module.ptr(), functions.data()));

  bound.def("explain", explain_key);
  nb::module_ caching = module.def_submodule("caching");
  caching.def("survey", survey, nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg());
  caching.def("objects_in", objects_in, nb::arg().none());
  bind_front(caching);
}

}  // namespace nestbuf::python::hashing
