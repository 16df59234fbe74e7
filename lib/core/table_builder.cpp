#include "core/table_builder.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <unordered_map>

#include "core/describe.hpp"
#include "core/key_codec.hpp"
#include "core/scalar_codec.hpp"
#include "core/string_sort.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {
namespace {

std::uint32_t narrow(std::uint64_t count) {
  if (count > INT32_MAX) throw LimitError("a nest is past the format's limit of 2^31 - 1 items");
  return static_cast<std::uint32_t>(count);
}

std::uint64_t hash_node(const Node& head, std::uint8_t flags, std::span<const std::uint32_t> keys,
                        std::span<const std::uint32_t> children) {
  static const std::uint64_t kSeed = hash_bytes("");
  std::uint64_t hash = kSeed;
  const auto mix = [&hash](std::uint64_t word) {
    hash = (hash ^ (hash >> 32) ^ word) * 0x9E3779B97F4A7C15;
  };
  mix((std::uint64_t{head.count} << 16) + (unsigned{flags} << 8) +
      static_cast<unsigned>(head.kind));
  if (head.type_name != 0) mix(head.type_name);
  if (head.has(kHasStatic)) mix(std::uint64_t{head.static_node} << 32 | head.static_leaves);
  for (std::size_t nth = 0; nth < std::max(keys.size(), children.size()); ++nth) {
    mix(std::uint64_t{nth < keys.size() ? keys[nth] : 0} << 32 |
        (nth < children.size() ? children[nth] : 0));
  }
  return hash;
}

template <class T>
std::span<const T> copy_to(Arena& arena, std::span<const T> items) {
  T* const copy = arena.reserve<T>(items.size());
  std::ranges::copy(items, copy);
  return {copy, items.size()};
}

}  // namespace

TableBuilder::TableBuilder(std::pmr::memory_resource* memory)
    : memory_(memory),
      texts_(memory),
      nodes_(1, Node{}, memory),
      edges_(memory),
      entries_(memory),
      depths_(1, 0, memory),
      index_(memory) {
  nodes_[kLeafNode].leaves = 1;
}

std::uint32_t TableBuilder::add_key(const KeyView& key) {
  const std::string_view payload = KeyAccess::payload(key);
  check_key_size(payload.size());
  refuse_if(key_fault(key.kind(), payload));
  return texts_.add(static_cast<char>(key.kind()), payload);
}

std::uint32_t TableBuilder::add_name(std::string_view name) {
  if (name.empty()) return 0;
  refuse_if(name_fault(name));
  return texts_.add(name);
}

void TableBuilder::set_static_data(Node& head, View<const Value> data) {
  std::string leaves;
  for (const Value& value : data.leaves()) append_static_leaf(leaves, value);
  head.flags |= kHasStatic;
  head.static_node = import(data);
  head.static_leaves = texts_.add(leaves);
}

KeyView TableBuilder::key(std::uint32_t text) const noexcept {
  return KeyAccess::decode(texts_.texts()[text]);
}

std::uint32_t TableBuilder::add_node(const Node& head, Ids keys, Ids children,
                                     std::span<const Entry> sorted) {
  auto flags = static_cast<std::uint8_t>(head.flags & (kOrdered | kHasStatic));
  if (head.count > 1 &&
      std::ranges::adjacent_find(children, std::not_equal_to()) == children.end()) {
    flags |= kUniform;
    children = children.first(1);
  }
  const auto is_it = [&](std::uint32_t id) {
    return nodes_[id].flags == flags && matches(nodes_[id], head, keys, children);
  };
  return index_.find_or_add(hash_node(head, flags, keys, children), is_it, [&] {
    Node node = head;
    node.flags = flags;
    return append(node, keys, children, sorted);
  });
}

bool TableBuilder::matches(const Node& node, const Node& head, Ids keys, Ids children) const {
  if (node.kind != head.kind || node.count != head.count || node.type_name != head.type_name ||
      node.static_node != head.static_node || node.static_leaves != head.static_leaves) {
    return false;
  }
  for (std::uint32_t nth = 0; nth < keys.size(); ++nth) {
    if (entries_[node.first_entry + position(node, nth)].key != keys[nth]) return false;
  }
  for (std::uint32_t nth = 0; nth < children.size(); ++nth) {
    const std::uint32_t edge = node.has(kUniform) ? 0 : position(node, nth);
    if (edges_[node.first_edge + edge].node != children[nth]) return false;
  }
  return true;
}

std::uint32_t TableBuilder::append(Node node, Ids keys, Ids children,
                                   std::span<const Entry> sorted) {
  node.first_edge = narrow(edges_.size());
  node.first_entry = narrow(entries_.size());
  append_entries(node, keys, sorted);

  edges_.resize(edges_.size() + children.size());
  const std::span<Edge> edges = std::span(edges_).last(children.size());
  for (std::uint32_t nth = 0; nth < children.size(); ++nth) {
    edges[node.has(kUniform) ? 0 : position(node, nth)].node = children[nth];
  }
  std::uint64_t leaves = 0;
  std::uint32_t deepest = depths_[node.static_node];
  for (Edge& edge : edges) {
    edge.first_leaf = narrow(leaves);
    leaves += nodes_[edge.node].leaves;
    deepest = std::max(deepest, depths_[edge.node]);
  }
  node.leaves = narrow(node.has(kUniform) ? leaves * node.count : leaves);
  nodes_.push_back(node);
  depths_.push_back(deepest + 1);
  return narrow(nodes_.size() - 1);
}

void TableBuilder::append_entries(const Node& node, Ids keys, std::span<const Entry> sorted) {
  entries_.resize(entries_.size() + keys.size());
  const std::span<Entry> entries = std::span(entries_).last(keys.size());
  if (sorted.empty()) {
    const std::pmr::vector<std::uint32_t> ranking = sort_keys(keys);
    for (std::uint32_t rank = 0; rank < keys.size(); ++rank) {
      if (node.kind == Kind::dict) {
        entries[ranking[rank]].order = rank;
      } else {
        entries[rank].order = ranking[rank];
      }
    }
  } else {
    std::ranges::copy(sorted, entries.begin());
  }
  for (std::uint32_t nth = 0; nth < keys.size(); ++nth) {
    entries[position(node, nth)].key = keys[nth];
  }
}

std::pmr::vector<std::uint32_t> TableBuilder::sort_keys(Ids keys) const {
  std::pmr::vector<std::uint32_t> ranking(keys.size(), memory_);
  std::iota(ranking.begin(), ranking.end(), 0);
  const auto less = [&, texts = texts_.texts()](std::uint32_t a, std::uint32_t b) {
    return stored_key_less(texts[keys[a]], texts[keys[b]]);
  };
  if (std::ranges::adjacent_find(ranking, std::not_fn(less)) == ranking.end()) return ranking;
  if (!sort_many_strings(ranking, keys, texts_.texts(), memory_)) std::ranges::sort(ranking, less);
  const auto clash = std::ranges::adjacent_find(ranking, std::not_fn(less));
  if (clash == ranking.end()) return ranking;
  const KeyView first = key(keys[std::min(clash[0], clash[1])]);
  const KeyView second = key(keys[std::max(clash[0], clash[1])]);
  if (first == second) throw UsageError("duplicate key " + describe(first));
  throw UsageError("duplicate key: " + describe(first) + " and " + describe(second) +
                   " are equal in value");
}

std::uint32_t TableBuilder::import(const Structure& structure) {
  if (structure.is_leaf()) return kLeafNode;
  const Table& source = Access::table(structure);
  std::pmr::unordered_map<std::uint32_t, std::uint32_t> copied({{kLeafNode, kLeafNode}}, 0,
                                                               memory_);
  std::pmr::vector<std::uint32_t> keys(memory_);
  std::pmr::vector<std::uint32_t> children(memory_);

  const auto copy = [&](const Node& node) {
    const auto entries = source.entries.subspan(node.first_entry, node.is_keyed() ? node.count : 0);
    keys.clear();
    children.clear();
    for (std::uint32_t nth = 0; nth < (node.is_keyed() ? node.count : node.edge_count()); ++nth) {
      const std::uint32_t at = node.kind == Kind::dict ? entries[nth].order : nth;
      if (node.is_keyed()) keys.push_back(texts_.add(source.texts[entries[at].key]));
      if (nth < node.edge_count()) children.push_back(copied.at(source.edge(node, at).node));
    }
    Node head = node;
    head.type_name = texts_.add(source.texts[node.type_name]);
    head.static_node = copied.at(node.static_node);
    head.static_leaves = texts_.add(source.texts[node.static_leaves]);
    return add_node(head, keys, children, entries);
  };

  // Depth first: a node's edges, then its static data, then the node itself.
  struct Frame {
    std::uint32_t id;
    std::uint32_t next;
  };
  std::pmr::vector<Frame> stack(1, {Access::id(structure), 0}, memory_);
  while (!stack.empty()) {
    const std::uint32_t id = stack.back().id;
    const std::uint32_t next = stack.back().next++;
    const Node& node = source.nodes[id];
    if (next > node.edge_count()) {
      copied.emplace(id, copy(node));
      stack.pop_back();
      continue;
    }
    const std::uint32_t part =
        next < node.edge_count() ? source.edges[node.first_edge + next].node : node.static_node;
    if (!copied.contains(part)) stack.push_back({part, 0});
  }
  return copied.at(Access::id(structure));
}

Descriptor TableBuilder::finish(std::uint32_t root, std::shared_ptr<Arena> arena) const {
  if (!arena) arena = std::make_shared<Arena>();
  const Texts texts = {copy_to(*arena, texts_.texts().ends), arena->copy(texts_.texts().pool)};
  return publish(copy_to<Node>(*arena, nodes_), copy_to<Edge>(*arena, edges_),
                 copy_to<Entry>(*arena, entries_), texts, root, *arena);
}

Descriptor publish(std::span<const Node> nodes, std::span<const Edge> edges,
                   std::span<const Entry> entries, Texts texts, std::uint32_t root, Arena& arena) {
  auto& table = arena.make<Table>();
  table.nodes = nodes;
  table.edges = edges;
  table.entries = entries;
  table.texts = texts;
  table.arena = &arena;
  table.digests = arena.reserve<Digest>(Table::kDigestKinds * nodes.size());
  const Structure structure = Access::structure(table, root);
  return structure;
}

Descriptor compact(const Structure& structure) {
  Arena scratch;
  TableBuilder builder(&scratch);
  return builder.finish(builder.import(structure));
}

}  // namespace nestbuf::detail
