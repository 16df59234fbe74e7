// What every call of a cached function goes through: binding its arguments, checking that what it
// reaches was not assigned to, and the whole of a hit on scalars. _core.pyi describes the tuples.

#include <array>

#include "cache/modes.hpp"
#include "hash/hasher.hpp"

namespace nestbuf::python::hashing {
namespace {

// Borrowed, or null.
PyObject* item_of(PyObject* dict, PyObject* key) {
  PyObject* const item = PyDict_GetItemWithError(dict, key);
  if (item == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  return item;
}

nb::handle lasting_name(const char* name) {
  return own(PyUnicode_InternFromString(name)).release();
}

// Adds a value for each parameter. False if the call does not fit. `keywords` may be null.
bool bind_arguments(nb::handle signature, Objects args, PyObject* keywords, Refs& values) {
  const Objects parts = items_of(signature);
  const Objects names = items_of(parts[0]);
  const std::size_t unnamed = PyLong_AsSize_t(parts[2]);
  const std::size_t given = std::min(args.size(), PyLong_AsSize_t(parts[3]));
  const bool takes_more_args = parts[4] == Py_True;
  if (given < args.size() && !takes_more_args) return false;
  values.add_borrowed(args.first(given));

  const bool has_keywords = keywords != nullptr && PyDict_GET_SIZE(keywords) > 0;
  const nb::object left = has_keywords ? own(PyDict_Copy(keywords)) : nb::object();
  for (std::size_t i = 0; i < names.size(); ++i) {
    PyObject* value = has_keywords && i >= unnamed ? item_of(keywords, names[i]) : nullptr;
    if (value != nullptr && i < given) return false;
    if (i < given) continue;
    if (value != nullptr) check(PyDict_DelItem(left.ptr(), names[i]));
    if (value == nullptr) value = item_of(parts[1], names[i]);
    if (value == nullptr) return false;
    values.add(nb::borrow(value));
  }
  if (takes_more_args) values.add(tuple_of(args.subspan(given)));
  if (parts[5] != Py_True) return !has_keywords || PyDict_GET_SIZE(left.ptr()) == 0;
  values.add(has_keywords ? left : nb::dict());
  return true;
}

// False for anything but a short scalar, or an empty tuple or dict.
bool add_scalar(PyObject* value, detail::Hasher& hasher) {
  const PyTypeObject* const type = Py_TYPE(value);
  if (type == &PyLong_Type) {
    int overflow = 0;
    hasher.add('i', PyLong_AsLongLongAndOverflow(value, &overflow));
    return overflow == 0;
  }
  if (type == &PyFloat_Type) {
    hasher.add('f', std::bit_cast<std::uint64_t>(PyFloat_AS_DOUBLE(value)));
  } else if (type == &PyUnicode_Type) {
    const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(value));
    const auto width = static_cast<std::size_t>(PyUnicode_KIND(value));
    hasher.add('s', size, width);
    hasher.add_bytes({static_cast<const char*>(PyUnicode_DATA(value)), size * width});
  } else if (value == Py_None || type == &PyBool_Type) {
    hasher.add('c', std::bit_cast<std::uintptr_t>(value));
  } else if ((type == &PyTuple_Type || type == &PyDict_Type) && PyObject_Size(value) == 0) {
    hasher.add('e', std::bit_cast<std::uintptr_t>(type));
  } else {
    return false;
  }
  return true;
}

// None unless the call fits and has only scalars.
nb::object scalar_key(nb::handle signature, nb::handle args, nb::handle keywords) {
  Refs values;
  if (!bind_arguments(signature, items_of(args), keywords.ptr(), values)) return nb::none();
  if (values.size() == 1 && PyLong_CheckExact(values.top())) return nb::borrow(values.top());
  detail::Hasher hasher;
  for (PyObject* const value : values.items()) {
    if (!add_scalar(value, hasher)) return nb::none();
  }
  const Digest digest = hasher.finish();
  return nb::bytes(&digest, sizeof digest);
}

bool guard_holds(Objects guard) {
  PyObject* holder = guard[0];
  PyObject* const name = guard[1];
  PyObject* const expected = guard.size() > 2 ? guard[2] : nullptr;
  if (PyCell_Check(holder)) return PyCell_GET(holder) == expected;
  if (PyFunction_Check(holder)) {
    return PyFunction_GET_CODE(holder) == name &&
           or_none(PyFunction_GET_DEFAULTS(holder)).is(expected) &&
           or_none(PyFunction_GET_KW_DEFAULTS(holder)).is(guard[3]);
  }
  if (PyType_Check(holder)) {
    const auto* const type = reinterpret_cast<PyTypeObject*>(holder);
    if (name == Py_Ellipsis) return type->tp_bases == expected;
    holder = type->tp_dict;
  }
  if (name == Py_None) return PyDict_Size(holder) == PyLong_AsSsize_t(expected);
  return item_of(holder, name) == expected;
}

bool guards_hold(nb::handle guards) {
  return std::ranges::all_of(items_of(guards),
                             [](PyObject* guard) { return guard_holds(items_of(guard)); });
}

// The result, or null if the package has to look for it.
nb::object take_shortcut(Objects shortcut, PyObject* args, PyObject* keywords) {
  static const nb::handle kMoveToEnd = lasting_name("move_to_end");
  PyObject* const digest = item_of(shortcut[2], scalar_key(shortcut[0], args, keywords).ptr());
  if (digest == nullptr || !guards_hold(shortcut[1])) return {};
  const nb::object entry = nb::borrow(item_of(shortcut[3], digest));
  if (!entry.is_valid() || PyDict_GET_SIZE(items_of(entry)[2]) > 0) return {};
  static_cast<void>(own(PyObject_CallMethodOneArg(shortcut[3], kMoveToEnd.ptr(), digest)));
  const Py_ssize_t hits = PyLong_AsSsize_t(PyList_GET_ITEM(shortcut[4], 0));
  check(PyList_SetItem(shortcut[4], 0, own(PyLong_FromSsize_t(hits + 1)).release().ptr()));
  const nb::handle copy = items_of(entry)[1];
  return copy.is_none() ? nb::borrow(items_of(entry)[0]) : copy();
}

PyObject* call_front(PyObject* self, PyObject* args, PyObject* keywords) noexcept {
  try {
    static const nb::handle kShortcut = lasting_name("_shortcut");
    static const nb::handle kCall = lasting_name("_call");
    nb::object result;
    if (const nb::object shortcut = own(PyObject_GetAttr(self, kShortcut.ptr()));
        !shortcut.is_none()) {
      result = take_shortcut(items_of(shortcut), args, keywords);
    }
    if (result.is_valid()) return result.release().ptr();
    const nb::object named = keywords != nullptr ? nb::borrow(keywords) : nb::dict();
    const std::array<PyObject*, 3> stack = {self, args, named.ptr()};
    return PyObject_VectorcallMethod(kCall.ptr(), stack.data(), stack.size(), nullptr);
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

PyObject* digest_text(PyObject* /*module*/, PyObject* text) noexcept {
  return guarded([&] {
    const auto hex = [](std::string_view bytes) {
      return from_utf8(detail::hash_of(std::as_bytes(std::span(bytes))).hex());
    };
    if (!PyBytes_Check(text)) return hex(to_utf8(text));
    return hex({PyBytes_AS_STRING(text), static_cast<std::size_t>(Py_SIZE(text))});
  });
}

}  // namespace

void bind_front(nb::module_& bound) {
  std::array<PyType_Slot, 2> slots = {{{Py_tp_call, erased(call_front)}, {}}};
  PyType_Spec spec = {"nestbuf._core.caching.Front", sizeof(PyObject), 0,
                      Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots.data()};
  bound.attr("Front") = own(PyType_FromSpec(&spec));

  static std::array<PyMethodDef, 2> functions = {{{"digest", digest_text, METH_O, nullptr}, {}}};
  check(PyModule_AddFunctions(bound.ptr(), functions.data()));
  bound.def("holds", [](const nb::list& guards) { return guards_hold(guards); });
  bound.def("scalar_key", [](const nb::tuple& signature, const nb::tuple& args,
                             const nb::dict& named) { return scalar_key(signature, args, named); });
  bound.def("bind", [](const nb::tuple& signature, const nb::tuple& args, const nb::dict& named) {
    Refs values;
    const bool fits = bind_arguments(signature, items_of(args), named.ptr(), values);
    return fits ? values.take_tuple(values.size()) : nb::none();
  });
}

}  // namespace nestbuf::python::hashing
