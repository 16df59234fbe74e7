#include "hash/chunks.hpp"

#include <algorithm>

#include "nestbuf/error.hpp"

namespace nestbuf::detail {

void ChunkList::add(std::uint32_t tensor, std::uint64_t size) {
  // A broadcast view can be far larger than any memory. This many digests fill a manifest.
  constexpr std::uint64_t kMaxChunks = std::uint64_t{1} << 27;
  if (chunks_.size() + chunk_count(size) > kMaxChunks) {
    throw LimitError("the tensors are past the format's limit of 128 TiB");
  }
  for (std::uint64_t offset = 0; offset < size; offset += kChunkSize) {
    const auto part =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(kChunkSize, size - offset));
    if (batches_.empty() || batches_.back().padded_size + padded(part) > batch_size_ ||
        chunks_.size() - batches_.back().first == batch_chunks_) {
      batches_.push_back({chunks_.size(), 0, bytes()});
    }
    chunks_.push_back({tensor, part, offset});
    batches_.back().padded_size += padded(part);
    batches_.back().bytes_done += part;
  }
}

}  // namespace nestbuf::detail
