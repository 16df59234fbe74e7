#pragma once

// Files that are past each default limit, for tests and for bench/scaling.

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include "checkpoint/codec.hpp"
#include "checkpoint/envelope.hpp"
#include "checkpoint/file_kind.hpp"
#include "core/bytes.hpp"
#include "nestbuf/checkpoint.hpp"
#include "nestbuf/literal.hpp"
#include "storage/atomic_file.hpp"

namespace nestbuf::test {

/// `inner` within `depth` lists.
inline Nest<Value> nested(std::size_t depth, const Nest<Value>& inner) {
  Builder<> b({}, {.max_depth = SIZE_MAX});
  for (std::size_t i = 0; i < depth; ++i) b.begin_list();
  b.add(inner);
  for (std::size_t i = 0; i < depth; ++i) b.end();
  return b.finish();
}

/// Writes a file with right checksums but without the writer's checks and padding.
inline void write_unchecked(const std::filesystem::path& file, const detail::Table& table,
                            const detail::Manifest& manifest) {
  Arena arena;
  detail::AtomicFile out(file, false);
  detail::write_header(out, detail::kCheckpointMagic);
  detail::write_manifest(out, detail::kCheckpointMagic,
                         detail::encode(table, &manifest, 0, arena).pieces, sizeof(detail::Header));
  out.commit();
}

struct Oversized {
  const char* name;
  const char* limit;   // Part of the message.
  const char* remedy;  // Another part.
  void (*write)(const std::filesystem::path& file);
};

namespace oversized {

inline constexpr std::array<std::uint32_t, 1> kNoTextEnds = {0};
inline constexpr detail::Texts kNoTexts = {kNoTextEnds, ""};

inline detail::Manifest manifest_of(std::span<const detail::StoredLeaf> leaves) {
  detail::Manifest manifest;
  manifest.leaves = leaves;
  manifest.texts = kNoTexts;
  return manifest;
}

// Each level is a list that holds the level below `width` times. The lowest is a leaf or is empty.
inline void write_tower(const std::filesystem::path& file, std::uint32_t levels,
                        std::uint32_t width, bool has_leaves) {
  std::vector<detail::Node> nodes = {{Kind::leaf, 0, 0, 0, 1, 0, 0, 0, 0, 0}};
  if (!has_leaves) nodes.push_back({Kind::list, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  std::vector<detail::Edge> edges;
  const std::uint8_t flags = width > 1 ? detail::kUniform : 0;
  for (std::uint32_t level = 0; level < levels; ++level) {
    edges.push_back({static_cast<std::uint32_t>(nodes.size() - 1), 0});
    nodes.push_back({Kind::list, flags, 0, width, nodes.back().leaves * width, level, 0, 0, 0, 0});
  }
  const std::vector<detail::StoredLeaf> nulls(nodes.back().leaves);
  detail::Table table;
  table.nodes = nodes;
  table.edges = edges;
  table.texts = kNoTexts;
  write_unchecked(file, table, manifest_of(nulls));
}

// A dict whose one key is stored as these bytes.
inline void write_key(const std::filesystem::path& file, const std::string& stored) {
  const Nest<Value> model = dict({{"key", list()}});
  const detail::Table& from = detail::Access::table(model);
  const std::array<std::uint32_t, 2> ends = {0, static_cast<std::uint32_t>(stored.size())};
  detail::Table table;
  table.nodes = from.nodes;
  table.edges = from.edges;
  table.entries = from.entries;
  table.texts = {ends, stored};
  write_unchecked(file, table, manifest_of({}));
}

inline void write_high_rank(const std::filesystem::path& file) {
  const std::vector<std::int64_t> dims(kMaxRank + 1, 0);
  const detail::StoredLeaf stored = {ValueKind::tensor, 0, 0, 0, 0};
  const detail::Shape shape = {DType::uint8, kMaxRank + 1, 0, 0};
  const detail::Payload payload = {sizeof(detail::Header), 0, 0};
  detail::Manifest manifest = manifest_of({&stored, 1});
  manifest.shapes = {&shape, 1};
  manifest.dims = dims;
  manifest.payloads = {&payload, 1};
  const Nest<Value> model = leaf(0);
  write_unchecked(file, detail::Access::table(model), manifest);
}

// Nearly all of the file is a hole.
inline void write_huge_manifest(const std::filesystem::path& file) {
  const std::vector<std::byte> small = dumps(list());
  auto footer = detail::read_as<detail::Footer>(&small[small.size() - sizeof(detail::Footer)]);
  footer.manifest_size = std::uint64_t{1} << 31;
  std::ofstream out(file, std::ios::binary);
  out << detail::as_text(std::span(small).first(sizeof(detail::Header)));
  out.seekp(static_cast<std::streamoff>(footer.manifest_size), std::ios::cur);
  out << detail::bytes_of(footer);
}

}  // namespace oversized

inline std::vector<Oversized> oversized_files() {
  using File = const std::filesystem::path&;
  return {
      {"depth_1001", "max_depth is 1000", "--max-depth",
       [](File file) { oversized::write_tower(file, 1001, 1, true); }},
      {"depth_million", "max_depth is 1000", "--max-depth",
       [](File file) { oversized::write_tower(file, 1'000'000, 1, true); }},
      {"leaves", "max_leaves is 16000000", "--max-leaves",
       [](File file) { oversized::write_tower(file, 1, 16'000'001, true); }},
      {"nodes_by_doubling", "max_nodes is 1000000", "--max-nodes",
       [](File file) { oversized::write_tower(file, 900, 2, false); }},
      {"nodes_by_count", "max_nodes is 1000000", "--max-nodes",
       [](File file) { oversized::write_tower(file, 1, INT32_MAX, false); }},
      {"rank", "rank 65", "the format's limit of 64", oversized::write_high_rank},
      {"key_size", "a key of 65537 bytes", "the format's limit of",
       [](File file) {
         oversized::write_key(
             file, static_cast<char>(KeyKind::string) + std::string(kMaxKeyBytes + 1, 'k'));
       }},
      {"manifest", "the manifest", "the format's limit of 2 GiB", oversized::write_huge_manifest},
  };
}

}  // namespace nestbuf::test
