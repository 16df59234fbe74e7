#include "checkpoint/stored_descriptor.hpp"

#include <algorithm>

#include "checkpoint/budget.hpp"
#include "checkpoint/envelope.hpp"
#include "checkpoint/file_kind.hpp"
#include "checkpoint/validate.hpp"
#include "core/table_builder.hpp"
#include "nestbuf/checkpoint.hpp"

namespace nestbuf {
namespace detail {
namespace {

// Whether `compact` would give the same table. It is so for a flat dict that was built or read
// alone, whose keys would otherwise be hashed and held a second time.
bool is_compact_dict(const Structure& structure) {
  const Table& table = Access::table(structure);
  const Node& node = Access::node(structure);
  if (table.nodes.size() != 2 || node.kind != Kind::dict || !node.has(kUniform) ||
      node.has(kHasStatic) || node.type_name != 0 || table.texts.ends.size() != node.count + 1) {
    return false;
  }
  std::uint32_t text = 0;
  return std::ranges::all_of(
      table.entries, [&](const Entry& entry) { return table.entries[entry.order].key == ++text; });
}

}  // namespace

Encoded encode_checked(const Structure& structure, const Manifest* manifest, const Limits& limits,
                       Arena& arena) {
  const Table& table = is_compact_dict(structure)
                           ? Access::table(structure)
                           : Access::table(arena.make<Descriptor>(compact(structure)));
  std::uint64_t needed = size_to_write(expanded_nodes(table, limits), limits);
  if (manifest != nullptr) needed = std::max(needed, manifest->metadata_size());
  const std::uint64_t size = encoded_size(table, manifest);
  return encode(table, manifest, std::max(needed, size) - size, arena);
}

Descriptor decode_checked(const Checker& check, Manifest* manifest, const Limits& limits,
                          Arena& arena) {
  Table table;
  decode(check, table, manifest);
  validate_table(table, limits, check);
  const auto root = static_cast<std::uint32_t>(table.nodes.size() - 1);
  return publish(table.nodes, table.edges, table.entries, table.texts, root, arena);
}

}  // namespace detail

std::vector<std::byte> dump_descriptor(const Structure& structure, const Limits& limits) {
  Arena scratch;
  const detail::Encoded encoded = detail::encode_checked(structure, nullptr, limits, scratch);
  std::vector<std::byte> bytes;
  bytes.reserve(sizeof(detail::Header) + encoded.size + sizeof(detail::Footer));
  detail::VectorSink sink(bytes);
  detail::write_header(sink, detail::kDescriptorMagic);
  detail::write_manifest(sink, detail::kDescriptorMagic, encoded.pieces, sizeof(detail::Header));
  return bytes;
}

Descriptor load_descriptor(std::span<const std::byte> bytes, const Limits& limits) {
  const auto arena = std::make_shared<Arena>();
  const detail::Checker check =
      detail::read_manifest(*detail::memory_input(bytes), detail::kDescriptorMagic, *arena);
  check(check.manifest_offset() == sizeof(detail::Header), check.manifest(),
        "a descriptor does not follow its header");
  return detail::decode_checked(check, nullptr, limits, *arena);
}

}  // namespace nestbuf
