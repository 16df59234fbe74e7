// The `dropins` submodule, which _core.pyi describes.

#include "bindings.hpp"
#include "core/text.hpp"
#include "dropins/pairing.hpp"
#include "package.hpp"
#include "trees/descriptor_object.hpp"
#include "trees/leaf_calls.hpp"

namespace nestbuf::python {
namespace dropins {
namespace {

const char* name_of(detail::Mismatch::Reason reason) noexcept {
  switch (reason) {
    case detail::Mismatch::Reason::leaf: return "leaf";
    case detail::Mismatch::Reason::type: return "type";
    case detail::Mismatch::Reason::keys: return "keys";
    case detail::Mismatch::Reason::length: return "length";
    case detail::Mismatch::Reason::composite: break;
  }
  return "composite";
}

nb::object to_python(const Fault& fault) {
  return Package::get().fault_class(name_of(fault.reason), fault.path, fault.positions, fault.found,
                                    or_none(fault.missing_key));
}

// Raises the exception that this Python function words.
template <class... Args>
[[noreturn]] void raise_worded(nb::handle function, Args... arguments) {
  const nb::object error = function(arguments...);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

nb::object subtrees_or_fault(nb::handle descriptor, nb::handle tree, Check check,
                             bool check_types) {
  Refs subtrees;
  const auto fault = pair_up(tape_of(descriptor), tree, check, check_types, subtrees);
  return fault ? to_python(*fault) : subtrees.take_list(subtrees.size());
}

nb::object pack(nb::handle policy, nb::handle structure, nb::handle flat) {
  Refs old_leaves;
  const Tape tape = flatten(structure, nb::cast<Policy&>(policy), Py_None, old_leaves);
  Refs leaves;
  leaves.add_borrowed(items_of(own(PySequence_Fast(flat.ptr(), "expected a sequence"))));
  if (leaves.size() != old_leaves.size()) {
    raise_worded(Package::get().wrong_count_error, policy, structure, old_leaves.size(), flat);
  }
  return unflatten(tape, leaves);
}

nb::object map(nb::handle policy, nb::handle function, const nb::tuple& structures,
               nb::handle check_types) {
  const Objects trees = items_of(structures);
  if (trees.empty()) throw UsageError("there is no structure to map over");
  Refs table;
  const Tape tape = flatten(trees[0], nb::cast<Policy&>(policy), Py_None, table);
  for (const nb::handle other : trees.subspan(1)) {
    const bool types_count = check(PyObject_IsTrue(check_types.ptr())) != 0;
    if (const auto fault = pair_up(tape, other, Check::same, types_count, table)) {
      raise_worded(Package::get().not_same_error, policy, nb::handle(trees[0]), other,
                   to_python(*fault));
    }
  }
  call_on_leaves(function.ptr(), table, tape.leaf_count(), trees.size());
  return unflatten(tape, table);
}

nb::object keyed_children(Policy& policy, nb::handle object) {
  Head head;
  Refs children;
  if (!split_node(object, policy, head, children)) return nb::none();
  nb::list items;
  for (std::size_t position = 0; position < head.count; ++position) {
    const nb::object child = nb::steal(children.pop());
    items.append(nb::make_tuple(head.key(position), child));
  }
  return items;
}

nb::object rebuild(Policy& policy, nb::handle node, nb::handle children) {
  Head head;
  Refs values;
  if (!split_node(node, policy, head, values)) throw UsageError("a leaf has no children");
  const nb::object given = own(PySequence_Tuple(children.ptr()));
  const std::uint32_t count = to_count(items_of(given).size());
  if (head.keys.is_valid() && count != head.count) {
    throw UsageError("expected " + detail::count_of(head.count, "child", "children") + ", not " +
                     std::to_string(count));
  }
  head.count = count;
  values.add_borrowed(items_of(given));
  join(head, values);
  return nb::steal(values.pop());
}

}  // namespace
}  // namespace dropins

void bind_dropins(nb::module_& module) {
  using namespace nb::literals;
  using dropins::Check;
  nb::module_ part = module.def_submodule("dropins");
  nb::enum_<Check>(part, "Check")
      .value("SAME", Check::same)
      .value("SHALLOW", Check::shallow)
      .value("SHALLOW_BY_KEY", Check::shallow_by_key)
      .value("DATA_SHALLOW", Check::data_shallow)
      .value("TREE_SHALLOW", Check::tree_shallow)
      .value("TREE_PATHS", Check::tree_paths);
  part.def("pair", dropins::subtrees_or_fault, "descriptor"_a, "tree"_a.none(), "check"_a,
           "check_types"_a);
  part.def("pack", dropins::pack, "policy"_a, "structure"_a.none(), "flat"_a);
  part.def("map", dropins::map, "policy"_a, "function"_a, "structures"_a, "check_types"_a.none());
  part.def("is_node", dropins::is_node, "policy"_a, "value"_a.none());
  part.def("items", dropins::keyed_children, "policy"_a, "value"_a.none());
  part.def("rebuild", dropins::rebuild, "policy"_a, "node"_a.none(), "children"_a);
}

}  // namespace nestbuf::python
