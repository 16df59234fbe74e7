#include <mutex>
#include <string>

#include "core/scalar_codec.hpp"
#include "hash/hasher.hpp"
#include "hash/meaning.hpp"
#include "hash/structural.hpp"

namespace nestbuf::detail {
namespace {

void add_key(Hasher& hasher, const Table& table, const Node& node, std::uint32_t position) {
  if (node.is_keyed()) {
    hasher.add_field(table.texts[table.entries[node.first_entry + position].key]);
  } else {
    hasher.add(std::uint32_t{9}, KeyKind::integer, std::uint64_t{position});
  }
}

// Stands for the paths of the node's leaves and the shapes of sparse tensors.
Digest digest_paths(const Table& table, const Node& node, const Digest* children) {
  Hasher hasher;
  if (node.kind == Kind::composite) {
    const Digest& inner = children[table.edge(node, 0).node];
    const std::string_view shape = sparse_shape(table, node);
    if (shape.empty() || node.leaves == 0) return inner;
    hasher.add('S');
    hasher.add_field(shape);
    hasher.add(inner);
    return hasher.finish();
  }
  if (node.kind == Kind::leaf) {
    hasher.add('L');
    return hasher.finish();
  }
  const std::uint32_t count = node.leaves == 0 ? 0 : node.count;
  const auto holds_leaf = [&](std::uint32_t position) {
    return table.nodes[table.edge(node, position).node].leaves > 0;
  };
  std::uint64_t holders = 0;
  for (std::uint32_t position = 0; position < count; ++position) {
    if (holds_leaf(position)) ++holders;
  }
  hasher.add('C', holders);
  for (std::uint32_t position = 0; position < count; ++position) {
    if (!holds_leaf(position)) continue;
    add_key(hasher, table, node, position);
    hasher.add(children[table.edge(node, position).node]);
  }
  return hasher.finish();
}

Digest digest_types(const Table& table, const Node& node, const Digest* children,
                    bool every_order) {
  Hasher hasher;
  hasher.add('N', node.kind, static_cast<std::uint8_t>(node.flags & (kOrdered | kHasStatic)));
  hasher.add_field(table.texts[node.type_name]);
  if (node.has(kHasStatic)) {
    hasher.add(children[node.static_node]);
    std::string room;
    hasher.add_field(without_notes(table.texts[node.static_leaves], room));
  }
  hasher.add(std::uint64_t{node.count});
  const bool order_counts = node.kind == Kind::dict && (every_order || node.has(kOrdered));
  for (std::uint32_t position = 0; position < node.count; ++position) {
    if (node.is_keyed()) add_key(hasher, table, node, position);
    if (order_counts) hasher.add(table.entries[node.first_entry + position].order);
    hasher.add(children[table.edge(node, position).node]);
  }
  return hasher.finish();
}

}  // namespace

Digest structure_digest(const Structure& structure, Strictness strictness) {
  if (strictness == Strictness::key_any_order) strictness = Strictness::types;
  const auto slot = static_cast<std::size_t>(strictness);
  const Table& table = Access::table(structure);
  Digest* const digests = table.digests + (slot * table.nodes.size());
  std::call_once(table.digests_filled[slot], [&] {
    for (std::size_t id = 0; id < table.nodes.size(); ++id) {
      digests[id] = strictness == Strictness::paths ? digest_paths(table, table.nodes[id], digests)
                                                    : digest_types(table, table.nodes[id], digests,
                                                                   strictness == Strictness::key);
    }
  });
  return digests[Access::id(structure)];
}

}  // namespace nestbuf::detail
