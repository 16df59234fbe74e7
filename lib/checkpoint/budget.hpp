#pragma once

// The `Limits` on a descriptor and on compression, which the writer and the reader both apply.

#include <cstddef>
#include <cstdint>

#include "nestbuf/detail/table.hpp"
#include "nestbuf/limits.hpp"

namespace nestbuf::detail {

inline constexpr std::uint64_t kNodesPerByte = 4;
inline constexpr std::uint64_t kRawPerStoredByte = 256;

/// Throws `LimitError` for too many leaves.
void check_leaf_count(std::uint64_t leaves, const Limits& limits);

/// The nodes of the tree that the last node stands for, once shared subtrees are expanded. Each
/// 64 bytes of a key, name or static data count as one more, and the sum saturates.
/// Throws `LimitError` for too many leaves or levels. The table's indices must be valid.
[[nodiscard]] std::uint64_t expanded_nodes(const Table& table, const Limits& limits);

/// Throws `LimitError` unless a manifest of this size may stand for that many nodes.
void check_expansion(std::uint64_t nodes, std::size_t manifest_size, const Limits& limits);

/// The smallest manifest that passes that check, with these limits and with the default ones.
[[nodiscard]] std::uint64_t size_to_write(std::uint64_t nodes, const Limits& limits) noexcept;

/// Whether `stored` bytes of chunks may stand for `raw` bytes that have no base.
[[nodiscard]] constexpr bool may_expand(std::uint64_t stored, std::uint64_t raw,
                                        const Limits& limits) noexcept {
  return raw <= limits.max_expansion ||
         (raw - limits.max_expansion - 1) / kRawPerStoredByte < stored;
}

}  // namespace nestbuf::detail
