#pragma once

#include <cstddef>
#include <cstdint>

namespace nestbuf {

/// Bounds on what is read. A writer applies the same ones, so whatever saves also loads.
/// Passing one throws `LimitError`.
struct Limits {
  /// Containers within containers; static data counts.
  std::size_t max_depth = 1000;
  std::size_t max_leaves = 16'000'000;
  /// Identical subtrees are stored once, so a small input can stand for a huge tree. Expanded, it
  /// may have this many nodes plus 4 for each byte of input. A writer pads to stay within that.
  std::uint64_t max_nodes = 1'000'000;
  /// A compressed file may hold this many bytes of tensors, plus 256 for each byte that it stores
  /// them in. Tensors that have a base do not count. A writer leaves chunks raw to stay within
  /// that.
  std::uint64_t max_expansion = std::uint64_t{4} << 30;
};

/// Limits of the format, which cannot be raised.
inline constexpr std::size_t kMaxRank = 64;
inline constexpr std::size_t kMaxKeyBytes = std::size_t{64} << 10;
inline constexpr std::size_t kMaxKeyDepth = 32;
inline constexpr std::size_t kMaxNameBytes = 1024;  ///< Of a type name or a leaf's attributes.

}  // namespace nestbuf
