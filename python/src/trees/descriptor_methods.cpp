#include <optional>
#include <utility>

#include "core/describe.hpp"
#include "nestbuf/builder.hpp"
#include "package.hpp"
#include "trees/descriptor_object.hpp"
#include "trees/table.hpp"

namespace nestbuf::python {
namespace {

void ignore_step(const Step& /*step*/) {}

nb::object list_subtrees(nb::handle self, nb::handle tree) {
  Refs subtrees;
  flatten_up_to(tape_of(self), tree, subtrees);
  return subtrees.take_list(subtrees.size());
}

nb::object list_paths(nb::handle self) {
  const Tape& tape = tape_of(self);
  Refs paths;
  const auto begin = [&](const Step* step, std::span<const Level> levels) {
    if (step == nullptr) paths.add(path_tuple(tape, levels));
  };
  walk(tape, begin, ignore_step);
  return paths.take_list(paths.size());
}

nb::object list_keys(nb::handle self) {
  const Tape& tape = tape_of(self);
  Refs keys;
  if (!tape.steps.empty() && tape.steps[0].rule->kind != Kind::composite) {
    for (std::size_t i = 0; i < tape.steps[0].count; ++i) keys.add(tape.steps[0].key(i));
  }
  return keys.take_list(keys.size());
}

nb::object list_children(nb::handle self) {
  const Tape& tape = tape_of(self);
  Refs children;
  std::optional<TapeWriter> writer;
  const auto begin = [&](const Step* step, std::span<const Level> levels) {
    if (levels.empty()) return;
    TapeWriter& child = writer ? *writer : writer.emplace(*tape.policy);
    if (step == nullptr) {
      child.leaf();
    } else {
      child.container(Head(*step));
    }
    if (child.next()) return;
    children.add(wrap_tape(child.finish()));
    writer.reset();
  };
  walk(tape, begin, ignore_step);
  return children.take_list(children.size());
}

nb::object show_descriptor(nb::handle self) {
  const Descriptor table =
      to_table(tape_of(self),
               {[](const Head& head) { return Builder<>().add(show(head.static_data)).finish(); }});
  return from_utf8("Descriptor(" + to_string(table) + ")");
}

// A pickle lists the tree in flatten order: None for a leaf, and for a container its class, its
// keys in insertion order, its number of children and its static data.
nb::object reduce_descriptor(nb::handle self) {
  const Tape& tape = tape_of(self);
  nb::list items;
  const auto begin = [&](const Step* step, std::span<const Level>) {
    if (step == nullptr) {
      items.append(nb::none());
      return;
    }
    Refs keys;
    if (step->keys.is_valid()) keys.add_borrowed(Keys::of(step->keys).inserted());
    items.append(nb::make_tuple(step->type, keys.take_tuple(keys.size()), step->count,
                                step->static_data.is_valid() ? step->static_data : nb::none()));
  };
  walk(tape, begin, ignore_step);
  return nb::make_tuple(Package::get().restore_descriptor,
                        nb::make_tuple(tape.policy->name(), items));
}

Head restore_head(Policy& policy, nb::handle item) {
  PyObject* cls = nullptr;
  PyObject* keys = nullptr;
  PyObject* static_data = nullptr;
  Py_ssize_t count = 0;
  if (PyArg_Parse(item.ptr(), "(O!O!nO)", &PyType_Type, &cls, &PyTuple_Type, &keys, &count,
                  &static_data) == 0) {
    throw nb::python_error();
  }
  Head head;
  if (static_data != Py_None) head.static_data = nb::borrow(static_data);
  const nb::object held_keys = nb::borrow(keys);
  const nb::object held_class = nb::borrow(cls);
  const Rule* const rule = policy.rule_for(reinterpret_cast<PyTypeObject*>(cls));
  if (rule == nullptr) throw UsageError(show(cls) + " is not a node here: register it first");
  head.set_rule(*rule, cls);
  head.count = to_count(static_cast<std::size_t>(count));
  head.keys = rule->kind == Kind::dict ? policy.keys_for(items_of(keys)) : rule->fields;
  const bool fits = head.keys.is_valid() ? head.count == items_of(keys).size() &&
                                               std::ranges::equal(Keys::of(head.keys).inserted(),
                                                                  items_of(keys), equal_objects)
                                         : rule->kind != Kind::composite || head.count == 1;
  if (!fits) throw UsageError(show(cls) + " has other fields than when it was pickled");
  return head;
}

nb::object restore_descriptor(Policy& policy, const nb::tuple& items) {
  TapeWriter writer(policy);
  bool open = true;
  for (PyObject* const item : items_of(items)) {
    if (!open) throw CorruptError("a pickled descriptor goes on after its end");
    if (item == Py_None) {
      writer.leaf();
    } else {
      writer.container(restore_head(policy, item));
    }
    open = writer.next();
  }
  if (open) throw CorruptError("a pickled descriptor is cut off");
  return wrap_tape(writer.finish());
}

}  // namespace

void bind_descriptor_methods(nb::module_& module, nb::handle type) {
  const auto method = [&](const char* name, auto function, const auto&... extra) {
    nb::cpp_function_def(function, nb::scope(type), nb::name(name), nb::is_method(), extra...);
  };
  const auto property = [&](const char* name, auto getter, const char* doc) {
    type.attr(name) = nb::handle(reinterpret_cast<PyObject*>(&PyProperty_Type))(
        nb::cpp_function(getter), nb::none(), nb::none(), doc);
  };
  method("flatten_up_to", list_subtrees, nb::arg("tree").none(),
         "For each leaf of this structure, the subtree that `tree` has there.");
  method("paths", list_paths, "The path of each leaf: a tuple of keys, field names and indices.");
  method("keys", list_keys, "The root's keys, field names or indices, in flatten order.");
  method("children", list_children, "The descriptors of the root's children, in flatten order.");
  method("__repr__", show_descriptor);
  method("__reduce__", reduce_descriptor);
  property(
      "num_leaves", [](nb::handle self) { return tape_of(self).leaf_count(); },
      "The number of leaves.");
  property(
      "type",
      [](nb::handle self) -> nb::object {
        const Tape& tape = tape_of(self);
        return tape.steps.empty() ? nb::none() : tape.steps[0].type;
      },
      "The class of the root, or None for a leaf.");
  module.def("restore_descriptor", restore_descriptor);
}

}  // namespace nestbuf::python
