// The tree functions whose call overhead shows on a small tree. CPython calls them directly.

#include <array>

#include "bindings.hpp"
#include "trees/descriptor_object.hpp"
#include "trees/leaf_calls.hpp"

namespace nestbuf::python {
namespace {

// The policy for each choice of options, at the index `none_is_leaf + 2 * dataclass_is_leaf`,
// plus what `registry_offset` gives.
std::array<Policy*, 12> tree_policies{};

std::size_t registry_offset(nb::handle registry) {
  if (registry.is_none()) return 0;
  if (registry.equal(nb::str("jax"))) return 4;
  if (registry.equal(nb::str("torch"))) return 8;
  throw UsageError("registry is 'jax', 'torch' or None, not " + show(registry));
}

struct TreeCall {
  Objects positional;
  nb::handle is_leaf;
  Policy* policy;
};

[[noreturn]] void throw_bad_call(const char* function, const std::string& fault) {
  throw nb::type_error((function + ("() " + fault)).c_str());
}

TreeCall parse_call(const char* function, PyObject* const* args, Py_ssize_t count,
                    PyObject* names) {
  const Objects positional(args, static_cast<std::size_t>(count));
  nb::handle is_leaf;
  std::size_t policy = 3;
  for (std::size_t i = 0; names != nullptr && i < items_of(names).size(); ++i) {
    PyObject* const name = items_of(names)[i];
    PyObject* const value = args[positional.size() + i];
    const auto is = [&](const char* text) {
      return PyUnicode_CompareWithASCIIString(name, text) == 0;
    };
    if (is("is_leaf")) {
      is_leaf = value;
    } else if (is("none_is_leaf")) {
      policy -= check(PyObject_IsTrue(value)) != 0 ? 0U : 1U;
    } else if (is("dataclass_is_leaf")) {
      policy -= check(PyObject_IsTrue(value)) != 0 ? 0U : 2U;
    } else if (is("registry")) {
      policy += registry_offset(value);
    } else {
      throw_bad_call(function, "got an unexpected keyword argument " + show(name));
    }
  }
  return {positional, is_leaf.is_valid() ? is_leaf : nb::handle(Py_None), tree_policies.at(policy)};
}

// Parses the arguments of a function whose signature is `(tree, /, is_leaf=None, *, ...)`.
TreeCall parse_tree_call(const char* function, PyObject* const* args, Py_ssize_t count,
                         PyObject* names) {
  TreeCall call = parse_call(function, args, count, names);
  if (count == 2 && call.is_leaf.is_none()) {
    call.is_leaf = args[1];
  } else if (count != 1) {
    throw_bad_call(function, "takes one tree by position, and at most one is_leaf");
  }
  return call;
}

PyObject* tree_flatten(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                       PyObject* names) noexcept {
  return guarded([&] {
    const TreeCall call = parse_tree_call("tree_flatten", args, count, names);
    return flatten_to_pair(args[0], *call.policy, call.is_leaf);
  });
}

PyObject* tree_leaves(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                      PyObject* names) noexcept {
  return guarded([&] {
    const TreeCall call = parse_tree_call("tree_leaves", args, count, names);
    Refs leaves;
    static_cast<void>(flatten(args[0], *call.policy, call.is_leaf, leaves));
    return leaves.take_list(leaves.size());
  });
}

PyObject* tree_structure(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                         PyObject* names) noexcept {
  return guarded([&] {
    const TreeCall call = parse_tree_call("tree_structure", args, count, names);
    Refs leaves;
    return wrap_tape(flatten(args[0], *call.policy, call.is_leaf, leaves));
  });
}

PyObject* tree_unflatten(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count) noexcept {
  return guarded([&] {
    if (count != 2) throw_bad_call("tree_unflatten", "takes a descriptor and the leaves");
    return unflatten_iterable(args[0], args[1]);
  });
}

PyObject* tree_map(PyObject* /*module*/, PyObject* const* args, Py_ssize_t count,
                   PyObject* names) noexcept {
  return guarded([&] {
    const TreeCall call = parse_call("tree_map", args, count, names);
    if (count < 2 || PyCallable_Check(args[0]) == 0) {
      throw_bad_call("tree_map", "takes a function and at least one tree");
    }
    Refs table;
    const Tape tape = flatten(args[1], *call.policy, call.is_leaf, table);
    for (PyObject* const tree : call.positional.subspan(2)) flatten_up_to(tape, tree, table);
    call_on_leaves(args[0], table, tape.leaf_count(), call.positional.size() - 1);
    return unflatten(tape, table);
  });
}

// `tree_map` for a node's static data. A node within that data keeps its own as it is: mapping that
// too, both to split the node and to join it, would double the work with each level.
PyObject* map_static(PyObject* module, PyObject* const* args, Py_ssize_t count) noexcept {
  static thread_local bool is_mapping = false;
  if (count == 2 && is_mapping) return Py_NewRef(args[1]);
  is_mapping = true;
  PyObject* const mapped = tree_map(module, args, count, nullptr);
  is_mapping = false;
  return mapped;
}

}  // namespace

void bind_trees(nb::module_& module) {
  constexpr int kFlags = METH_FASTCALL | METH_KEYWORDS;
  static std::array<PyMethodDef, 7> functions = {{
      {"tree_flatten", erased<PyCFunction>(tree_flatten), kFlags,
       "tree_flatten(tree, /, is_leaf=None, *, none_is_leaf=True, dataclass_is_leaf=True, "
       "registry=None)\n--\n\n"
       "The list of the tree's leaves, and its descriptor. Dicts go in sorted key order."},
      {"tree_leaves", erased<PyCFunction>(tree_leaves), kFlags,
       "tree_leaves(tree, /, is_leaf=None, *, none_is_leaf=True, dataclass_is_leaf=True, "
       "registry=None)\n--\n\n"
       "The list of the tree's leaves. Dicts go in sorted key order."},
      {"tree_structure", erased<PyCFunction>(tree_structure), kFlags,
       "tree_structure(tree, /, is_leaf=None, *, none_is_leaf=True, dataclass_is_leaf=True, "
       "registry=None)\n--\n\n"
       "The tree's descriptor."},
      {"tree_unflatten", erased<PyCFunction>(tree_unflatten), METH_FASTCALL,
       "tree_unflatten(descriptor, leaves, /)\n--\n\nA tree of this structure with these leaves."},
      {"tree_map", erased<PyCFunction>(tree_map), kFlags,
       "tree_map(f, tree, /, *rest, is_leaf=None, none_is_leaf=True, dataclass_is_leaf=True, "
       "registry=None)\n"
       "--\n\nA tree like the first, of `f` on each leaf and on what the others have there."},
      {"map_static", erased<PyCFunction>(map_static), METH_FASTCALL, nullptr},
      {},
  }};
  check(PyModule_AddFunctions(module.ptr(), functions.data()));
  module.def(
      "set_tree_policy",
      [](bool none_is_leaf, bool dataclass_is_leaf, nb::handle registry, Policy& policy) {
        tree_policies.at((none_is_leaf ? 1U : 0U) + (dataclass_is_leaf ? 2U : 0U) +
                         registry_offset(registry)) = &policy;
      },
      nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace nestbuf::python
