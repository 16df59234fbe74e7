#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/delta_base.hpp"
#include "checkpoint/format.hpp"
#include "core/outline.hpp"
#include "hash/chunks.hpp"
#include "nestbuf/reader.hpp"
#include "storage/input.hpp"

namespace nestbuf::detail {

/// An open file: its validated manifest, and checked access to its payloads. Thread-safe.
class Archive {
 public:
  /// Throws what `open` throws.
  Archive(std::shared_ptr<const Input> input, LoadOptions options);

  [[nodiscard]] const Input& input() const noexcept { return *input_; }
  [[nodiscard]] const LoadOptions& options() const noexcept { return options_; }
  /// Keeps the manifest alive too.
  [[nodiscard]] const Descriptor& structure() const noexcept { return structure_; }
  [[nodiscard]] const Manifest& manifest() const noexcept { return manifest_; }

  /// Of the manifest, and so of every byte of the file.
  [[nodiscard]] Digest digest() const;

  [[nodiscard]] std::uint64_t size_of(std::uint32_t payload) const noexcept {
    return shape_sizes_[manifest_.payloads[payload].shape];
  }
  [[nodiscard]] std::span<const Digest> digests_of(std::uint32_t payload) const noexcept {
    return manifest_.chunks.subspan(manifest_.payloads[payload].first_chunk,
                                    chunk_count(size_of(payload)));
  }

  [[nodiscard]] bool needs_base(std::uint32_t payload) const noexcept {
    return size_of(payload) > 0 && manifest_.has_base(manifest_.payloads[payload].first_chunk);
  }
  /// Null if the payload needs none, or none was given that fits.
  [[nodiscard]] const Tensor* base_of(std::uint32_t payload) const noexcept;
  /// For a payload that needs one. Throws a `UsageError` that names the leaf in place of null.
  const Tensor& expect_base(std::uint32_t payload) const;  // NOLINT(modernize-use-nodiscard)
  [[noreturn]] void throw_wrong_base(std::uint32_t payload, std::string reason) const;

  // In these, a chunk's `tensor` is a payload.
  [[nodiscard]] std::size_t index_of(const Chunk& chunk) const noexcept {
    return manifest_.payloads[chunk.tensor].first_chunk + (chunk.offset / kChunkSize);
  }
  /// For a file with codecs.
  [[nodiscard]] const StoredChunk& entry_of(const Chunk& chunk) const noexcept {
    return manifest_.stored_chunks[index_of(chunk)];
  }
  [[noreturn]] void throw_damage(const Chunk& chunk, std::string reason,
                                 std::uint64_t offset) const;
  [[noreturn]] void throw_mismatch(const Chunk& chunk, std::uint64_t offset) const;

  // These two are for a file without codecs.
  [[nodiscard]] std::uint64_t offset_of(const Chunk& chunk) const noexcept {
    return manifest_.payloads[chunk.tensor].offset + chunk.offset;
  }
  /// Checks the padding that follows the chunk's bytes, and with `verify` their digest.
  /// Throws a `CorruptError` that names the leaf.
  void check(const Chunk& chunk, const std::byte* bytes, bool verify) const;

  /// For a file that holds tensors of a larger `state`. Errors for damage then have the path of
  /// `leaves[payload]` in that state, unless that is `kNoLeaf`. Call it before the archive is
  /// shared.
  void set_leaves(const Descriptor& state, std::vector<std::size_t> leaves) noexcept;
  static constexpr std::size_t kNoLeaf = SIZE_MAX;

  /// The one copy-on-write mapping that all readers of this file share.
  struct Mapping {
    std::shared_ptr<std::byte> bytes;         // Null if there is no file.
    std::vector<std::atomic<bool>> verified;  // By payload.
  };
  [[nodiscard]] Mapping& mapping() const;

 private:
  [[nodiscard]] std::size_t first_leaf_of(std::uint32_t payload) const;

  std::shared_ptr<const Input> input_;
  LoadOptions options_;
  Manifest manifest_;
  Descriptor structure_;
  std::vector<std::uint64_t> shape_sizes_;
  std::span<const std::byte> manifest_bytes_;
  BaseTensors bases_;       // Empty unless this is a delta that was given a base.
  Descriptor outer_state_;  // These two are from `set_leaves`.
  std::vector<std::size_t> outer_leaves_;
  mutable std::mutex mutex_;
  mutable std::optional<Digest> digest_;
  mutable std::unique_ptr<Mapping> mapping_;
  mutable std::vector<std::size_t> first_leaves_;  // By payload, as far as errors have needed.
};

/// `open`, over any input. `deferral` is for `Reader::deferred`.
[[nodiscard]] Reader open_reader(std::shared_ptr<const Input> input, const LoadOptions& options,
                                 Deferral deferral = Deferral::tensors);

}  // namespace nestbuf::detail
