#pragma once

// Files with correct checksums and wrong contents.

#include <string>
#include <vector>

#include "checkpoint/codec.hpp"
#include "checkpoint/envelope.hpp"
#include "checkpoint/file_kind.hpp"
#include "core/bytes.hpp"
#include "nestbuf/checkpoint.hpp"

namespace nestbuf::test {

using Bytes = std::vector<std::byte>;

struct DraftTexts {
  std::uint32_t add(std::string_view text) {
    ends.push_back(static_cast<std::uint32_t>(pool.append(text).size()));
    return static_cast<std::uint32_t>(ends.size() - 1);
  }
  [[nodiscard]] detail::Texts view() const { return {ends, pool}; }

  std::vector<std::uint32_t> ends;
  std::string pool;
};

/// The arrays of a file, to be changed at will.
struct Draft {
  explicit Draft(const Nest<Value>& state, const Metadata& entries_of_metadata = {})
      : Draft(dumps(state, {.metadata = entries_of_metadata}), detail::kCheckpointMagic) {}

  /// Needs a sound envelope and FlatBuffer, and throws as a reader does without them.
  Draft(std::span<const std::byte> file, std::string_view magic) {
    Arena arena;
    const detail::Checker check = detail::read_manifest(*detail::memory_input(file), magic, arena);
    detail::Table table;
    detail::Manifest manifest;
    detail::decode(check, table, magic == detail::kCheckpointMagic ? &manifest : nullptr);
    nodes = copy(table.nodes);
    edges = copy(table.edges);
    entries = copy(table.entries);
    node_texts = {copy(table.texts.ends), std::string(table.texts.pool)};
    leaves = copy(manifest.leaves);
    types = copy(manifest.types);
    shapes = copy(manifest.shapes);
    dims = copy(manifest.dims);
    payloads = copy(manifest.payloads);
    chunks = copy(manifest.chunks);
    metadata = copy(manifest.metadata);
    notes = copy(manifest.notes);
    stored_chunks = copy(manifest.stored_chunks);
    base_chunks = copy(manifest.base_chunks);
    has_codecs = manifest.has_codecs;
    is_delta = manifest.is_delta;
    leaf_texts = {copy(manifest.texts.ends), std::string(manifest.texts.pool)};
    body = copy(file.first(check.manifest_offset()).subspan(sizeof(detail::Header)));
  }

  /// The bytes of the FlatBuffer, for a checkpoint or a descriptor alone.
  [[nodiscard]] Bytes encode(bool descriptor_only = false) const {
    detail::Table table;
    table.nodes = nodes;
    table.edges = edges;
    table.entries = entries;
    table.texts = node_texts.view();
    const detail::Manifest manifest = {leaves,   types,         shapes,      dims,
                                       payloads, chunks,        metadata,    leaf_texts.view(),
                                       notes,    stored_chunks, base_chunks, has_codecs,
                                       is_delta};
    Arena arena;
    const auto encoded = detail::encode(table, descriptor_only ? nullptr : &manifest, 0, arena);
    Bytes bytes;
    for (const auto piece : encoded.pieces) detail::VectorSink(bytes).write(piece);
    return bytes;
  }

  [[nodiscard]] Bytes seal(const Bytes& manifest,
                           std::string_view magic = detail::kCheckpointMagic) const {
    Bytes file;
    detail::VectorSink sink(file);
    detail::write_header(sink, magic);
    sink.write(body);
    const std::span<const std::byte> whole = manifest;
    detail::write_manifest(sink, magic, {&whole, 1}, file.size());
    return file;
  }
  [[nodiscard]] Bytes seal() const { return seal(encode()); }

  template <class T>
  using Array = std::vector<T>;
  Array<detail::Node> nodes;
  Array<detail::Edge> edges;
  Array<detail::Entry> entries;
  DraftTexts node_texts;
  Array<detail::StoredLeaf> leaves;
  Array<detail::TextPair> types;
  Array<detail::Shape> shapes;
  Array<std::int64_t> dims;
  Array<detail::Payload> payloads;
  Array<Digest> chunks;
  Array<detail::TextPair> metadata;
  Array<detail::StoredNote> notes;
  Array<detail::StoredChunk> stored_chunks;
  Array<Digest> base_chunks;
  bool has_codecs = false;
  bool is_delta = false;
  DraftTexts leaf_texts;
  Bytes body;  // Between the header and the manifest.

 private:
  template <class T>
  static Array<T> copy(std::span<const T> items) {
    return {items.begin(), items.end()};
  }
};

}  // namespace nestbuf::test
