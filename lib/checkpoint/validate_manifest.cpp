#include "checkpoint/budget.hpp"
#include "checkpoint/validate.hpp"
#include "core/describe.hpp"
#include "core/shape.hpp"
#include "hash/chunks.hpp"

namespace nestbuf::detail {
namespace {

class ManifestValidator {
 public:
  ManifestValidator(const Manifest& manifest, const Checker& checker)
      : manifest_(manifest), check_(checker), texts_(manifest.texts, checker) {}

  std::vector<std::uint64_t> run(std::size_t leaf_count, const Limits& limits) {
    for (const TextPair& type : manifest_.types) {
      texts_.check_name(type.first, &type);
      texts_.check_name(type.second, &type);
    }
    check_metadata();
    check_shapes();
    std::vector<std::uint64_t> sizes = check_payloads();
    check_(manifest_.leaves.size() == leaf_count, check_.manifest(),
           "the leaves do not match the descriptor in number");
    for (const StoredLeaf& leaf : manifest_.leaves) check_leaf(leaf);
    check_(payloads_used_ == manifest_.payloads.size(), check_.manifest(),
           "the payloads do not match the leaves in number");
    check_notes();
    check_features();
    if (manifest_.has_codecs) check_stored_chunks(sizes, limits);
    return sizes;
  }

 private:
  void check_notes() {
    std::uint64_t next_leaf = 0;
    for (const StoredNote& note : manifest_.notes) {
      check_(note.leaf < manifest_.leaves.size(), &note, "a note's leaf is out of range");
      check_(note.leaf >= next_leaf, &note, "notes are repeated or out of order");
      check_(!texts_.get(note.text, &note).empty(), &note, "a note is empty");
      texts_.check_name(note.text, &note);
      next_leaf = std::uint64_t{note.leaf} + 1;
    }
  }

  void check_metadata() {
    const std::span<const TextPair> pairs = manifest_.metadata;
    for (const TextPair& pair : pairs) {
      texts_.check_scalar(ValueKind::string, pair.first, &pair);
      texts_.check_scalar(ValueKind::string, pair.second, &pair);
    }
    check_(manifest_.metadata_size() <= check_.manifest_size(), pairs.data(),
           "the metadata is larger than the manifest");
    for (std::size_t i = 1; i < pairs.size(); ++i) {
      check_(manifest_.texts[pairs[i - 1].first] < manifest_.texts[pairs[i].first], &pairs[i],
             "metadata keys are repeated or out of order");
    }
  }

  void check_shapes() const {
    std::uint64_t next_dim = 0;
    for (const Shape& shape : manifest_.shapes) {
      check_(shape.reserved == 0, &shape, "a shape's reserved bytes are not zero");
      check_rank(shape.dim_count());
      check_(shape.first_dim == next_dim, &shape, "a shape's dims do not follow the last shape's");
      next_dim += shape.dim_count();
      check_(next_dim <= manifest_.dims.size(), &shape, "a shape's dims are out of range");
      check_.no_fault(&shape, spec_fault(shape.dtype, manifest_.dims_of(shape)));
    }
    check_(next_dim == manifest_.dims.size(), check_.manifest(), "some dims belong to no shape");
  }

  [[nodiscard]] std::uint64_t tensor_size(const Shape& shape) const {
    check_(shape.rank != kUnknownRank, &shape, "a tensor's rank is unknown");
    const Extent extent = extent_of(shape.dtype, manifest_.dims_of(shape));
    check_.no_fault(&shape, extent.fault);
    return extent.bytes;
  }

  [[nodiscard]] std::vector<std::uint64_t> check_payloads() const {
    constexpr std::uint64_t kNotYetKnown = UINT64_MAX;
    std::vector<std::uint64_t> sizes(manifest_.shapes.size(), kNotYetKnown);
    std::uint64_t next_offset = sizeof(Header);
    std::uint64_t next_chunk = 0;
    for (const Payload& payload : manifest_.payloads) {
      check_(payload.shape < sizes.size(), &payload, "a payload's shape is out of range");
      std::uint64_t& size = sizes[payload.shape];
      if (size == kNotYetKnown) size = tensor_size(manifest_.shapes[payload.shape]);
      if (manifest_.has_codecs) {
        check_(payload.offset == 0, &payload, "a payload of stored chunks has an offset");
      } else {
        check_(payload.offset == next_offset, &payload, "payloads overlap or leave a gap");
        check_(padded(size) <= check_.manifest_offset() - next_offset, &payload,
               "a payload is out of range");
        next_offset += padded(size);
      }
      check_(payload.first_chunk == next_chunk, &payload,
             "a payload's checksums do not follow the last payload's");
      next_chunk += chunk_count(size);
    }
    check_(manifest_.has_codecs || next_offset == check_.manifest_offset(), check_.manifest(),
           "some bytes before the manifest belong to no payload");
    check_(next_chunk == manifest_.chunks.size(), check_.manifest(),
           "the checksums do not match the payloads in number");
    return sizes;
  }

  void check_features() const {
    const std::size_t count = manifest_.chunks.size();
    check_(manifest_.has_codecs || !manifest_.is_delta, check_.manifest(),
           "a delta lacks the feature of codecs");
    check_(manifest_.stored_chunks.size() == (manifest_.has_codecs ? count : 0), check_.manifest(),
           "the stored chunks do not match the checksums in number");
    check_(manifest_.base_chunks.size() == (manifest_.is_delta ? count : 0), check_.manifest(),
           "the chunks of the base do not match the checksums in number");
  }

  void check_stored_chunks(std::span<const std::uint64_t> sizes, const Limits& limits) const {
    std::uint64_t next_offset = sizeof(Header);
    std::uint64_t expanded = 0;
    for (const Payload& payload : manifest_.payloads) {
      const std::uint64_t size = sizes[payload.shape];
      for (std::uint64_t nth = 0; nth < chunk_count(size); ++nth) {
        const std::size_t index = payload.first_chunk + nth;
        const StoredChunk& chunk = manifest_.stored_chunks[index];
        const std::size_t raw_size = std::min(kChunkSize, size - (nth * kChunkSize));
        check_(chunk.offset == next_offset, &chunk, "stored chunks overlap or leave a gap");
        check_(manifest_.has_base(index) == manifest_.has_base(payload.first_chunk), &chunk,
               "only part of a tensor has a base");
        check_stored_chunk(index, raw_size);
        next_offset += chunk.size;
        if (!manifest_.has_base(index)) expanded += raw_size;
      }
    }
    check_(next_offset == check_.manifest_offset(), check_.manifest(),
           "the stored chunks do not end at the manifest");
    if (!may_expand(next_offset - sizeof(Header), expanded, limits)) {
      throw limit_error(std::to_string(next_offset - sizeof(Header)) +
                            " compressed bytes expand to " + std::to_string(expanded),
                        "max_expansion", limits.max_expansion);
    }
  }

  void check_stored_chunk(std::size_t index, std::size_t raw_size) const {
    const StoredChunk& chunk = manifest_.stored_chunks[index];
    check_((chunk.reserved_byte | chunk.reserved) == 0, &chunk,
           "a stored chunk's reserved bytes are not zero");
    check_(is_chunk_codec(static_cast<std::uint8_t>(chunk.codec)), &chunk,
           "a stored chunk has an unknown codec");
    check_(!needs_base(chunk.codec) || manifest_.has_base(index), &chunk,
           "a stored chunk is a difference to no base");
    if (chunk.codec == ChunkCodec::raw) {
      check_(chunk.size == raw_size && chunk.checksum == manifest_.chunks[index], &chunk,
             "a raw chunk has another size or checksum than its bytes");
    } else if (chunk.codec == ChunkCodec::unchanged) {
      check_(chunk.size == 0 && manifest_.base_chunks[index] == manifest_.chunks[index], &chunk,
             "an unchanged chunk differs from its base");
    } else {
      check_(chunk.size < raw_size, &chunk, "a compressed chunk is not smaller than its bytes");
    }
  }

  void check_leaf(const StoredLeaf& leaf) {
    check_((leaf.reserved_byte | leaf.reserved) == 0, &leaf,
           "a leaf's reserved bytes are not zero");
    check_(leaf.type <= manifest_.types.size(), &leaf, "a leaf's type is out of range");
    if (leaf.kind != ValueKind::integer && leaf.kind != ValueKind::floating) check_data(leaf);
  }

  void check_data(const StoredLeaf& leaf) {
    check_(leaf.kind <= ValueKind::unknown, &leaf, "a leaf is of an unknown kind");
    if (is_stored_as_text(leaf.kind)) {
      texts_.check_scalar(leaf.kind, leaf.data, &leaf);
    } else if (leaf.kind == ValueKind::tensor) {
      // With the count at the end, this also keeps every number in range.
      check_(leaf.data <= payloads_used_, &leaf, "payloads are not in the order of their leaves");
      if (leaf.data == payloads_used_) ++payloads_used_;
    } else if (leaf.kind == ValueKind::spec) {
      check_(leaf.spec_shape() < manifest_.shapes.size(), &leaf, "a spec's shape is out of range");
      texts_.check_name(leaf.spec_name(), &leaf);
    } else {
      check_(leaf.data <= (leaf.kind == ValueKind::boolean ? 1U : 0U), &leaf,
             "a null or bool leaf has stray bits");
    }
  }

  Manifest manifest_;
  Checker check_;
  TextChecker texts_;
  std::size_t payloads_used_ = 0;
};

}  // namespace

std::vector<std::uint64_t> validate_manifest(const Manifest& manifest, std::size_t leaf_count,
                                             const Limits& limits, const Checker& check) {
  return ManifestValidator(manifest, check).run(leaf_count, limits);
}

}  // namespace nestbuf::detail
