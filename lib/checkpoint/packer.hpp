#pragma once

// Writing the chunks of a compressed file or a delta.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/delta_base.hpp"
#include "checkpoint/manifest_builder.hpp"
#include "codec/chunk_coder.hpp"

namespace nestbuf::detail {

/// The arrays of a manifest that have an item for each chunk.
struct ChunkTables {
  std::span<Digest> chunks;
  std::span<StoredChunk> stored_chunks = {};
  std::span<Digest> base_chunks = {};
};

/// Turns batches of raw chunks into stored bytes, and fills in the manifest's tables for them.
/// It borrows its arguments.
class Packer {
 public:
  /// `room` is the padded size of the largest batch. Each batch lies in a slot of twice that: its
  /// raw chunks, padded, and then their coded forms, each `room` bytes after its raw one.
  Packer(const ManifestBuilder& layout, const BaseTensors& bases, const ChunkTables& tables,
         const Limits& limits, unsigned workers, std::size_t room);

  /// Encodes a batch whose chunks have their digests. Workers may call this at once. The errors of
  /// a base pass through.
  void encode(std::size_t batch, std::byte* slot, unsigned worker);

  /// Gives an encoded batch its place in the file, and returns its bytes, which lie in the slot.
  /// Call it for one batch at a time, in order.
  [[nodiscard]] std::span<const std::byte> place(std::size_t batch, std::byte* slot);

  /// Of the bytes that were placed, in the file.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }

 private:
  struct Worker {
    ChunkCoder coder;
    std::shared_ptr<std::byte> base;
  };

  const ManifestBuilder* layout_;
  const BaseTensors* bases_;
  const ChunkTables* tables_;
  const Limits* limits_;
  std::size_t room_;
  std::vector<Worker> workers_;
  std::uint64_t end_ = sizeof(Header);
  std::uint64_t expanded_ = 0;  // The raw bytes so far that have no base.
};

}  // namespace nestbuf::detail
