#pragma once

// Tensors are hashed, written and read in chunks, so that threads can share the work.

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "core/buffer.hpp"
#include "hash/hasher.hpp"

namespace nestbuf::detail {

/// Part of the file format and of digests.
inline constexpr std::size_t kChunkSize = std::size_t{1} << 20;

[[nodiscard]] constexpr std::uint64_t chunk_count(std::uint64_t bytes) noexcept {
  return (bytes + kChunkSize - 1) / kChunkSize;
}

/// With the zeros that follow it in a file.
[[nodiscard]] constexpr std::uint64_t padded(std::uint64_t bytes) noexcept {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// The digest of a tensor's bytes, from those of its chunks.
[[nodiscard]] inline Digest join_digests(std::span<const Digest> chunks) noexcept {
  return hash_of(std::as_bytes(chunks));
}

struct Chunk {
  std::uint32_t tensor;  // The caller's number for it.
  std::uint32_t size;
  std::uint64_t offset;  // In the tensor.
};

/// The chunks of some tensors, in order, and grouped into batches: a thread's units of work.
class ChunkList {
 public:
  struct Batch {
    std::size_t first;         // Among all chunks.
    std::size_t padded_size;   // At most the `batch_size`.
    std::uint64_t bytes_done;  // In this batch and those before.
  };

  /// A batch has at most `batch_size` bytes, in at most `batch_chunks` chunks.
  explicit ChunkList(std::pmr::memory_resource* memory, std::size_t batch_size = kChunkSize,
                     std::size_t batch_chunks = SIZE_MAX)
      : chunks_(memory), batches_(memory), batch_size_(batch_size), batch_chunks_(batch_chunks) {}

  void reserve(std::size_t chunks) { chunks_.reserve(chunks); }
  void add(std::uint32_t tensor, std::uint64_t size);

  [[nodiscard]] std::size_t size() const noexcept { return chunks_.size(); }
  [[nodiscard]] std::uint64_t bytes() const noexcept {
    return batches_.empty() ? 0 : batches_.back().bytes_done;
  }
  [[nodiscard]] std::span<const Batch> batches() const noexcept { return batches_; }
  [[nodiscard]] std::span<const Chunk> chunks(std::size_t batch) const noexcept {
    const std::size_t end = batch + 1 < batches_.size() ? batches_[batch + 1].first : size();
    return std::span(chunks_).first(end).subspan(batches_[batch].first);
  }

 private:
  std::pmr::vector<Chunk> chunks_;
  std::pmr::vector<Batch> batches_;
  std::size_t batch_size_;
  std::size_t batch_chunks_;
};

}  // namespace nestbuf::detail
