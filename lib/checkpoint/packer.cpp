#include "checkpoint/packer.hpp"

#include <cstring>

#include "checkpoint/budget.hpp"
#include "core/buffer.hpp"

namespace nestbuf::detail {

Packer::Packer(const ManifestBuilder& layout, const BaseTensors& bases, const ChunkTables& tables,
               const Limits& limits, unsigned workers, std::size_t room)
    : layout_(&layout),
      bases_(&bases),
      tables_(&tables),
      limits_(&limits),
      room_(room),
      workers_(workers) {
  if (bases.empty()) return;
  for (Worker& worker : workers_) worker.base = allocate_buffer(room);
}

void Packer::encode(std::size_t batch, std::byte* slot, unsigned worker) {
  Worker& own = workers_[worker];
  std::size_t index = layout_->chunks().batches()[batch].first;
  std::byte* raw = slot;
  for (const Chunk& chunk : layout_->chunks().chunks(batch)) {
    std::span<std::byte> base;
    if (!bases_->empty()) {
      if (const std::optional<Tensor>& tensor = (*bases_)[chunk.tensor]) {
        base = {own.base.get(), chunk.size};
        tensor->read(chunk.offset, base);
        tables_->base_chunks[index] = hash_of(base);
      }
    }
    const DType dtype = layout_->tensors()[chunk.tensor].as_tensor().dtype();
    const auto [codec, bytes] =
        own.coder.encode({raw, chunk.size}, dtype, base, {raw + room_, chunk.size});
    const Digest checksum = codec == ChunkCodec::raw ? tables_->chunks[index] : hash_of(bytes);
    tables_->stored_chunks[index++] = {0,     checksum, static_cast<std::uint32_t>(bytes.size()),
                                       codec, 0,        0};
    raw += padded(chunk.size);
  }
}

std::span<const std::byte> Packer::place(std::size_t batch, std::byte* slot) {
  const std::span<const Chunk> chunks = layout_->chunks().chunks(batch);
  std::size_t index = layout_->chunks().batches()[batch].first;
  std::size_t at = 0;
  std::size_t size = 0;
  for (const Chunk& chunk : chunks) {
    StoredChunk& entry = tables_->stored_chunks[index];
    if (bases_->empty() || !(*bases_)[chunk.tensor]) expanded_ += chunk.size;
    // A raw chunk now and then keeps a file of zeros within the limit.
    if (!may_expand(end_ - sizeof(Header) + entry.size, expanded_, *limits_)) {
      entry = {0, tables_->chunks[index], chunk.size, ChunkCodec::raw, 0, 0};
    }
    entry.offset = end_;
    end_ += entry.size;
    const std::byte* const bytes = slot + at + (entry.codec == ChunkCodec::raw ? 0 : room_);
    if (chunks.size() == 1) return {bytes, entry.size};
    std::memmove(slot + size, bytes, entry.size);  // No chunk grows, so later ones stay whole.
    size += entry.size;
    at += padded(chunk.size);
    ++index;
  }
  return {slot, size};
}

}  // namespace nestbuf::detail
