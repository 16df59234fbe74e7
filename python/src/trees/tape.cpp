#include "trees/tape.hpp"

#include <utility>

#include "core/census.hpp"
#include "core/describe.hpp"
#include "key_convert.hpp"
#include "nestbuf/flatten.hpp"
#include "package.hpp"
#include "trees/plain_walk.hpp"

namespace nestbuf::python {
namespace {

template <class F>
void for_each_key(const Tape& tape, std::span<const Level> levels, F use) {
  for (const Level level : levels) {
    const Step& step = tape.steps[level.step];
    if (step.rule->kind != Kind::composite) use(step.key(level.begun - 1));
  }
}

// `above` ends with the container that is about to be entered.
[[gnu::noinline]] void check_depth(Objects above, const TapeWriter& writer,
                                   const WalkLimits& limits) {
  if (std::ranges::count(above, above.back()) > 1) {
    std::size_t depth = 1;
    while (std::ranges::count(above.first(depth), above[depth]) == 0) ++depth;
    throw DepthError("the tree contains itself", writer.path(depth));
  }
  if (writer.depth() >= limits.max_depth()) limits.throw_too_deep();
}

// The dict of `walk_memo` lives as long as the outermost of these on its thread.
class WalkScope {
 public:
  WalkScope() noexcept { ++state_->walks; }
  WalkScope(const WalkScope&) = delete;
  WalkScope& operator=(const WalkScope&) = delete;
  ~WalkScope() {
    if (--state_->walks == 0) Py_CLEAR(state_->memo);
  }

  static nb::object memo() {
    State& state = of_thread();
    if (state.walks == 0) return nb::dict();
    if (state.memo == nullptr) state.memo = nb::dict().release().ptr();
    return nb::borrow(state.memo);
  }

 private:
  struct State {
    std::size_t walks;
    PyObject* memo;
  };
  static State& of_thread() noexcept {
    static thread_local State state = {};
    return state;
  }

  State* state_ = &of_thread();
};

}  // namespace

Path shown_path(const Tape& tape, std::span<const Level> levels) {
  Path path;
  for_each_key(tape, levels, [&](const nb::object& key) { path.push_back(to_shown_key(key)); });
  return path;
}

nb::object path_tuple(const Tape& tape, std::span<const Level> levels) {
  Refs keys;
  for_each_key(tape, levels, [&](nb::object key) { keys.add(std::move(key)); });
  return keys.take_tuple(keys.size());
}

nb::object walk_memo() { return WalkScope::memo(); }

Tape flatten(nb::handle tree, Policy& policy, nb::handle is_leaf, Refs& leaves,
             const WalkLimits& limits) {
  const bool ask = !is_leaf.is_none();
  TapeWriter writer(policy, limits);
  std::size_t next_census = detail::kFirstCensus;
  Refs pending;
  Refs above;  // By depth. Those past the current depth are left over from earlier subtrees.

  const auto enter = [&](PyObject* object, const Rule& rule) {
    const std::size_t depth = writer.depth();
    return writer.container_if([&](Head& head) {
      if (!split(object, rule, policy, head, pending)) return false;
      if (depth == above.size()) above.push(nullptr);
      Py_XSETREF(above.items()[depth], Py_NewRef(object));
      // Looking for a cycle at each power of two keeps a deep walk linear.
      if (depth >= limits.max_depth() || (depth >= 8 && (depth & (depth - 1)) == 0)) {
        check_depth(above.items().first(depth + 1), writer, limits);
      }
      return true;
    });
  };
  const auto run = [&] {
    if (ask) {
      pending.add(nb::borrow(tree));
    } else if (PlainWalk(writer, leaves, pending, above).run(tree.ptr())) {
      return;
    }
    const WalkScope scope;
    do {
      nb::object item = nb::steal(pending.pop());
      const Rule* const rule =
          ask && says_leaf(is_leaf, item.ptr()) ? nullptr : policy.rule_for(Py_TYPE(item.ptr()));
      if (rule == nullptr || !enter(item.ptr(), *rule)) {
        leaves.add(std::move(item));
        writer.leaf();
      } else if (writer.containers() >= next_census) {
        limits.check_census(tree, policy, is_leaf, writer.containers());
        next_census = writer.containers() * detail::kCensusGrowth;
      }
    } while (writer.next());
  };
  try {
    detail::with_path(run, [&] { return writer.path(writer.depth()); });
  } catch (const nb::python_error& error) {
    if (error.matches(PyExc_ValueError)) {
      Package::get().locate_error(error.value(), from_path(writer.path(writer.depth())));
    }
    throw;
  }
  return writer.finish();
}

void flatten_up_to(const Tape& tape, nb::handle tree, Refs& subtrees) {
  Refs pending;
  pending.add(nb::borrow(tree));
  const auto begin = [&](const Step* step, std::span<const Level> levels) {
    nb::object item = nb::steal(pending.pop());
    if (step == nullptr) {
      subtrees.add(std::move(item));
      return;
    }
    const auto match = [&] {
      Head head;
      const Rule* const rule = tape.policy->rule_for(Py_TYPE(item.ptr()));
      const bool is_node = rule != nullptr && split(item, *rule, *tape.policy, head, pending);
      match_head(*step, is_node ? &head : nullptr);
    };
    detail::with_path(match, [&] { return shown_path(tape, levels); });
  };
  walk(tape, begin, [](const Step&) {});
}

nb::object unflatten(const Tape& tape, Refs& leaves) {
  if (leaves.size() != tape.leaf_count()) {
    detail::throw_wrong_leaf_count(tape.leaf_count(), leaves.size());
  }
  Refs values;
  Stack<const Step*> open;
  std::size_t taken = 0;
  const auto take_leaves = [&](std::size_t end) {
    PyObject** slot = values.extend(end - taken);
    for (; taken < end; ++taken) *slot++ = std::exchange(leaves.items()[taken], nullptr);
  };
  for (std::size_t index = 0; index < tape.steps.size(); ++index) {
    take_leaves(tape.steps[index].first_leaf);
    open.push(&tape.steps[index]);
    while (!open.empty() && open.top()->end == index + 1) {
      take_leaves(open.top()->end_leaf);
      join(*open.pop(), values);
    }
  }
  take_leaves(leaves.size());
  leaves.drop(taken);
  return nb::steal(values.pop());
}

}  // namespace nestbuf::python
