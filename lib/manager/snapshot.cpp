#include "manager/snapshot.hpp"

#include <sys/mman.h>

#include <cassert>
#include <new>
#include <vector>

#include "core/buffer.hpp"
#include "core/describe.hpp"
#include "core/parallel.hpp"
#include "core/table_builder.hpp"
#include "hash/aliases.hpp"
#include "hash/chunks.hpp"
#include "manager/index.hpp"

namespace nestbuf::detail {
namespace {

// Where a state's tensors go in the buffer.
struct SnapshotLayout {
  explicit SnapshotLayout(View<const Value> state) : tensors(state.leaves(), &scratch) {
    for (std::size_t leaf = 0; leaf < state.leaf_count(); ++leaf) {
      if (!state.leaves()[leaf].is_tensor()) continue;
      ids.push_back(tensors.add(leaf));
      if (ids.back() < offsets.size()) continue;
      offsets.push_back(size);
      size += padded(state.leaves()[leaf].as_tensor().byte_size());
    }
  }

  Arena scratch;
  AliasSet tensors;
  std::vector<std::uint32_t> ids;      // For each leaf that is a tensor.
  std::vector<std::uint64_t> offsets;  // For each distinct one.
  std::uint64_t size = 0;
};

}  // namespace

std::uint64_t snapshot_size(View<const Value> state) { return SnapshotLayout(state).size; }

void SnapshotBuffer::Unmap::operator()(std::byte* bytes) const noexcept { ::munmap(bytes, size); }

void SnapshotBuffer::grow(std::size_t size) {
  const std::size_t capacity = bytes_.get_deleter().size;
  if (size >= capacity) {
    // The kernel aligns whole huge pages, and they cost nothing until they are used.
    const std::size_t larger = ((size / kHugePage) + 1) * kHugePage;
    void* const pages = bytes_ ? ::mremap(bytes_.get(), capacity, larger, MREMAP_MAYMOVE)
                               : ::mmap(nullptr, larger, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
    [[maybe_unused]] const std::byte* const moved = bytes_.release();
    bytes_ = {static_cast<std::byte*>(pages), Unmap{larger}};
    if (size >= kHugePage) ::madvise(pages, larger, MADV_HUGEPAGE);
    // Pages that were shared with a child, such as a data loader's worker, would each be duplicated
    // by the next copy, which would then take many times as long.
    ::madvise(pages, larger, MADV_WIPEONFORK);
  }
  wanted_ = size;
}

void SnapshotBuffer::touch(const std::stop_token& stop) noexcept {
  constexpr std::size_t kSmallestPage = 4096;
  volatile std::byte* const bytes = bytes_.get();
  for (std::size_t at = 0; at < wanted_ && !stop.stop_requested(); at += kSmallestPage) {
    bytes[at] = {};
  }
}

Nest<Value> SnapshotBuffer::copy(View<const Value> state, const SaveOptions& options) {
  SnapshotLayout layout(state);
  const AliasSet& tensors = layout.tensors;
  ChunkList chunks(&layout.scratch, 2 * kChunkSize);
  for (std::uint32_t id = 0; id < tensors.size(); ++id) {
    chunks.add(id, tensors[id].as_tensor().byte_size());
  }
  grow(layout.size);

  const auto job = [&](std::size_t batch, unsigned worker) {
    for (const Chunk& chunk : chunks.chunks(batch)) {
      const std::uint64_t offset = layout.offsets[chunk.tensor] + chunk.offset;
      // AddressSanitizer does not know the bounds of a mapping.
      assert(offset + chunk.size <= wanted_ && wanted_ <= bytes_.get_deleter().size);
      const std::span out(bytes_.get() + offset, chunk.size);
      with_path([&] { tensors[chunk.tensor].as_tensor().read(chunk.offset, out); },
                [&] { return state.leaf_path(tensors.first_leaf(chunk.tensor)); });
    }
    if (worker == 0 && options.progress) {
      options.progress(chunks.batches()[batch].bytes_done, chunks.bytes());
    }
  };
  parallel_for(chunks.batches().size(), worker_count(options.threads, chunks.bytes()), job);
  if (options.progress) options.progress(chunks.bytes(), chunks.bytes());

  // The structure is copied too, as the caller may reset its arena.
  const Descriptor structure = compact(state);
  std::optional<Tensor> copied;
  std::size_t nth = 0;
  return generate_nest<Value>(structure, [&](std::size_t i) {
    const Value& leaf = state.leaves()[i];
    if (!leaf.is_tensor()) return leaf;
    void* const data = bytes_.get() + layout.offsets[layout.ids[nth++]];
    return with_type_of(leaf,
                        copied.emplace(data, leaf.as_tensor().dtype(), leaf.as_tensor().dims()));
  });
}

}  // namespace nestbuf::detail
