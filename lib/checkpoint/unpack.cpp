#include "checkpoint/unpack.hpp"

#include <algorithm>
#include <atomic>
#include <memory>

#include "checkpoint/loading.hpp"
#include "codec/chunk_coder.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// Only the innermost call uses it: a base that is a delta too has been read by then.
ChunkCoder& coder_of_thread() {
  thread_local ChunkCoder coder;
  return coder;
}

class Unpacker {
 public:
  Unpacker(const Archive& archive, bool only_verify)
      : archive_(&archive),
        manifest_(&archive.manifest()),
        only_verify_(only_verify),
        verify_(only_verify || archive.options().verify) {}

  // `stored` may lie at `out`, for a raw chunk without a base. `room` takes the base's chunk.
  void unpack(const Chunk& chunk, std::span<const std::byte> stored, std::byte* out,
              std::byte* room) const {
    const std::size_t index = archive_->index_of(chunk);
    const StoredChunk& entry = manifest_->stored_chunks[index];
    const bool is_raw = entry.codec == ChunkCodec::raw;
    const std::span<std::byte> raw(out, chunk.size);
    std::span<const std::byte> base;
    const bool has_base = archive_->needs_base(chunk.tensor);
    const bool skips_base = only_verify_ && !archive_->options().base;
    if (has_base && !skips_base) base = read_base(chunk, {room, chunk.size});

    if (is_raw && !only_verify_ && stored.data() != out) {
      std::ranges::copy(stored, out);
      stored = raw;
    }
    if ((verify_ || !is_raw) && hash_of(stored) != entry.checksum) {
      archive_->throw_mismatch(chunk, entry.offset);
    }
    if (is_raw || (needs_base(entry.codec) && base.empty())) return;
    try {
      coder_of_thread().decode(entry.codec, stored, base, raw);
    } catch (const CorruptError& error) {
      archive_->throw_damage(chunk, error.reason(), entry.offset);
    }
    const bool is_known = entry.codec == ChunkCodec::unchanged;
    if ((verify_ || has_base) && !is_known && hash_of(raw) != manifest_->chunks[index]) {
      archive_->throw_mismatch(chunk, entry.offset);
    }
  }

 private:
  // A copy, so that what is checked is what is used.
  [[nodiscard]] std::span<const std::byte> read_base(const Chunk& chunk,
                                                     std::span<std::byte> copy) const {
    archive_->expect_base(chunk.tensor).read(chunk.offset, copy);
    if (hash_of(copy) == manifest_->base_chunks[archive_->index_of(chunk)]) return copy;
    const bool is_result = hash_of(copy) == manifest_->chunks[archive_->index_of(chunk)];
    archive_->throw_wrong_base(
        chunk.tensor,
        "this is not the delta's base: bytes " + std::to_string(chunk.offset) + " to " +
            std::to_string(chunk.offset + chunk.size - 1) +
            (is_result ? " of its tensor already have the delta's changes"
                       : " of its tensor are not those that the delta was made from"));
  }

  const Archive* archive_;
  const Manifest* manifest_;
  bool only_verify_;
  bool verify_;
};

void hint_chunks(const Archive& archive, std::span<const Chunk> chunks) {
  for (auto chunk = chunks.begin(); chunk != chunks.end();) {
    const std::uint64_t start = archive.entry_of(*chunk).offset;
    std::uint64_t end = start;
    for (; chunk != chunks.end() && archive.entry_of(*chunk).offset == end; ++chunk) {
      end += archive.entry_of(*chunk).size;
    }
    read_ahead(archive.input(), start, end - start);
  }
}

}  // namespace

void unpack_chunks(const Archive& archive, std::span<const Chunk> chunks, std::size_t read_size,
                   const PlaceOf& place_of) {
  const Unpacker unpacker(archive, !place_of);
  while (!chunks.empty()) {
    const StoredChunk& first = archive.entry_of(chunks.front());
    std::size_t count = 1;
    std::size_t size = first.size;
    std::size_t largest = chunks.front().size;
    for (; count < chunks.size(); ++count) {
      const StoredChunk& next = archive.entry_of(chunks[count]);
      if (next.offset != first.offset + size || size + next.size > read_size) break;
      size += next.size;
      largest = std::max<std::size_t>(largest, chunks[count].size);
    }
    const auto window = window_of(archive.input(), first.offset);
    const bool is_direct = place_of && count == 1 && first.codec == ChunkCodec::raw &&
                           !archive.needs_base(chunks.front().tensor);
    // One block, which the allocator keeps for the next run. It would give back several.
    const std::size_t for_base = archive.manifest().is_delta ? padded(largest) : 0;
    const std::size_t for_result = place_of ? 0 : padded(largest);
    const auto block = std::make_unique_for_overwrite<std::byte[]>(  // NOLINT(*-avoid-c-arrays)
        for_base + for_result + (window || is_direct ? 0 : size));
    std::byte* const result = block.get() + for_base;
    std::byte* const staging = is_direct ? place_of(chunks.front()) : result + for_result;
    if (!window) archive.input().read(first.offset, {staging, size});
    const std::byte* stored = window ? window.get() : staging;
    for (const Chunk& chunk : chunks.first(count)) {
      const std::size_t stored_size = archive.entry_of(chunk).size;
      unpacker.unpack(chunk, {stored, stored_size}, place_of ? place_of(chunk) : result,
                      block.get());
      stored += stored_size;
    }
    chunks = chunks.subspan(count);
  }
}

// The disk would idle while the workers decode, so it is kept a few batches ahead of them.
void unpack_batches(const Archive& archive, const ChunkList& chunks, std::size_t read_size,
                    const PlaceOf& place_of) {
  constexpr std::size_t kLead = 3;
  std::atomic<std::size_t> hinted = 0;
  const auto hint_next = [&] {
    const std::size_t batch = hinted++;
    if (batch < chunks.batches().size()) hint_chunks(archive, chunks.chunks(batch));
  };
  for (std::size_t i = 0; i < kLead; ++i) hint_next();
  for_each_batch(archive.input(), chunks, archive.options(), [&](std::span<const Chunk> batch) {
    hint_next();
    unpack_chunks(archive, batch, read_size, place_of);
  });
}

}  // namespace nestbuf::detail
