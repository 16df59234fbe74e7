#pragma once

// Compresses one chunk of a tensor, alone or as its difference to a base. "Stored chunks" in
// docs/format.md specifies the bytes.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "nestbuf/dtype.hpp"

namespace nestbuf::detail {

/// How a chunk is stored. The numbers are part of the file format.
enum class ChunkCodec : std::uint8_t {
  raw = 0,
  planes = 1,
  float_planes = 2,
  unchanged = 3,
  difference = 4,
  sparse_difference = 5,
};

[[nodiscard]] constexpr bool is_chunk_codec(std::uint8_t number) noexcept {
  return number <= static_cast<std::uint8_t>(ChunkCodec::sparse_difference);
}

/// Whether decoding takes the chunk of the base.
[[nodiscard]] constexpr bool needs_base(ChunkCodec codec) noexcept {
  return codec >= ChunkCodec::unchanged;
}

struct EncodedChunk {
  ChunkCodec codec;
  /// What to store: the input itself for `raw`, nothing for `unchanged`, and otherwise the start of
  /// the caller's buffer, fewer bytes than the input.
  std::span<const std::byte> bytes;
};

/// Scratch memory for coding chunks: at most about 4 times a chunk, allocated when first needed.
/// Keep one for each thread, since it is not thread-safe. No span needs any alignment, and any call
/// can throw `std::bad_alloc`.
class ChunkCoder {
 public:
  ChunkCoder();
  ChunkCoder(ChunkCoder&& other) noexcept;
  ChunkCoder& operator=(ChunkCoder&& other) noexcept;
  ~ChunkCoder();

  /// Picks a codec for `raw`, which holds elements of `dtype`. `base` is empty or as long as `raw`,
  /// and is left unused if it does not help. `buffer` is at least as long as `raw`, and overlaps
  /// neither. The result depends only on the input and on the release of zstd.
  [[nodiscard]] EncodedChunk encode(std::span<const std::byte> raw, DType dtype,
                                    std::span<const std::byte> base, std::span<std::byte> buffer);

  /// Fills all of `raw`, or throws a `CorruptError` without a place and leaves any bytes there.
  /// `codec` and `stored` may be anything. If the codec needs it, `base` is as long as `raw`, and
  /// is either the same memory or apart from it.
  void decode(ChunkCodec codec, std::span<const std::byte> stored, std::span<const std::byte> base,
              std::span<std::byte> raw);

 private:
  struct Scratch;
  std::unique_ptr<Scratch> scratch_;
};

}  // namespace nestbuf::detail
