#pragma once

// The layout of a `.nestbuf` file: see docs/format.md and schema/manifest.fbs.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "codec/chunk_coder.hpp"
#include "hash/structural.hpp"
#include "nestbuf/detail/table.hpp"
#include "nestbuf/digest.hpp"
#include "nestbuf/dtype.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

inline constexpr std::uint32_t kFormatVersion = 1;

/// FlatBuffers has 32-bit signed offsets.
inline constexpr std::size_t kMaxManifestSize = (std::size_t{1} << 31) - 2;

using Magic = std::array<char, 8>;

struct Header {
  Magic magic;
  std::uint32_t version;
  std::array<std::uint32_t, 13> reserved;
};

struct Footer {
  std::uint64_t manifest_offset;
  std::uint64_t manifest_size;
  Digest manifest_digest;
  std::uint32_t version;
  std::uint32_t reserved;
  Magic magic;
};

static_assert(sizeof(Header) == 64 && sizeof(Footer) == 48);

struct StoredLeaf {
  ValueKind kind;
  std::uint8_t reserved_byte;
  std::uint16_t reserved;
  std::uint32_t type;
  std::uint64_t data;

  /// The two halves of a spec's `data`.
  [[nodiscard]] std::uint32_t spec_shape() const noexcept {
    return static_cast<std::uint32_t>(data);
  }
  [[nodiscard]] std::uint32_t spec_name() const noexcept {
    return static_cast<std::uint32_t>(data >> 32);
  }
};

/// Whether a leaf's `data` is the number of a text that holds its `scalar_bytes`.
[[nodiscard]] constexpr bool is_stored_as_text(ValueKind kind) noexcept {
  return kind == ValueKind::big_integer || kind == ValueKind::complex ||
         kind == ValueKind::string || kind == ValueKind::bytes;
}

struct TextPair {
  std::uint32_t first;
  std::uint32_t second;
};

struct Shape {
  DType dtype;
  std::uint8_t rank;
  std::uint16_t reserved;
  std::uint32_t first_dim;

  [[nodiscard]] std::size_t dim_count() const noexcept { return rank == kUnknownRank ? 0 : rank; }
};

struct Payload {
  std::uint64_t offset;
  std::uint32_t shape;
  std::uint32_t first_chunk;
};

struct StoredNote {
  std::uint32_t leaf;
  std::uint32_t text;
};

struct StoredChunk {
  std::uint64_t offset;
  Digest checksum;
  std::uint32_t size;
  ChunkCodec codec;
  std::uint8_t reserved_byte;
  std::uint16_t reserved;
};

/// In `base_chunks`, for a tensor that the base lacks.
inline constexpr Digest kNoBase = {0, 0};

/// The arrays of a manifest, less its descriptor. Borrowed.
struct Manifest {
  std::span<const StoredLeaf> leaves;
  std::span<const TextPair> types;
  std::span<const Shape> shapes;
  std::span<const std::int64_t> dims;
  std::span<const Payload> payloads;
  std::span<const Digest> chunks;
  std::span<const TextPair> metadata;
  Texts texts;
  std::span<const StoredNote> notes = {};
  std::span<const StoredChunk> stored_chunks = {};
  std::span<const Digest> base_chunks = {};
  // The required features.
  bool has_codecs = false;
  bool is_delta = false;

  [[nodiscard]] std::span<const std::int64_t> dims_of(const Shape& shape) const noexcept {
    return dims.subspan(shape.first_dim, shape.dim_count());
  }
  [[nodiscard]] bool has_base(std::size_t chunk) const noexcept {
    return is_delta && base_chunks[chunk] != kNoBase;
  }
  /// Metadata is handed out as copies, so entries that share a text each count it.
  [[nodiscard]] std::uint64_t metadata_size() const noexcept {
    std::uint64_t size = 0;
    for (const TextPair& pair : metadata)
      size += texts[pair.first].size() + texts[pair.second].size();
    return size;
  }
};

}  // namespace nestbuf::detail
