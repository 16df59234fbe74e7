#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "nestbuf/detail/object.hpp"
#include "restore/plan.hpp"
#include "restore/row_shape.hpp"

namespace nestbuf::detail {

/// A list whose items are all one saved node, on its way into objects that all have their members
/// at the same offsets. The first item is matched by path, and of the others only the values are
/// checked. In the template it is a single leaf, and its own object.
class Rows final : public Adapter {
 public:
  /// Null if the list is short or of another sort, or if any value does not fit. It is then matched
  /// path by path, which also tells why. The result lies in `scratch`, and borrows from `saved`.
  [[nodiscard]] static Rows* match(Object list, View<const Value> saved, bool may_cast,
                                   Arena& scratch);

  /// Whether any two of `all`, or one of them and a tensor of the template, share memory.
  [[nodiscard]] static bool overlap(std::span<const Rows* const> all, View<const Value> like);

  Rows(RowShape shape, std::vector<std::byte*> items, View<const Value> saved);

  /// Adds to the plan's report what a match by path would, and sets the leaf's step.
  void settle(std::size_t leaf, const Path& path, RestorePlan& plan) const;

  [[nodiscard]] bool accepts(const Value& /*value*/) const override { return true; }
  /// Writes all items. `tensors` is the value of the step.
  void assign(void* self, const Value& tensors) const override;

 private:
  struct Cast {
    std::size_t item;
    const RowShape::Member* member;
  };

  bool check(std::size_t item, bool may_cast, Arena& scratch);
  bool convert(std::size_t item, const RowShape::Member& member, bool may_cast, void* out);
  [[nodiscard]] const Value& saved_for(std::size_t item, const RowShape::Member& member) const {
    return saved_[(item * leaves_per_item_) + member.leaf];
  }

  RowShape shape_;
  std::vector<std::byte*> items_;
  View<const Value> list_;
  std::span<const Value> saved_;
  std::size_t leaves_per_item_;
  std::shared_ptr<std::byte> numbers_;  // Those of each item, end to end.
  std::vector<void*> staged_;           // For each item, what its members will commit.
  std::vector<Cast> casts_;
};

}  // namespace nestbuf::detail
