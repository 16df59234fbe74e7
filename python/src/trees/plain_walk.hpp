#pragma once

// The first stage of `flatten`, and for most trees the only one. While it meets only classes and
// keys that are already known, no Python code runs: nothing can change the tree, so containers are
// read in place. At anything else it stops, and hands its state to the general walk.

#include <algorithm>
#include <cstdint>

#include "trees/tape.hpp"

namespace nestbuf::python {

class PlainWalk {
 public:
  /// `writer`, `pending` and `above` must be empty.
  PlainWalk(TapeWriter& writer, Refs& leaves, Refs& pending, Refs& above) noexcept
      : writer_(writer),
        policy_(*writer.tape_.policy),
        leaves_(leaves),
        pending_(pending),
        above_(above) {}

  /// True if it wrote the whole tree. Otherwise the item at which it stopped is begun and on top of
  /// `pending`, over all that follows it, and `above` has the containers around it.
  [[nodiscard]] bool run(PyObject* tree) {
    if (visit(tree, 0, 0)) return true;
    std::ranges::reverse(pending_.items());
    std::ranges::reverse(above_.items());
    std::ranges::reverse(writer_.levels_.items());
    return false;
  }

 private:
  static constexpr int kMaxDepth = 16;  // Bounds the recursion. The general walk finds cycles.
  // Past this many containers the general walk takes over, since it can take a census.
  static constexpr std::size_t kMaxContainers = (std::size_t{1} << 19) - 1;

  [[gnu::always_inline]] bool visit(PyObject* object, std::uint32_t position, int depth) {
    const Rule* const* const rule = policy_.recent_rule(Py_TYPE(object));
    if (rule == nullptr) return stop_at(object);
    if (*rule != nullptr) return enter(object, **rule, position, depth);
    leaves_.add(nb::borrow(object));
    writer_.leaf();
    return true;
  }

  bool enter(PyObject* object, const Rule& rule, std::uint32_t position, int depth) {
    if (Py_TYPE(object) != rule.plain_type || depth == kMaxDepth ||
        writer_.containers() == kMaxContainers) {
      return stop_at(object);
    }
    if (rule.kind != Kind::dict) {
      const Objects items = items_of(object);
      start(object, rule, position, items.size());
      return visit_children(object, depth, [items](std::uint32_t i) { return items[i]; });
    }
    const DictEntries entries(object);
    const nb::handle keys = cached_keys(entries.keys());
    if (!keys.is_valid()) return stop_at(object);
    start(object, rule, position, entries.keys().size()).keys = nb::borrow(keys);
    return visit_children(object, depth,
                          [values = entries.values(), order = Keys::of(keys).order()](
                              std::uint32_t i) { return values[order[i]]; });
  }

  [[gnu::always_inline]] Step& start(nb::handle object, const Rule& rule, std::uint32_t position,
                                     std::size_t count) {
    Step& step = writer_.add_step();
    step.set_rule(rule, object.type());
    step.count = to_count(count);
    step.position = position;
    step.first_leaf = static_cast<std::uint32_t>(writer_.leaves_);
    return step;
  }

  // Those of the container that was started last.
  template <class Child>
  [[gnu::always_inline]] bool visit_children(PyObject* object, int depth, Child child) {
    auto& steps = writer_.tape_.steps;
    const auto index = static_cast<std::uint32_t>(steps.size() - 1);
    const std::uint32_t count = steps.back().count;
    for (std::uint32_t i = 0; i < count; ++i) {
      if (visit(child(i), i, depth + 1)) continue;
      writer_.levels_.push({index, i + 1});
      above_.add(nb::borrow(object));
      while (++i < count) pending_.add(nb::borrow(child(i)));
      return false;
    }
    steps[index].end = static_cast<std::uint32_t>(steps.size());
    steps[index].end_leaf = static_cast<std::uint32_t>(writer_.leaves_);
    return true;
  }

  [[gnu::noinline]] bool stop_at(PyObject* object) {
    pending_.add(nb::borrow(object));
    return false;
  }

  TapeWriter& writer_;
  const Policy& policy_;
  Refs& leaves_;
  Refs& pending_;
  Refs& above_;
};

}  // namespace nestbuf::python
