#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include "core/id_index.hpp"
#include "core/text_pool.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/view.hpp"

namespace nestbuf::detail {

/// Builds a table from the bottom up, storing each distinct subtree once. `kLeafNode` is there
/// from the start. Errors have no path, and leave the builder fit only for destruction.
class TableBuilder {
 public:
  explicit TableBuilder(std::pmr::memory_resource* memory = std::pmr::new_delete_resource());

  /// These validate, and return the number of a text.
  std::uint32_t add_key(const KeyView& key);
  std::uint32_t add_name(std::string_view name);
  /// Sets the static data of a node that is yet to be added.
  void set_static_data(Node& head, View<const Value> data);

  /// Returns the id of a container. `head` has its kind, count, type name, static data and
  /// `kOrdered`. `keys` (of a dict or record) and `children` are in insertion order; a single child
  /// stands for `head.count` alike. Throws `UsageError` for a repeated key.
  std::uint32_t add_node(const Node& head, std::span<const std::uint32_t> keys,
                         std::span<const std::uint32_t> children) {
    return add_node(head, keys, children, {});
  }
  /// Copies a subtree of another table, in time linear in its distinct nodes.
  std::uint32_t import(const Structure& structure);

  [[nodiscard]] const Node& node(std::uint32_t id) const noexcept { return nodes_[id]; }
  [[nodiscard]] std::span<const Entry> entries(const Node& node) const noexcept {
    return std::span(entries_).subspan(node.first_entry, node.is_keyed() ? node.count : 0);
  }
  /// 0 for a leaf. Static data counts.
  [[nodiscard]] std::uint32_t depth(std::uint32_t id) const noexcept { return depths_[id]; }
  /// Valid until the next change.
  [[nodiscard]] KeyView key(std::uint32_t text) const noexcept;

  /// The table so far, with no room for digests. Valid until the next change.
  [[nodiscard]] Table view() const noexcept {
    return {nodes_, edges_, entries_, texts_.texts(), nullptr, nullptr, {}};
  }

  /// Copies the table into `arena`, or into one of its own. The builder can go on.
  [[nodiscard]] Descriptor finish(std::uint32_t root, std::shared_ptr<Arena> arena = {}) const;

 private:
  using Ids = std::span<const std::uint32_t>;

  // `sorted` holds the entries of the same node in another table, which saves sorting its keys.
  std::uint32_t add_node(const Node& head, Ids keys, Ids children, std::span<const Entry> sorted);
  [[nodiscard]] bool matches(const Node& node, const Node& head, Ids keys, Ids children) const;
  std::uint32_t append(Node node, Ids keys, Ids children, std::span<const Entry> sorted);
  void append_entries(const Node& node, Ids keys, std::span<const Entry> sorted);
  [[nodiscard]] std::pmr::vector<std::uint32_t> sort_keys(Ids keys) const;
  [[nodiscard]] std::uint32_t position(const Node& node, std::uint32_t nth) const noexcept {
    return node.kind == Kind::dict ? entries_[node.first_entry + nth].order : nth;
  }

  std::pmr::memory_resource* memory_;
  TextPool texts_;
  std::pmr::vector<Node> nodes_;
  std::pmr::vector<Edge> edges_;
  std::pmr::vector<Entry> entries_;
  std::pmr::vector<std::uint32_t> depths_;
  IdIndex index_;
};

/// Makes a descriptor of valid arrays that `arena` keeps alive.
[[nodiscard]] Descriptor publish(std::span<const Node> nodes, std::span<const Edge> edges,
                                 std::span<const Entry> entries, Texts texts, std::uint32_t root,
                                 Arena& arena);

/// The same structure in a table that holds nothing else, with the root last. The numbering
/// depends only on the structure, not on how it was built.
[[nodiscard]] Descriptor compact(const Structure& structure);

}  // namespace nestbuf::detail
