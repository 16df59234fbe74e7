#pragma once

// Reading the chunks of a compressed file or a delta.

#include <cstddef>
#include <functional>
#include <span>

#include "checkpoint/archive.hpp"

namespace nestbuf::detail {

using PlaceOf = std::function<std::byte*(const Chunk&)>;

/// Reads, checks and decodes chunks whose `tensor` is a payload, each into `place_of(chunk)`, which
/// may be its own base. Neighbours in the file are read together, up to `read_size` bytes.
///
/// Without `place_of` they are only verified. That takes no base: if the archive was given none,
/// the stored bytes alone are checked of the chunks that need one.
///
/// Throws `CorruptError` for damage and `UsageError` for a wrong base. Both name the leaf.
void unpack_chunks(const Archive& archive, std::span<const Chunk> chunks, std::size_t read_size,
                   const PlaceOf& place_of);

/// `unpack_chunks` for every batch, on the archive's threads and with its progress.
void unpack_batches(const Archive& archive, const ChunkList& chunks, std::size_t read_size,
                    const PlaceOf& place_of = {});

}  // namespace nestbuf::detail
