#include "checkpoint/delta_base.hpp"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "checkpoint/archive.hpp"
#include "checkpoint/file_kind.hpp"
#include "checkpoint/stored_source.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// A base may itself be a delta, and then it needs the files below it too.
bool is_read_from(const BaseTensors& bases, const Digest& file) {
  return std::ranges::any_of(bases, [&](const std::optional<Tensor>& base) {
    for (const Tensor* tensor = base ? &*base : nullptr; tensor != nullptr;) {
      const StoredSource* const source = stored_source(*tensor);
      if (source == nullptr) return false;
      if (source->lies_in(file)) return true;
      tensor = source->base();
    }
    return false;
  });
}

// Whether every tensor is known to come from `.nestbuf` files, down to the bottom of a chain.
bool has_known_files(const BaseTensors& bases) {
  return std::ranges::all_of(bases, [](const std::optional<Tensor>& base) {
    for (const Tensor* tensor = base ? &*base : nullptr; tensor != nullptr;) {
      const StoredSource* const source = stored_source(*tensor);
      if (source == nullptr) return false;
      tensor = source->base();
    }
    return true;
  });
}

// A base in memory may have been loaded from the file and then have grown, or changed in part, so
// one chunk is enough. The delta that led to it is not its file, and may be replaced by the next.
bool has_chunks_of(const Manifest& file, const BaseTensors& bases, std::span<const Digest> wanted) {
  if (file.is_delta) return false;
  const std::unordered_set<Digest> held(file.chunks.begin(), file.chunks.end());
  auto needed = wanted | std::views::filter([](const Digest& chunk) { return chunk != kNoBase; });
  const auto is_held = [&](const Digest& chunk) { return held.contains(chunk); };
  return has_known_files(bases) ? std::ranges::all_of(needed, is_held)
                                : std::ranges::any_of(needed, is_held);
}

const char* why_kept(const std::shared_ptr<const Input>& input, const BaseTensors& bases,
                     std::span<const Digest> base_chunks) {
  switch (file_kind(*input)) {
    case FileKind::nestbuf: break;
    case FileKind::safetensors:
    case FileKind::json:
    case FileKind::zip:
    case FileKind::pickle:
    case FileKind::npy: return "this file of another format may hold the delta's base";
    default: return nullptr;
  }
  try {
    const Archive old(input, {.limits = {SIZE_MAX, SIZE_MAX, UINT64_MAX, UINT64_MAX}});
    const bool is_base =
        is_read_from(bases, old.digest()) || has_chunks_of(old.manifest(), bases, base_chunks);
    return is_base ? "this file holds the delta's base" : nullptr;
  } catch (const CorruptError&) {
    return nullptr;  // Nothing can be read from it.
  }
}

}  // namespace

const Tensor* tensor_in_base(View<const Value> base, const Path& path) {
  if (!base.contains(path)) return nullptr;
  auto [node, leaf] = locate(base, path);
  while (node.kind() == Kind::composite) node = node.child(0);
  if (!node.is_leaf() || !base.leaves()[leaf].is_tensor()) return nullptr;
  return &base.leaves()[leaf].as_tensor();
}

BaseTensors match_base(const Structure& structure, const Manifest& manifest,
                       View<const Value> base) {
  BaseTensors bases(manifest.payloads.size());
  for (std::size_t leaf = 0; leaf < manifest.leaves.size(); ++leaf) {
    const StoredLeaf& stored = manifest.leaves[leaf];
    if (stored.kind != ValueKind::tensor || bases[stored.data]) continue;
    const Tensor* const found = tensor_in_base(base, structure.leaf_path(leaf));
    const Shape& shape = manifest.shapes[manifest.payloads[stored.data].shape];
    if (found != nullptr && found->byte_size() > 0 && found->dtype() == shape.dtype &&
        std::ranges::equal(found->dims(), manifest.dims_of(shape))) {
      bases[stored.data] = *found;
    }
  }
  return bases;
}

BaseTensors match_earlier_base(View<const Value> state, const Manifest& manifest,
                               View<const Value> base) {
  BaseTensors bases = match_base(state, manifest, base);
  for (std::size_t leaf = 0; leaf < manifest.leaves.size(); ++leaf) {
    const Value& value = state.leaves()[leaf];
    // JAX's arrays never change.
    if (!value.is_tensor() || value.type().name.starts_with("jax.")) continue;
    std::optional<Tensor>& found = bases[manifest.leaves[leaf].data];
    if (found && found->source() == nullptr && found->data() == value.as_tensor().data()) {
      found.reset();
    }
  }
  return bases;
}

void refuse_own_base(const Location& file, const BaseTensors& bases,
                     std::span<const Digest> base_chunks) {
  const auto input = file.open();
  if (const char* const reason = input ? why_kept(input, bases, base_chunks) : nullptr) {
    throw UsageError(std::string(reason) +
                     ", without which the delta cannot be read: save it under another name");
  }
}

}  // namespace nestbuf::detail
