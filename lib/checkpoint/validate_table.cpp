#include <map>
#include <vector>

#include "checkpoint/budget.hpp"
#include "checkpoint/validate.hpp"
#include "core/key_codec.hpp"
#include "core/scalar_codec.hpp"

namespace nestbuf::detail {
namespace {

class TableValidator {
 public:
  TableValidator(const Table& table, const Checker& checker)
      : table_(table), check_(checker), texts_(table.texts, checker), used_(table.nodes.size()) {}

  void run(const Limits& limits) {
    check_leaf_node();
    const std::span<const Node> containers = table_.nodes.subspan(kLeafNode + 1);
    for (const Node& node : containers) {
      check_head(node);
      check_edges(node);
      check_static_data(node);
      check_entries(node);
    }
    check_(next_edge_ == table_.edges.size(), check_.manifest(), "some edges belong to no node");
    check_(next_entry_ == table_.entries.size(), check_.manifest(), "some keys belong to no node");
    for (std::size_t id = kLeafNode + 1; id + 1 < table_.nodes.size(); ++id) {
      check_(used_[id], &table_.nodes[id], "a node is no part of the root");
    }
    // Comparing keys reads them at each use, which only the budget bounds.
    check_expansion(expanded_nodes(table_, limits), check_.manifest_size(), limits);
    for (const Node& node : containers) {
      if (node.is_keyed()) check_key_order(node);
    }
  }

 private:
  void check_leaf_node() const {
    check_(!table_.nodes.empty(), check_.manifest(), "there are no nodes");
    Node leaf{};
    leaf.leaves = 1;
    check_(bytes_of(table_.nodes.front()) == bytes_of(leaf), table_.nodes.data(),
           "the first node is not the leaf");
  }

  void check_head(const Node& node) {
    check_(node.kind > Kind::leaf && node.kind <= Kind::composite, &node,
           "a container is of an unknown kind");
    check_((node.flags & ~(kUniform | kOrdered | kHasStatic)) == 0 && node.reserved == 0, &node,
           "a node has unknown flags");
    check_(!node.has(kOrdered) || node.kind == Kind::dict, &node, "only a dict can be ordered");
    check_(!node.has(kUniform) || node.count > 1, &node, "a uniform node has under two children");
    check_(node.kind != Kind::composite || node.count == 1, &node,
           "a composite does not have exactly one child");
    texts_.check_name(node.type_name, &node);
  }

  // Returns the node that `item`, a part of `parent`, refers to.
  const Node& use(std::uint32_t id, const Node& parent, const void* item) {
    check_(id < &parent - table_.nodes.data(), item, "a child does not come before its parent");
    used_[id] = true;
    return table_.nodes[id];
  }

  void check_edges(const Node& node) {
    check_(node.first_edge == next_edge_, &node, "a node's edges do not follow the last node's");
    next_edge_ += node.edge_count();
    check_(next_edge_ <= table_.edges.size(), &node, "a node's edges are out of range");
    std::uint64_t leaves = 0;
    for (const Edge& edge : table_.edges.subspan(node.first_edge, node.edge_count())) {
      check_(edge.first_leaf == leaves, &edge, "a child's leaf offset is wrong");
      leaves += use(edge.node, node, &edge).leaves;
    }
    if (node.has(kUniform)) leaves *= node.count;
    check_(node.leaves == leaves, &node, "a node's leaf count is wrong");
  }

  void check_static_data(const Node& node) {
    if (!node.has(kHasStatic)) {
      check_(node.static_node == 0 && node.static_leaves == 0, &node,
             "a node has static data without its flag");
      return;
    }
    const std::string_view text = texts_.get(node.static_leaves, &node);
    const auto [known, is_new] = static_counts_.try_emplace(node.static_leaves);
    if (is_new) known->second = count_static_leaves(text, node);
    const Node& structure = use(node.static_node, node, &node);
    check_(structure.leaves == known->second, &node, "static data has the wrong number of leaves");
  }

  [[nodiscard]] std::size_t count_static_leaves(std::string_view rest, const Node& node) const {
    std::size_t count = 0;
    for (; const auto leaf = take_static_leaf(rest); ++count) {
      check_.no_fault(&node, name_fault(leaf->type.name));
      check_.no_fault(&node, name_fault(leaf->type.attributes));
      check_.no_fault(&node, name_fault(leaf->type.note));
      check_.no_fault(&node, scalar_fault(leaf->kind, leaf->bytes));
    }
    check_(rest.empty(), &node, "a leaf of static data is cut off");
    return count;
  }

  void check_entries(const Node& node) {
    check_(node.first_entry == next_entry_, &node, "a node's keys do not follow the last node's");
    if (!node.is_keyed()) return;
    next_entry_ += node.count;
    check_(next_entry_ <= table_.entries.size(), &node, "a node's keys are out of range");
    seen_.assign(node.count, false);
    for (const Entry& entry : table_.entries.subspan(node.first_entry, node.count)) {
      texts_.check_key(entry.key, &entry);
      const auto kind = static_cast<KeyKind>(table_.texts[entry.key].front());
      check_(node.kind == Kind::dict || kind == KeyKind::string, &entry,
             "a record's field is not a string");
      check_(entry.order < node.count, &entry, "the order of keys is out of range");
      check_(!seen_[entry.order], &entry, "the order of keys is no permutation");
      seen_[entry.order] = true;
    }
  }

  void check_key_order(const Node& node) const {
    const std::span<const Entry> entries = table_.entries.subspan(node.first_entry, node.count);
    const auto key = [&](std::size_t rank) {
      return table_.texts[entries[node.kind == Kind::dict ? rank : entries[rank].order].key];
    };
    for (std::size_t rank = 1; rank < entries.size(); ++rank) {
      check_(stored_key_less(key(rank - 1), key(rank)), &entries[rank],
             "keys are repeated or out of order");
    }
  }

  const Table& table_;
  Checker check_;
  TextChecker texts_;
  std::vector<bool> used_;
  std::vector<bool> seen_;
  std::map<std::uint32_t, std::size_t> static_counts_;  // By text.
  std::uint64_t next_edge_ = 0;
  std::uint64_t next_entry_ = 0;
};

}  // namespace

void validate_table(const Table& table, const Limits& limits, const Checker& check) {
  TableValidator(table, check).run(limits);
}

}  // namespace nestbuf::detail
