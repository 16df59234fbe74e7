// What a cached function can see of its arguments and results, though no digest or file holds it:
// which objects they are made of, and where the members of a set lie.

#include <bit>
#include <vector>

#include "cache/modes.hpp"

namespace nestbuf::python::hashing {
namespace {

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

// A set iterates in the order of its table, which depends on its history. No call of CPython's can
// make a set with a given table, so these use the structure that its header declares.
constexpr char kEmptySlot = '.';
constexpr char kMemberSlot = 'x';
constexpr char kRemovedSlot = '-';

PySetObject& as_set(nb::handle set) {
  if (!PyAnySet_Check(set.ptr())) throw nb::type_error("expected a set");
  return *reinterpret_cast<PySetObject*>(set.ptr());
}

std::span<setentry> table_of(const PySetObject& set) noexcept {
  return {set.table, static_cast<std::size_t>(set.mask) + 1};
}

nb::object slots_of_set(nb::handle set) {
  std::string slots;
  for (const setentry& entry : table_of(as_set(set))) {
    slots += entry.key == nullptr ? kEmptySlot : entry.hash == -1 ? kRemovedSlot : kMemberSlot;
  }
  return from_utf8(slots);
}

setentry removed_entry() {
  nb::set sample;
  sample.add(0);
  sample.discard(0);
  return as_set(sample).table[0];
}

nb::object set_with_slots(const nb::tuple& members, const nb::str& text, bool is_frozen) {
  const std::string slots = to_utf8(text);
  const auto empty = std::ranges::count(slots, kEmptySlot);
  const auto used = std::ranges::count(slots, kMemberSlot);
  if (slots.size() < PySet_MINSIZE || !std::has_single_bit(slots.size()) || empty == 0 ||
      used != std::ssize(items_of(members))) {
    throw UsageError("the slots do not fit the set");
  }
  std::vector<setentry> entries;
  for (const nb::handle member : members) entries.push_back({member.ptr(), nb::hash(member)});
  const setentry removed = removed_entry();
  nb::object result = own(is_frozen ? PyFrozenSet_New(nullptr) : PySet_New(nullptr));
  PySetObject& set = as_set(result);
  if (slots.size() > PySet_MINSIZE) {
    void* const table = PyMem_Calloc(slots.size(), sizeof(setentry));
    if (table == nullptr) throw std::bad_alloc();
    set.table = static_cast<setentry*>(table);
  }
  set.mask = std::ssize(slots) - 1;
  set.fill = std::ssize(slots) - empty;
  set.used = used;
  auto next = entries.begin();
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (slots[i] != kEmptySlot) set.table[i] = slots[i] == kMemberSlot ? *next++ : removed;
    if (slots[i] == kMemberSlot) Py_INCREF(set.table[i].key);
  }
  return result;
}

}  // namespace

void bind_unstored(nb::module_& bound) {
  bound.def("objects_in", objects_in, nb::arg().none());
  bound.def("slots_of_set", slots_of_set);
  bound.def("set_with_slots", set_with_slots);
}

}  // namespace nestbuf::python::hashing
