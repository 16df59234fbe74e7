#include "trees/node.hpp"

#include "core/text.hpp"
#include "nestbuf/flatten.hpp"
#include "trees/table.hpp"

namespace nestbuf::python {
namespace {

void push_items(Objects items, Head& head, Refs& children) {
  head.count = to_count(items.size());
  PyObject** slot = children.extend(items.size()) + items.size();
  for (PyObject* const item : items) *--slot = Py_NewRef(item);
}

// `values` are in insertion order, and are moved.
void push_values(Objects keys, Refs& values, const Policy& policy, Head& head, Refs& children) {
  const std::size_t count = head.count = to_count(keys.size());
  head.keys = policy.keys_for(keys);
  const auto positions = Keys::of(head.keys).positions();
  PyObject** const slots = children.extend(count);
  for (std::size_t nth = 0; nth < count; ++nth) {
    slots[count - 1 - positions[nth]] = values.items()[nth];
  }
  values.drop(count);
}

[[gnu::noinline]] void push_borrowed(Objects keys, Objects values, const Policy& policy, Head& head,
                                     Refs& children) {
  Refs held;
  held.add_borrowed(values);
  push_values(keys, held, policy, head, children);
}

void push_dict(PyObject* dict, const Policy& policy, Head& head, Refs& children) {
  const DictEntries entries(dict);
  const Objects values = entries.values();
  const std::size_t count = values.size();
  const nb::handle known = cached_keys(entries.keys());
  if (!known.is_valid()) {
    push_borrowed(entries.keys(), values, policy, head, children);
    return;
  }
  head.count = static_cast<std::uint32_t>(count);
  head.keys = nb::borrow(known);
  PyObject** slot = children.extend(count) + count;
  for (const std::uint32_t nth : Keys::of(known).order()) *--slot = Py_NewRef(values[nth]);
}

void push_mapping(PyObject* mapping, const Policy& policy, Head& head, Refs& children) {
  const nb::object keys = own(PySequence_Tuple(mapping));
  Refs values;
  Py_ssize_t cursor = 0;
  // Unless its keys were moved, an OrderedDict has the order of the dict beneath it.
  bool in_step = PyODict_CheckExact(mapping);
  for (PyObject* const key : items_of(keys)) {
    PyObject* next = nullptr;
    PyObject* value = nullptr;
    in_step = in_step && PyDict_Next(mapping, &cursor, &next, &value) != 0 && next == key;
    values.add(in_step ? nb::borrow(value) : own(PyObject_GetItem(mapping, key)));
  }
  push_values(items_of(keys), values, policy, head, children);
}

void push_fields(PyObject* record, Head& head, Refs& children) {
  head.keys = head.rule->fields;
  Keys& fields = Keys::of(head.keys);
  if (!PyTuple_Check(record)) {
    Refs values;
    for (PyObject* const field : fields.inserted())
      values.add(own(PyObject_GetAttr(record, field)));
    push_items(values.items(), head, children);
    return;
  }
  push_items(items_of(record), head, children);
  if (head.count != fields.size()) {
    throw UsageError(detail::printable(head.rule->name) + " has " +
                     detail::count_of(fields.size(), "field", "fields") + " but " +
                     detail::count_of(head.count, "item", "items"));
  }
}

void push_children(PyObject* source, const Policy& policy, Head& head, Refs& children) {
  const Kind kind = head.rule->kind;
  if (kind == Kind::dict) {
    if (PyDict_CheckExact(source)) {
      push_dict(source, policy, head, children);
    } else {
      push_mapping(source, policy, head, children);
    }
  } else if (kind == Kind::record) {
    push_fields(source, head, children);
  } else if (kind == Kind::composite) {
    push_items({&source, 1}, head, children);
  } else if (PyList_CheckExact(source) || PyTuple_CheckExact(source)) {
    push_items(items_of(source), head, children);
  } else {
    push_items(items_of(own(PySequence_Tuple(source))), head, children);
  }
}

nb::object take_container(const Head& head, Refs& values) {
  if (head.rule->kind == Kind::list) return values.take_list(head.count);
  if (head.rule->kind == Kind::composite) return nb::steal(values.pop());
  if (head.rule->kind != Kind::dict) return values.take_tuple(head.count);
  nb::object dict = Keys::of(head.keys).make_dict(values.items().last(head.count));
  for (std::size_t i = 0; i < head.count; ++i) {
    PyObject* const value = values.pop();
    Py_DECREF(value);
  }
  return dict;
}

bool same_static(const Head& a, const Head& b) {
  return equal_objects(or_none(a.static_data), or_none(b.static_data));
}

bool same_slots(const Head& a, const Head& b) {
  if (a.count != b.count || a.keys.is_valid() != b.keys.is_valid()) return false;
  return a.keys.is(b.keys) || same_keys(Keys::of(a.keys), Keys::of(b.keys));
}

[[gnu::noinline]] bool split_by_rule(nb::handle object, const Rule& rule, const Policy& policy,
                                     Head& head, Refs& children) {
  if (rule.choose.is_valid()) {
    const nb::object chosen = rule.choose(object);
    if (chosen.is_none()) return false;
    head.set_rule(*to_rule(chosen), object.type());
  }
  nb::object parts;
  if (head.rule->split.is_valid()) {
    parts = own(PyObject_CallOneArg(head.rule->split.ptr(), object.ptr()));
    if (!PyTuple_Check(parts.ptr()) || items_of(parts).size() != 2) {
      throw UsageError("a flatten function must return a pair (children, static data)");
    }
    object = items_of(parts)[0];
    if (items_of(parts)[1] != Py_None) head.static_data = nb::borrow(items_of(parts)[1]);
  }
  push_children(object.ptr(), policy, head, children);
  return true;
}

}  // namespace

bool split(nb::handle object, const Rule& rule, const Policy& policy, Head& head, Refs& children) {
  head.set_rule(rule, object.type());
  if (Py_TYPE(object.ptr()) != rule.plain_type) {
    return split_by_rule(object, rule, policy, head, children);
  }
  if (rule.kind == Kind::dict) {
    push_dict(object.ptr(), policy, head, children);
  } else {
    push_items(items_of(object), head, children);
  }
  return true;
}

void throw_too_many_items() { throw LimitError("a tree is past the limit of 2^31 - 1 items"); }

void join(const Head& head, Refs& values) {
  nb::object container = take_container(head, values);
  if (head.rule->join.is_valid()) {
    container = head.rule->join(head.type, or_none(head.static_data), container);
  }
  values.add(std::move(container));
}

bool same_head(const Head& a, const Head& b) {
  if (!a.type.is(b.type) || a.rule->kind != b.rule->kind || !same_slots(a, b)) return false;
  if (a.rule->ordered && a.keys.is_valid() &&
      !std::ranges::equal(Keys::of(a.keys).positions(), Keys::of(b.keys).positions())) {
    return false;
  }
  return same_static(a, b);
}

void match_head(const Head& wanted, const Head* found) {
  const bool slots_agree = found != nullptr && same_slots(wanted, *found);
  if (!slots_agree || found->rule != wanted.rule) {
    // The core decides which containers match. Keys that are known to agree are left out.
    const Descriptor first = to_level(&wanted, !slots_agree);
    const Descriptor second = to_level(found, !slots_agree);
    try {
      assert_same_structure(first, second);
    } catch (const StructureError& error) {
      throw StructureError(error.code(), error.reason());
    }
  }
  if (!slots_agree) {
    throw StructureError(ErrorCode::structure_mismatch,
                         "the structures differ: their keys print alike but are not equal");
  }
  if (!wanted.rule->match_static && !found->rule->match_static) return;
  if (!wanted.type.is(found->type)) {
    throw StructureError(ErrorCode::type_mismatch, "the structures differ: " + show(wanted.type) +
                                                       " against " + show(found->type));
  }
  if (!same_static(wanted, *found)) {
    throw StructureError(ErrorCode::structure_mismatch,
                         "the structures differ: static data " + show(or_none(wanted.static_data)) +
                             " against " + show(or_none(found->static_data)));
  }
}

}  // namespace nestbuf::python
