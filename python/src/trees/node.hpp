#pragma once

// One container at a time: taking it apart, rebuilding it and comparing it.

#include <cstdint>

#include "trees/keys.hpp"
#include "trees/policy.hpp"

namespace nestbuf::python {

/// All of a container but its children.
struct Head {
  const Rule* rule = nullptr;
  nb::object rule_owner;
  nb::object type;
  nb::object keys;         // `Keys`, for a dict or record.
  nb::object static_data;  // Null if there is none, never None.
  std::uint32_t count = 0;

  void set_rule(const Rule& chosen, nb::handle cls) {
    rule = &chosen;
    rule_owner = nb::borrow(chosen.self);
    type = nb::borrow(cls);
  }
  /// The key, field name or index of a child.
  [[nodiscard]] nb::object key(std::size_t position) const {
    return keys.is_valid() ? nb::borrow(Keys::of(keys).at(position))
                           : own(PyLong_FromSize_t(position));
  }
};

/// Fills `head`, and pushes the children of `object` with the first on top. So no later change to
/// the container reaches the caller. False if the rule's `choose` calls the object a leaf.
[[nodiscard]] bool split(nb::handle object, const Rule& rule, const Policy& policy, Head& head,
                         Refs& children);

/// Asks a user's `is_leaf`.
[[nodiscard]] inline bool says_leaf(nb::handle is_leaf, PyObject* object) {
  return check(PyObject_IsTrue(own(PyObject_CallOneArg(is_leaf.ptr(), object)).ptr())) != 0;
}

/// Replaces the top `head.count` values, the last child on top, by their container.
void join(const Head& head, Refs& values);

/// Whether both are of one class, with equal keys and static data.
[[nodiscard]] bool same_head(const Head& a, const Head& b);

/// Throws `StructureError`, with no path, unless the children of both can be paired by position.
/// Null stands for a leaf.
void match_head(const Head& wanted, const Head* found);

[[noreturn]] void throw_too_many_items();

/// Throws `LimitError` for more items than a descriptor can count.
[[nodiscard]] inline std::uint32_t to_count(std::size_t count) {
  if (count > INT32_MAX) throw_too_many_items();
  return static_cast<std::uint32_t>(count);
}

}  // namespace nestbuf::python
