#include "dropins/pairing.hpp"

#include <utility>

#include "package.hpp"
#include "trees/table.hpp"

namespace nestbuf::python::dropins {
namespace {

using detail::Relation;
using Reason = detail::Mismatch::Reason;

// The class of a container. For a proxy, it is the class of what the proxy wraps.
nb::object class_of(const Head& head) {
  return head.static_data.is_valid() ? nb::getattr(head.static_data, "__class__") : head.type;
}

// Compares keys as a dict does, so 1 equals 1.0 and True.
bool equal_keys(const Head& a, const Head& b) {
  if (a.count != b.count) return false;
  if (a.keys.is(b.keys)) return true;
  for (std::size_t position = 0; position < a.count; ++position) {
    if (!equal_objects(a.key(position), b.key(position))) return false;
  }
  return true;
}

std::optional<Reason> core_fault(const Head& a, const Head& b, Relation relation, bool check_types,
                                 bool keys_agree) {
  const bool with_keys = !keys_agree || a.keys.is_valid() != b.keys.is_valid();
  const Descriptor first = to_level(&a, with_keys);
  const Descriptor second = to_level(&b, with_keys);
  const auto mismatch =
      detail::find_mismatch(first, second, relation, {.check_types = check_types});
  if (mismatch) return mismatch->reason;
  // The core sees only the `repr` of a foreign key, so Python's own comparison has the last word.
  const bool keys_count = a.rule->kind == Kind::dict && (check_types || relation != Relation::same);
  return keys_count && !keys_agree ? std::optional(Reason::keys) : std::nullopt;
}

class Pairing {
 public:
  Pairing(const Tape& tape, Check check, bool check_types) noexcept
      : tape_(tape), check_(check), check_types_(check_types) {}

  std::optional<Fault> run(nb::handle tree, Refs& subtrees) {
    pending_.add(nb::borrow(tree));
    const auto begin = [&](const Step* step, std::span<const Level> levels) {
      if (failed_) return;
      item_ = nb::steal(pending_.pop());
      levels_ = levels;
      if (step != nullptr) {
        enter(*step);
      } else if (check_ == Check::same && item_.is_valid() && is_node(*tape_.policy, item_)) {
        fail(Reason::leaf);
      } else {
        subtrees.add(item_.is_valid() ? std::move(item_) : nb::none());
      }
    };
    walk(tape_, begin, [&](const Step& step) { failed_ = failed_ || &step == fails_after_; });
    return std::move(fault_);
  }

 private:
  [[nodiscard]] bool split_item(Head& head) {
    if (split_node(item_, *tape_.policy, head, pending_)) return true;
    // dm-tree takes the items of any iterable, such as an array.
    return check_ == Check::tree_paths &&
           split_node(own(PySequence_Tuple(item_.ptr())), *tape_.policy, head, pending_);
  }

  // Leaves one item on `pending_` for each child of the step. Null stands for none to compare.
  void enter(const Step& step) {
    if (!item_.is_valid()) {
      push_absent(step.count);
      return;
    }
    Head head;
    if (!split_item(head)) {
      fail(Reason::leaf);
      return;
    }
    const bool keys_agree = equal_keys(step, head);
    const bool alike = keys_agree && head.rule == step.rule && head.type.is(step.type);
    if (!alike || step.rule->match_static) {
      if (const auto reason = node_fault(step, head, keys_agree)) {
        fail(*reason);
        return;
      }
    }
    if (check_ == Check::data_shallow && !check_types_ && step.rule->kind == Kind::dict) {
      static_cast<void>(pending_.take_tuple(head.count));
      push_absent(step.count);
    } else if (!keys_agree) {
      line_up(step, head);
    }
  }

  // Why two containers do not match. It leaves out the faults that the library being replaced
  // reports only after it has compared their children.
  [[nodiscard]] std::optional<Reason> node_fault(const Head& a, const Head& b,
                                                 bool keys_agree) const {
    if (a.rule->match_static != b.rule->match_static) return Reason::type;
    if (a.rule->match_static) {
      const nb::object verdict = Package::get().composites_match(a.static_data, b.static_data);
      return verdict.is(Py_True) ? std::nullopt : std::optional(Reason::composite);
    }
    if (check_ == Check::tree_paths) return std::nullopt;
    if (check_ == Check::same) {
      const auto reason = core_fault(a, b, Relation::same, check_types_, keys_agree);
      return reason == Reason::length ? std::nullopt : reason;
    }
    const bool other_class =
        check_types_ && check(PyObject_IsSubclass(class_of(b).ptr(), class_of(a).ptr())) == 0;
    const bool needs_instance = check_ == Check::data_shallow ||
                                (check_ == Check::tree_shallow && a.rule->kind == Kind::list);
    if (other_class && needs_instance) return Reason::type;
    const auto reason = core_fault(a, b, Relation::shallow, other_class, keys_agree);
    const bool keys_count =
        check_ == Check::shallow || (check_ == Check::data_shallow && check_types_);
    return reason == Reason::keys && !keys_count ? std::nullopt : reason;
  }

  // Replaces the children of `head` by the counterpart of each child of the step.
  void line_up(const Step& step, const Head& head) {
    const nb::object reversed = pending_.take_tuple(head.count);
    const auto child = [&](std::size_t position) {
      return Py_NewRef(items_of(reversed)[head.count - 1 - position]);
    };
    push_absent(step.count);
    const auto slot = [&](std::size_t position) -> PyObject*& {
      return pending_.items()[pending_.size() - 1 - position];
    };
    if (check_ == Check::same || check_ == Check::shallow || check_ == Check::data_shallow) {
      for (std::size_t i = 0; i < std::min(step.count, head.count); ++i) slot(i) = child(i);
      if (step.count != head.count) fail_after(step, Reason::length);
      return;
    }
    const nb::dict positions;
    for (std::size_t i = 0; i < head.count; ++i) positions[head.key(i)] = i;
    std::size_t earliest = 0;
    for (std::size_t i = 0; i < step.count; ++i) {
      const nb::object key = step.key(i);
      const auto found = nb::cast<std::size_t>(positions.attr("get")(key, head.count));
      if (found == head.count || found < earliest) {
        fail_after(step, Reason::keys, key);
        return;
      }
      slot(i) = child(found);
      if (check_ == Check::tree_shallow) earliest = found + 1;
    }
  }

  void push_absent(std::size_t count) { std::fill_n(pending_.extend(count), count, nullptr); }

  void record(Reason reason, nb::object missing_key) {
    nb::list positions;
    for (const Level level : levels_) positions.append(level.begun - 1);
    fault_ = {reason, path_tuple(tape_, levels_), positions, item_, std::move(missing_key)};
  }
  void fail(Reason reason) {
    record(reason, {});
    failed_ = true;
  }
  // Records a fault that is reported when the step ends, unless one of its children has a fault.
  void fail_after(const Step& step, Reason reason, nb::object missing_key = {}) {
    record(reason, std::move(missing_key));
    fails_after_ = &step;
  }

  const Tape& tape_;
  Check check_;
  bool check_types_;
  Refs pending_;
  nb::object item_;  // What the tree has at `levels_`.
  std::span<const Level> levels_;
  std::optional<Fault> fault_;
  const Step* fails_after_ = nullptr;
  bool failed_ = false;
};

}  // namespace

std::optional<Fault> pair_up(const Tape& tape, nb::handle tree, Check check, bool check_types,
                             Refs& subtrees) {
  return Pairing(tape, check, check_types).run(tree, subtrees);
}

}  // namespace nestbuf::python::dropins
