#include "trees/walk_limits.hpp"

#include <string>
#include <vector>

#include "core/census.hpp"
#include "core/describe.hpp"
#include "trees/node.hpp"

namespace nestbuf::python {
namespace {

// The number of children, or zero if it cannot be known without taking the container apart.
std::size_t known_length(PyObject* object) noexcept {
  if (PyList_Check(object) || PyTuple_Check(object)) return items_of(object).size();
  if (PyAnySet_Check(object)) return static_cast<std::size_t>(PySet_GET_SIZE(object));
  return PyDict_Check(object) ? static_cast<std::size_t>(PyDict_GET_SIZE(object)) : 0;
}

detail::TreeSize census_of(nb::handle tree, Policy& policy, nb::handle is_leaf,
                           std::size_t walked) {
  const auto take_apart = [&](const nb::object& item, std::vector<nb::object>& children,
                              std::size_t room) {
    if (!is_leaf.is_none() && says_leaf(is_leaf, item.ptr())) return false;
    const Rule* const rule = policy.rule_for(Py_TYPE(item.ptr()));
    if (rule == nullptr) return false;
    if (room == 0 || known_length(item.ptr()) > room) return true;
    Head head;
    Refs found;
    if (!split(item, *rule, policy, head, found)) return false;
    for (PyObject* const child : found.items()) children.push_back(nb::borrow(child));
    return true;
  };
  // A faulty container is left for the walk, which reports it with its path if it gets there.
  const auto try_taking_apart = [&](const nb::object& item, auto& children, std::size_t room) {
    try {
      return take_apart(item, children, room);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      return false;
    } catch (const Error&) {
      return false;
    }
  };
  return detail::take_census(
      nb::borrow(tree), walked, [](const nb::object& item) { return item.ptr(); },
      try_taking_apart);
}

}  // namespace

std::string WalkLimits::reason(const std::string& fault, const char* field,
                               std::size_t limit) const {
  if (can_be_raised_) return detail::limit_error(fault, field, limit).reason();
  return fault + ": the limit " + field + " is " + std::to_string(limit) + " for this call";
}

void WalkLimits::throw_too_deep() const {
  const std::string fault =
      "containers are nested more than " + std::to_string(max_depth_) + " deep";
  throw DepthError(reason(fault, "max_depth", max_depth_));
}

void WalkLimits::throw_too_many_leaves() const {
  if (max_leaves_ == kMaxCount) throw_too_many_items();
  throw LimitError(reason("the tree has too many leaves", "max_leaves", max_leaves_), Path());
}

void WalkLimits::throw_too_many_containers() const {
  if (max_containers_ == kMaxCount) throw_too_many_items();
  throw LimitError(reason("the tree has too many containers", "max_nodes", max_containers_),
                   Path());
}

void WalkLimits::check_census(nb::handle tree, Policy& policy, nb::handle is_leaf,
                              std::size_t walked) const {
  // The first count ignores `is_leaf`, which may keep state and so should not get extra calls. Only
  // a tree that seems too large is counted again with it.
  detail::TreeSize size = census_of(tree, policy, Py_None, walked);
  if (size.leaves <= max_leaves_ && size.containers <= max_containers_) return;
  if (!is_leaf.is_none()) size = census_of(tree, policy, is_leaf, walked);
  if (size.leaves > max_leaves_) throw_too_many_leaves();
  if (size.containers > max_containers_) throw_too_many_containers();
}

}  // namespace nestbuf::python
