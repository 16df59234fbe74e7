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
    shape_sizes_ = validate_manifest(manifest_, structure_.leaf_count(), options_.limits, checker);
    manifest_bytes_ = {checker.manifest(), checker.manifest_size()};
  });
  if (!manifest_.is_delta) options_.base.reset();
  if (options_.base) bases_ = match_base(structure_, manifest_, *options_.base);
}

Digest Archive::digest() const {
  const std::scoped_lock lock(mutex_);
  if (!digest_) digest_ = hash_of(manifest_bytes_);
  return *digest_;
}

const Tensor* Archive::base_of(std::uint32_t payload) const noexcept {
  if (bases_.empty() || !needs_base(payload)) return nullptr;
  const std::optional<Tensor>& base = bases_[payload];
  return base ? &*base : nullptr;
}

const Tensor& Archive::expect_base(std::uint32_t payload) const {
  if (const Tensor* const base = base_of(payload)) return *base;
  if (!options_.base) {
    throw_wrong_base(payload,
                     "this file is a delta, and the tensor needs the state that it was saved "
                     "against: give that as the base option (--base)");
  }
  const Shape& shape = manifest_.shapes[manifest_.payloads[payload].shape];
  const Tensor* const found =
      tensor_in_base(*options_.base, structure_.leaf_path(first_leaf_of(payload)));
  throw_wrong_base(payload, "this is not the delta's base: it has " +
                                (found != nullptr ? to_string(Value(*found)) : "no tensor") +
                                " here, where the delta needs " +
                                std::string(dtype_name(shape.dtype)) +
                                format_dims(manifest_.dims_of(shape)));
}

void Archive::throw_wrong_base(std::uint32_t payload, std::string reason) const {
  UsageError error(std::move(reason), structure_.leaf_path(first_leaf_of(payload)));
  error.set_file(input_->name());
  throw UsageError(error);
}

void Archive::throw_mismatch(const Chunk& chunk, std::uint64_t offset) const {
  throw_damage(chunk,
               "the tensor is damaged: its bytes " + std::to_string(chunk.offset) + " to " +
                   std::to_string(chunk.offset + chunk.size - 1) + " do not match their checksum",
               offset);
}

void Archive::check(const Chunk& chunk, const std::byte* bytes, bool verify) const {
  if (verify && hash_of({bytes, chunk.size}) != manifest_.chunks[index_of(chunk)]) {
    throw_mismatch(chunk, offset_of(chunk));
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
  const std::size_t outer = outer_leaves_.empty() ? kNoLeaf : outer_leaves_[chunk.tensor];
  error.set_path(outer != kNoLeaf ? outer_state_.leaf_path(outer)
                                  : structure_.leaf_path(first_leaf_of(chunk.tensor)));
  throw CorruptError(error);
}

void Archive::set_leaves(const Descriptor& state, std::vector<std::size_t> leaves) noexcept {
  outer_state_ = state;
  outer_leaves_ = std::move(leaves);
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
