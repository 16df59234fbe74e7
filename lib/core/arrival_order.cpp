#include "core/arrival_order.hpp"

#include <algorithm>
#include <numeric>

namespace nestbuf::detail {
namespace {

bool is_unsorted_dict(const Table& table, const Node& node) {
  return node.kind == Kind::dict &&
         !std::ranges::is_sorted(table.entries.subspan(node.first_entry, node.count), {},
                                 &Entry::order);
}

void follow_insertion(const Table& table, std::uint32_t root,
                      std::pmr::vector<std::uint32_t>& order) {
  constexpr std::uint32_t kUnseen = UINT32_MAX;
  struct Start {  // Of a subtree's leaves.
    std::uint32_t flat = kUnseen;
    std::uint32_t arrival = 0;
  };
  struct Frame {
    const Node* node;
    std::uint32_t flat;
    std::uint32_t visited;
  };
  std::pmr::vector<Start> seen(table.nodes.size(), order.get_allocator());
  std::pmr::vector<Frame> stack(1, {&table.nodes[root], 0, 0}, order.get_allocator());
  for (std::uint32_t arrived = 0; !stack.empty();) {
    Frame& top = stack.back();
    if (top.visited == top.node->count) {
      stack.pop_back();
      continue;
    }
    const std::uint32_t nth = top.visited++;
    const bool is_dict = top.node->kind == Kind::dict;
    const Edge edge =
        table.edge(*top.node, is_dict ? table.entries[top.node->first_entry + nth].order : nth);
    const std::uint32_t flat = top.flat + edge.first_leaf;
    const std::uint32_t leaves = table.nodes[edge.node].leaves;
    if (edge.node == kLeafNode) {
      order[flat] = arrived++;
    } else if (const Start twin = seen[edge.node]; twin.flat != kUnseen) {
      const std::uint32_t later = arrived - twin.arrival;
      std::ranges::transform(std::span(order).subspan(twin.flat, leaves), order.begin() + flat,
                             [later](std::uint32_t arrival) { return arrival + later; });
      arrived += leaves;
    } else if (leaves > 0) {
      seen[edge.node] = {flat, arrived};
      stack.push_back({&table.nodes[edge.node], flat, 0});
    }
  }
}

}  // namespace

void order_arrivals(const Structure& root, std::span<const LeafRun> grafts,
                    std::pmr::vector<std::uint32_t>& order) {
  const Table& table = Access::table(root);
  const auto is_unsorted = [&](const Node& node) { return is_unsorted_dict(table, node); };
  if (root.leaf_count() < 2 || std::ranges::none_of(table.nodes, is_unsorted)) return;
  order.resize(root.leaf_count());
  follow_insertion(table, Access::id(root), order);
  if (grafts.empty()) return;

  std::pmr::vector<std::uint32_t> places(order.size(), order.get_allocator());  // By arrival.
  for (std::uint32_t flat = 0; flat < order.size(); ++flat) places[order[flat]] = flat;
  for (const auto [first, count] : grafts) {
    const std::uint32_t flat = std::ranges::min(std::span(places).subspan(first, count));
    const std::span run = std::span(order).subspan(flat, count);
    std::iota(run.begin(), run.end(), static_cast<std::uint32_t>(first));
  }
}

}  // namespace nestbuf::detail
