#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <string_view>
#include <vector>

#include "checkpoint/format.hpp"
#include "core/id_index.hpp"
#include "core/text_pool.hpp"
#include "hash/aliases.hpp"
#include "hash/chunks.hpp"
#include "nestbuf/checkpoint.hpp"

namespace nestbuf::detail {

/// Lays out the leaves of a nest, which it borrows. It reads no tensor, so the chunk digests are
/// zero. What cannot be stored throws `UsageError` or `LimitError`, with the path.
class ManifestBuilder {
 public:
  ManifestBuilder(View<const Value> state, const Metadata& metadata, Arena& scratch);

  [[nodiscard]] Manifest manifest() const noexcept;
  /// Numbered as the payloads are.
  [[nodiscard]] const AliasSet& tensors() const noexcept { return tensors_; }
  [[nodiscard]] const ChunkList& chunks() const noexcept { return chunks_; }
  /// Those of `manifest()`, to be filled in.
  [[nodiscard]] std::span<Digest> digests() noexcept { return digests_; }
  /// Where the payloads end.
  [[nodiscard]] std::uint64_t manifest_offset() const noexcept { return next_offset_; }

 private:
  void add_metadata(const Metadata& metadata);
  std::uint64_t add_data(std::span<const Value> values, std::size_t leaf);
  std::uint32_t add_type(const LeafType& type);
  void add_note(std::string_view note, std::size_t leaf);
  std::uint32_t add_text(const Value& value, std::size_t leaf);
  void reserve_tensors(std::span<const Value> values);
  std::uint32_t add_tensor(const Tensor& tensor, std::size_t leaf);
  std::uint64_t add_spec(const TensorSpec& spec);
  std::uint32_t add_shape(DType dtype, std::uint8_t rank, std::span<const std::int64_t> dims);

  std::span<StoredLeaf> leaves_;
  TextPool texts_;
  AliasSet long_texts_;
  std::pmr::vector<std::uint32_t> long_text_ids_;
  std::pmr::vector<TextPair> types_;
  IdIndex type_index_;
  std::pmr::vector<Shape> shapes_;
  std::pmr::vector<std::int64_t> dims_;
  IdIndex shape_index_;
  // These grow with the tensors, so they do not leave their old copies in an arena.
  AliasSet tensors_;
  std::vector<Payload> payloads_;
  ChunkList chunks_;
  std::vector<Digest> digests_;
  std::vector<StoredNote> notes_;
  std::pmr::vector<TextPair> metadata_;
  std::uint64_t next_offset_ = sizeof(Header);
};

}  // namespace nestbuf::detail
