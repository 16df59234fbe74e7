#include <algorithm>
#include <functional>

#include "core/describe.hpp"
#include "core/gather.hpp"
#include "core/parallel.hpp"
#include "hash/aliases.hpp"
#include "hash/chunks.hpp"
#include "hash/structural.hpp"
#include "hash/trusted_source.hpp"

namespace nestbuf::detail {
namespace {

class ContentHasher {
 public:
  ContentHasher(View<const Value> nest, std::size_t tensor_count, Arena& scratch)
      : nest_(nest),
        scratch_(&scratch),
        tensors_(nest.leaves(), &scratch),
        chunks_(&scratch),
        digests_(&scratch),
        pending_(&scratch) {
    // What grows in an arena leaves its old copies there.
    tensors_.reserve(tensor_count);
    chunks_.reserve(tensor_count);
    digests_.reserve(tensor_count);
    pending_.reserve(tensor_count);
  }

  // Returns where the leaf's digest will be.
  std::uint32_t add(std::size_t leaf) {
    const std::uint32_t id = tensors_.add(leaf);
    if (id < digests_.size()) return id;
    const Tensor& tensor = tensors_[id].as_tensor();
    const auto* const trusted = dynamic_cast<const TrustedSource*>(tensor.source());
    const auto known = trusted != nullptr ? trusted->digest() : std::nullopt;
    digests_.push_back(known.value_or(Digest{}));
    if (known) return id;
    pending_.push_back(id);
    with_path([&] { chunks_.add(id, tensor.byte_size()); }, [&] { return nest_.leaf_path(leaf); });
    if (!tensor.is_contiguous()) {
      staging_size_ =
          std::max(staging_size_, std::min<std::size_t>(tensor.byte_size(), kChunkSize));
    }
    return id;
  }

  std::span<const Digest> finish(unsigned threads) {
    std::span<const Digest> parts = hash_chunks(threads);
    for (const std::uint32_t id : pending_) {
      const std::size_t count = chunk_count(tensors_[id].as_tensor().byte_size());
      digests_[id] = join_digests(parts.first(count));
      parts = parts.subspan(count);
    }
    return digests_;
  }

 private:
  std::span<const Digest> hash_chunks(unsigned threads) {
    const unsigned workers = worker_count(threads, chunks_.bytes());
    auto* const parts = scratch_->reserve<Digest>(chunks_.size());
    auto* const staging = scratch_->reserve<std::byte>(workers * staging_size_);
    const auto job = [&](std::size_t batch, unsigned worker) {
      Digest* part = parts + chunks_.batches()[batch].first;
      for (const Chunk& chunk : chunks_.chunks(batch)) {
        const auto read = [&] {
          return view_or_read(tensors_[chunk.tensor].as_tensor(), chunk.offset, chunk.size,
                              staging + (worker * staging_size_));
        };
        *part++ = hash_of(
            with_path(read, [&] { return nest_.leaf_path(tensors_.first_leaf(chunk.tensor)); }));
      }
    };
    parallel_for(chunks_.batches().size(), workers, std::cref(job));
    return {parts, chunks_.size()};
  }

  View<const Value> nest_;
  Arena* scratch_;
  AliasSet tensors_;
  ChunkList chunks_;
  std::pmr::vector<Digest> digests_;         // For each of `tensors_`.
  std::pmr::vector<std::uint32_t> pending_;  // Those that have to be read.
  std::size_t staging_size_ = 0;
};

}  // namespace

std::span<const Digest> content_digests(View<const Value> nest, unsigned threads, Arena& scratch) {
  const std::span<const Value> leaves = nest.leaves();
  const auto count = static_cast<std::size_t>(std::ranges::count_if(leaves, &Value::is_tensor));
  ContentHasher hasher(nest, count, scratch);
  auto* const ids = scratch.reserve<std::uint32_t>(count);
  for (std::size_t leaf = 0, found = 0; found < count; ++leaf) {
    if (leaves[leaf].is_tensor()) ids[found++] = hasher.add(leaf);
  }
  const std::span<const Digest> distinct = hasher.finish(threads);
  return scratch.generate<Digest>(count, [&](std::size_t i) { return distinct[ids[i]]; });
}

}  // namespace nestbuf::detail
