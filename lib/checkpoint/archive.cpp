#include "checkpoint/archive.hpp"

#include <algorithm>

#include "checkpoint/envelope.hpp"
#include "checkpoint/file_kind.hpp"
#include "checkpoint/stored_descriptor.hpp"
#include "checkpoint/validate.hpp"
#include "core/describe.hpp"

namespace nestbuf::detail {

Archive::Archive(std::shared_ptr<const Input> input, LoadOptions options)
    : input_(std::move(input)), options_(std::move(options)) {
  with_file(input_->name(), [&] {
    const auto arena = std::make_shared<Arena>();
    const Checker checker = read_manifest(*input_, kCheckpointMagic, *arena);
    structure_ = decode_checked(checker, &manifest_, options_.limits, *arena);
    shape_sizes_ = validate_manifest(manifest_, structure_.leaf_count(), checker);
  });
}

void Archive::check(const Chunk& chunk, const std::byte* bytes, bool verify) const {
  const std::size_t digest =
      manifest_.payloads[chunk.tensor].first_chunk + (chunk.offset / kChunkSize);
  if (verify && hash_of({bytes, chunk.size}) != manifest_.chunks[digest]) {
    throw_damage(chunk,
                 "the tensor is damaged: its bytes " + std::to_string(chunk.offset) + " to " +
                     std::to_string(chunk.offset + chunk.size - 1) + " do not match their checksum",
                 offset_of(chunk));
  }
  for (std::size_t at = chunk.size; at < padded(chunk.size); ++at) {
    if (bytes[at] != std::byte{0}) {
      throw_damage(chunk, "the padding after the tensor is damaged", offset_of(chunk) + at);
    }
  }
}

std::size_t Archive::first_leaf_of(std::uint32_t payload) const {
  const std::scoped_lock lock(mutex_);
  // Payloads are numbered in the order of their first leaves, so each search goes on from the last.
  for (std::size_t leaf = first_leaves_.empty() ? 0 : first_leaves_.back();
       first_leaves_.size() <= payload; ++leaf) {
    const StoredLeaf& stored = manifest_.leaves[leaf];
    if (stored.kind == ValueKind::tensor && stored.data == first_leaves_.size()) {
      first_leaves_.push_back(leaf);
    }
  }
  return first_leaves_[payload];
}

void Archive::throw_damage(const Chunk& chunk, std::string reason, std::uint64_t offset) const {
  CorruptError error(std::move(reason), offset);
  error.set_file(input_->name());
  error.set_path(structure_.leaf_path(first_leaf_of(chunk.tensor)));
  throw CorruptError(error);
}

Archive::Mapping& Archive::mapping() const {
  const std::scoped_lock lock(mutex_);
  if (!mapping_) {
    mapping_ = std::make_unique<Mapping>(
        Mapping{mapping_of(*input_), std::vector<std::atomic<bool>>(manifest_.payloads.size())});
  }
  return *mapping_;
}

}  // namespace nestbuf::detail
