#pragma once

// Walks a tree along a tape, under the checks of one of the libraries that the drop-ins replace.
// The core decides whether two containers match. This adds what only Python knows: which class
// derives from which, and which keys are equal.
//
// The drop-ins' rules keep two conventions. Static data, if any, is the container itself. A
// composite is a record of one field whose rule has `match_static`.

#include <cstdint>
#include <optional>

#include "nest/match.hpp"
#include "trees/tape.hpp"

namespace nestbuf::python::dropins {

/// In all but `same`, a leaf of the tape matches any subtree.
enum class Check : std::uint8_t {
  same,
  shallow,         ///< tf.nest's assertion, which pairs children by position.
  shallow_by_key,  ///< The same checks, with the children that tf.nest fetches.
  data_shallow,    ///< tf.data's: a container must be an instance of the tape's class.
  tree_shallow,    ///< dm-tree's: so must a list, and keys must come in one order.
  tree_paths,      ///< dm-tree's maps: the tree need only have every path.
};

struct Fault {
  detail::Mismatch::Reason reason;
  nb::object path;
  nb::object positions;    // Of the child taken at each level of the tape.
  nb::object found;        // What the tree has there.
  nb::object missing_key;  // Null unless one was looked for.
};

/// Appends, for each leaf of `tape`, the subtree that `tree` has there, or returns the first fault.
/// Without `check_types`, `data_shallow` does not look into a dict, and gives None for its leaves.
[[nodiscard]] std::optional<Fault> pair_up(const Tape& tape, nb::handle tree, Check check,
                                           bool check_types, Refs& subtrees);

[[nodiscard]] inline bool is_node(Policy& policy, nb::handle object) {
  const Rule* const rule = policy.rule_for(Py_TYPE(object.ptr()));
  if (rule == nullptr || !rule->choose.is_valid()) return rule != nullptr;
  const nb::object choose = rule->choose;
  return !choose(object).is_none();
}

/// As `split`, by the policy's rule. False for a leaf.
[[nodiscard]] inline bool split_node(nb::handle object, Policy& policy, Head& head,
                                     Refs& children) {
  const Rule* const rule = policy.rule_for(Py_TYPE(object.ptr()));
  return rule != nullptr && split(object, *rule, policy, head, children);
}

}  // namespace nestbuf::python::dropins
