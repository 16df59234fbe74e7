#pragma once

// Between a manifest's arrays and its FlatBuffer. Nothing else sees FlatBuffers.

#include <cstddef>
#include <cstdint>
#include <span>

#include "checkpoint/checker.hpp"
#include "checkpoint/format.hpp"
#include "nestbuf/arena.hpp"

namespace nestbuf::detail {

struct Encoded {
  std::span<std::byte> bytes;
  // Within `bytes`, so that they can be filled in later.
  std::span<Digest> chunks;
  std::span<StoredChunk> stored_chunks;
  std::span<Digest> base_chunks;
};

/// What the encoding takes at least, padding apart.
[[nodiscard]] std::size_t encoded_size(const Table& table, const Manifest* manifest) noexcept;

/// A manifest in `arena`, or for a null `manifest` a descriptor alone. Nothing is validated.
/// Throws `LimitError` past 2 GiB.
[[nodiscard]] Encoded encode(const Table& table, const Manifest* manifest, std::uint64_t padding,
                             Arena& arena);

/// Points the arrays of `table`, and of `manifest` unless it is null, into the checker's bytes.
/// They are then in bounds and aligned, but their contents are yet to be validated.
void decode(const Checker& check, Table& table, Manifest* manifest);

}  // namespace nestbuf::detail
