#pragma once

// A tape is a tree's containers in flatten order, with the Python objects that rebuild them: the
// side table of a descriptor. Leaves take no room on it. Flattening, rebuilding and mapping need
// nothing else, so the core's table is made only when asked for (table.hpp).

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "trees/node.hpp"
#include "trees/walk_limits.hpp"

namespace nestbuf::python {

/// One container of a tape.
struct Step : Head {
  std::uint32_t position = 0;  // In the parent.
  std::uint32_t end = 0;       // The first step after this subtree.
  std::uint32_t first_leaf = 0;
  std::uint32_t end_leaf = 0;
};

/// Keeps the memory of one small tape for the next. The GIL guards it.
template <class T>
struct TapeAllocator {
  using value_type = T;
  static constexpr std::size_t kUsualSteps = 8;
  static inline T* spare = nullptr;

  [[nodiscard]] T* allocate(std::size_t count) {
    if (count == kUsualSteps && spare != nullptr) return std::exchange(spare, nullptr);
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, std::size_t count) noexcept {
    if (count == kUsualSteps) std::swap(memory, spare);
    if (memory != nullptr) std::allocator<T>().deallocate(memory, count);
  }
  friend bool operator==(TapeAllocator, TapeAllocator) = default;
};

struct Tape {
  Policy* policy = nullptr;
  std::vector<Step, TapeAllocator<Step>> steps;  // None if the tree is one leaf.

  [[nodiscard]] std::size_t leaf_count() const noexcept {
    return steps.empty() ? 1 : steps.front().end_leaf;
  }
};

/// A container that a walk is inside of, and how many of its children were begun.
struct Level {
  std::uint32_t step;
  std::uint32_t begun;
};

/// The path of the child that was begun last: for a message, and as a tuple of the keys themselves.
[[nodiscard]] Path shown_path(const Tape& tape, std::span<const Level> levels);
[[nodiscard]] nb::object path_tuple(const Tape& tape, std::span<const Level> levels);

/// Visits a tape depth first: `begin(step, levels)` for each container and, with null, each leaf;
/// `end(step)` after a container's children. `levels` are the containers above.
template <class Begin, class End>
void walk(const Tape& tape, Begin begin, End end) {
  Stack<Level> levels;
  std::uint32_t next = 0;
  bool is_container = !tape.steps.empty();
  while (true) {
    begin(is_container ? &tape.steps[next] : nullptr, std::span<const Level>(levels.items()));
    if (is_container) levels.push({next++, 0});
    while (!levels.empty() && levels.top().begun == tape.steps[levels.top().step].count) {
      end(tape.steps[levels.pop().step]);
    }
    if (levels.empty()) return;
    const std::uint32_t position = levels.top().begun++;
    is_container =
        next < tape.steps[levels.top().step].end && tape.steps[next].position == position;
  }
}

/// Writes a tape from a tree's leaves and containers, in flatten order.
class TapeWriter {
 public:
  /// Borrows `limits`, and throws `LimitError` for the first leaf or container too many.
  explicit TapeWriter(Policy& policy, const WalkLimits& limits = kNoWalkLimits) noexcept
      : tape_{&policy, {}}, limits_(&limits), max_leaves_(limits.max_leaves()) {}

  /// Starts the next item. False if the root is complete.
  [[nodiscard]] bool next() noexcept {
    for (; !levels_.empty(); levels_.drop(1)) {
      Step& step = tape_.steps[levels_.top().step];
      if (levels_.top().begun++ < step.count) return true;
      step.end = static_cast<std::uint32_t>(tape_.steps.size());
      step.end_leaf = static_cast<std::uint32_t>(leaves_);
    }
    return false;
  }
  /// The root, and then each item that `next` starts, is one of these two.
  void leaf() {
    if (++leaves_ > max_leaves_) limits_->throw_too_many_leaves();
  }
  void container(Head&& head) {
    static_cast<void>(container_if([&](Head& slot) {
      slot = std::move(head);
      return true;
    }));
  }
  /// Has `fill(head)` write the container in place. If it returns false, there is none.
  template <class F>
  [[nodiscard]] bool container_if(F fill) {
    const auto index = static_cast<std::uint32_t>(tape_.steps.size());
    Step& step = add_step();
    if (!fill(static_cast<Head&>(step))) {
      tape_.steps.pop_back();
      return false;
    }
    step.position = levels_.empty() ? 0 : levels_.top().begun - 1;
    step.first_leaf = static_cast<std::uint32_t>(leaves_);
    levels_.push({index, 0});
    return true;
  }

  [[nodiscard]] std::size_t containers() const noexcept { return tape_.steps.size(); }
  [[nodiscard]] std::size_t depth() const noexcept { return levels_.size(); }
  /// The path of the current item, or of its ancestor at this depth.
  [[nodiscard]] Path path(std::size_t depth) const {
    return shown_path(tape_, levels_.items().first(depth));
  }
  [[nodiscard]] Tape finish() noexcept { return std::move(tape_); }

 private:
  friend class PlainWalk;

  [[gnu::always_inline]] Step& add_step() {
    auto& steps = tape_.steps;
    if (steps.size() == steps.capacity()) {
      if (steps.size() >= limits_->max_containers()) limits_->throw_too_many_containers();
      steps.reserve(std::clamp(4 * steps.size(), TapeAllocator<Step>::kUsualSteps,
                               limits_->max_containers()));
    }
    return steps.emplace_back();
  }

  Tape tape_;
  const WalkLimits* limits_;
  std::size_t max_leaves_;
  Stack<Level> levels_;
  std::size_t leaves_ = 0;
};

/// Appends the leaves of `tree` to `leaves`. `is_leaf` is None or a predicate.
/// Throws `DepthError` for a cycle, or past `max_depth`, and `LimitError` past the other limits.
[[nodiscard]] Tape flatten(nb::handle tree, Policy& policy, nb::handle is_leaf, Refs& leaves,
                           const WalkLimits& limits = kDefaultWalkLimits);

/// A dict in which rules may keep what they learn, until the outermost `flatten` of this thread
/// returns. Outside of one, it is a new dict.
[[nodiscard]] nb::object walk_memo();

/// Appends, for each leaf of `tape`, the subtree that `tree` has there. Throws `StructureError`.
void flatten_up_to(const Tape& tape, nb::handle tree, Refs& subtrees);

/// The tree with these leaves, which it takes out of `leaves`. Throws on a wrong count.
[[nodiscard]] nb::object unflatten(const Tape& tape, Refs& leaves);

}  // namespace nestbuf::python
