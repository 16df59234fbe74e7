#pragma once

// The arrays behind a descriptor. Their layout is the file's: see schema/descriptor.fbs.

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>

#include "nestbuf/arena.hpp"
#include "nestbuf/digest.hpp"
#include "nestbuf/kind.hpp"

namespace nestbuf::detail {

inline constexpr std::uint32_t kLeafNode = 0;

inline constexpr std::uint8_t kUniform = 1;    // One edge stands for all the children.
inline constexpr std::uint8_t kOrdered = 2;    // A dict whose order is part of its value.
inline constexpr std::uint8_t kHasStatic = 4;  // `static_node` and `static_leaves` are set.

struct Node {
  Kind kind;
  std::uint8_t flags;
  std::uint16_t reserved;
  std::uint32_t count;  // Children.
  std::uint32_t leaves;
  std::uint32_t first_edge;
  std::uint32_t first_entry;
  std::uint32_t type_name;  // A text.
  std::uint32_t static_node;
  std::uint32_t static_leaves;  // A text.

  [[nodiscard]] bool has(std::uint8_t flag) const noexcept { return (flags & flag) != 0; }
  [[nodiscard]] bool is_keyed() const noexcept {
    return kind == Kind::dict || kind == Kind::record;
  }
  [[nodiscard]] std::uint32_t edge_count() const noexcept { return has(kUniform) ? 1 : count; }
};

struct Edge {
  std::uint32_t node;
  std::uint32_t first_leaf;  // Counted from the parent's first.
};

// The i-th entry of a dict or record holds the key of child i. Its `order` is the position of the
// child that was inserted i-th (dict), or whose key sorts i-th (record).
struct Entry {
  std::uint32_t key;  // A text.
  std::uint32_t order;
};

// Numbered byte strings, end to end. Text 0 is empty.
struct Texts {
  std::span<const std::uint32_t> ends;
  std::string_view pool;

  [[nodiscard]] std::string_view operator[](std::size_t id) const noexcept {
    const std::size_t begin = id == 0 ? 0 : ends[id - 1];
    return {pool.data() + begin, ends[id] - begin};
  }
};

// Immutable once published. Children come before their parents.
struct Table {
  std::span<const Node> nodes;
  std::span<const Edge> edges;
  std::span<const Entry> entries;
  Texts texts;
  Arena* arena = nullptr;  // Holds this table and all that it points to.

  // Room for one digest per node for each strictness, filled when first asked for.
  static constexpr std::size_t kDigestKinds = 3;
  Digest* digests = nullptr;
  mutable std::array<std::once_flag, kDigestKinds> digests_filled;

  [[nodiscard]] Edge edge(const Node& parent, std::size_t position) const noexcept {
    if (!parent.has(kUniform)) return edges[parent.first_edge + position];
    const std::uint32_t child = edges[parent.first_edge].node;
    return {child, static_cast<std::uint32_t>(position * nodes[child].leaves)};
  }
};

}  // namespace nestbuf::detail
