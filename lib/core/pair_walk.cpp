#include "core/pair_walk.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "core/scalar_codec.hpp"

namespace nestbuf::detail {
namespace {

std::span<const Entry> entries_of(const Structure& structure) {
  const Node& node = Access::node(structure);
  return Access::table(structure).entries.subspan(node.first_entry, node.count);
}

Structure static_structure(const Structure& structure) {
  return Access::structure(Access::table(structure), Access::node(structure).static_node);
}

bool same_static_leaves(const Structure& a, const Structure& b) {
  if (Access::node(a).has(kHasStatic) != Access::node(b).has(kHasStatic)) return false;
  const std::string_view left = Access::table(a).texts[Access::node(a).static_leaves];
  const std::string_view right = Access::table(b).texts[Access::node(b).static_leaves];
  if (left == right) return true;
  std::string left_room;
  std::string right_room;
  return without_notes(left, left_room) == without_notes(right, right_room);
}

bool same_node(const Structure& a, const Structure& b, DictOrder order) {
  if (a.kind() != b.kind() || a.size() != b.size() || a.is_ordered() != b.is_ordered() ||
      a.type_name() != b.type_name() || !same_static_leaves(a, b)) {
    return false;
  }
  if (!Access::node(a).is_keyed()) return true;
  const bool order_counts = order == DictOrder::counted || a.is_ordered();
  return same_keys(a, b) && (!order_counts || std::ranges::equal(entries_of(a), entries_of(b), {},
                                                                 &Entry::order, &Entry::order));
}

}  // namespace

bool same_keys(const Structure& a, const Structure& b) {
  const Texts& left = Access::table(a).texts;
  const Texts& right = Access::table(b).texts;
  return std::ranges::equal(entries_of(a), entries_of(b),
                            [&](Entry x, Entry y) { return left[x.key] == right[y.key]; });
}

bool same_types(const Structure& a, const Structure& b, DictOrder order) {
  PairMemo memo;
  std::pmr::vector<std::pair<Structure, Structure>> pending(memo.memory());
  const auto visit = [&](const Structure& x, const Structure& y) {
    if (memo.is_new(x, y)) pending.emplace_back(x, y);
  };
  visit(a, b);
  while (!pending.empty()) {
    const auto [x, y] = pending.back();
    pending.pop_back();
    if (!same_node(x, y, order)) return false;
    visit(static_structure(x), static_structure(y));
    for (std::size_t i = 0; i < distinct_pairs(x, y); ++i) visit(x.child(i), y.child(i));
  }
  return true;
}

bool same_static_data(const Structure& a, const Structure& b) {
  return same_static_leaves(a, b) &&
         same_types(static_structure(a), static_structure(b), DictOrder::ignored);
}

}  // namespace nestbuf::detail
