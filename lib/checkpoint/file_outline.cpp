#include "checkpoint/file_outline.hpp"

#include <algorithm>
#include <vector>

#include "checkpoint/leaf_decoder.hpp"
#include "checkpoint/payloads.hpp"
#include "core/outline.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {
namespace {

// Those that several of the leaves refer to, in rising order.
std::vector<std::uint32_t> tied_payloads(std::span<const StoredLeaf> leaves, std::size_t count) {
  std::vector<std::uint8_t> uses(count);
  std::vector<std::uint32_t> tied;
  for (const StoredLeaf& leaf : leaves) {
    if (leaf.kind != ValueKind::tensor || uses[leaf.data] == 2) continue;
    if (++uses[leaf.data] == 2) tied.push_back(static_cast<std::uint32_t>(leaf.data));
  }
  std::ranges::sort(tied);
  return tied;
}

}  // namespace

bool can_outline(const Archive& archive) noexcept {
  return !archive.manifest().has_codecs && !is_remote(archive.input());
}

Nest<Value> outline_of(const std::shared_ptr<const Archive>& archive, const Place& subtree) {
  const Manifest& manifest = archive->manifest();
  const auto leaves = manifest.leaves.subspan(subtree.first_leaf, subtree.structure.leaf_count());
  const auto source_of = [archive, leaves](std::size_t leaf) {
    return payload_source(*archive, static_cast<std::uint32_t>(leaves[leaf].data));
  };
  auto arena = std::make_shared<Arena>();
  OutlineBuilder outline(leaves.size(), source_of, *arena);
  const std::vector<std::uint32_t> tied = tied_payloads(leaves, manifest.payloads.size());
  LeafDecoder decoder(*archive, tied, defer_payloads(archive, tied, *arena), *arena);
  std::ranges::transform(leaves, outline.leaves().begin(), [&](const StoredLeaf& leaf) {
    if (leaf.kind != ValueKind::tensor || std::ranges::binary_search(tied, leaf.data)) {
      return decoder.decode(leaf);
    }
    const Shape& shape = manifest.shapes[manifest.payloads[leaf.data].shape];
    return decoder.typed(outline.proxy(shape.dtype, manifest.dims_of(shape)), leaf);
  });
  decoder.add_notes(outline.leaves(), subtree.first_leaf);
  return Access::make<Nest<Value>>(subtree.structure, std::move(arena), outline.leaves().data());
}

}  // namespace nestbuf::detail
