#pragma once

// Between a manifest's arrays and its FlatBuffer. Nothing else sees FlatBuffers.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "checkpoint/checker.hpp"
#include "checkpoint/format.hpp"
#include "nestbuf/arena.hpp"

namespace nestbuf::detail {

/// The bytes of a FlatBuffer, in order. Its arrays are pieces of their own, and are not copied:
/// they must outlive this, and their contents can still be filled in.
struct Encoded {
  std::vector<std::span<const std::byte>> pieces;
  std::size_t size = 0;
};

/// What the encoding takes at least, padding apart.
[[nodiscard]] std::size_t encoded_size(const Table& table, const Manifest* manifest) noexcept;

/// A manifest, or for a null `manifest` a descriptor alone. `arena` gets the bytes between the
/// arrays. Nothing is validated. Throws `LimitError` past 2 GiB.
[[nodiscard]] Encoded encode(const Table& table, const Manifest* manifest, std::uint64_t padding,
                             Arena& arena);

/// Points the arrays of `table`, and of `manifest` unless it is null, into the checker's bytes.
/// They are then in bounds and aligned, but their contents are yet to be validated.
void decode(const Checker& check, Table& table, Manifest* manifest);

}  // namespace nestbuf::detail
