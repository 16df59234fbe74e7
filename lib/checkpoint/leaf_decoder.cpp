#include "checkpoint/leaf_decoder.hpp"

#include <algorithm>

#include "core/scalar_codec.hpp"

namespace nestbuf::detail {

LeafDecoder::LeafDecoder(const Archive& archive, PayloadIds payloads,
                         std::span<const Tensor> tensors, Arena& arena)
    : manifest_(&archive.manifest()),
      payloads_(payloads),
      tensors_(tensors),
      arena_(&arena),
      manifest_owner_(Access::table(archive.structure()).arena->shared_from_this()) {
  arena.make<std::shared_ptr<const Arena>>(manifest_owner_);  // Texts stay in the manifest.
}

void LeafDecoder::add_notes(std::span<Value> values, std::size_t first_leaf) {
  const std::span<const StoredNote> notes = manifest_->notes;
  std::map<std::pair<std::uint32_t, std::uint32_t>, const LeafType*> noted_types;
  for (auto note = std::ranges::lower_bound(notes, first_leaf, {}, &StoredNote::leaf);
       note != notes.end() && note->leaf - first_leaf < values.size(); ++note) {
    Value& value = values[note->leaf - first_leaf];
    const LeafType*& known = noted_types[{manifest_->leaves[note->leaf].type, note->text}];
    if (known == nullptr) {
      known = &arena_->make<LeafType>(
          LeafType{value.type().name, value.type().attributes, manifest_->texts[note->text]});
    }
    value = value.with_type(*known);
  }
}

Value LeafDecoder::decode_data(const StoredLeaf& leaf) {
  if (leaf.kind == ValueKind::tensor) return tensors_[position_of(payloads_, leaf.data)];
  if (leaf.kind == ValueKind::spec) return spec(leaf);
  if (is_stored_as_text(leaf.kind)) return decode_text(leaf);
  return ValueAccess::make(leaf.kind, leaf.data, nullptr);
}

Value LeafDecoder::decode_text(const StoredLeaf& leaf) {
  const std::string_view text = manifest_->texts[leaf.data];
  if (text.size() < SharedText::kMinSize) return decode_scalar(leaf.kind, text);
  return ValueAccess::make(leaf.kind, arena_->make<SharedText>(SharedText{text, manifest_owner_}));
}

const TensorSpec& LeafDecoder::spec(const StoredLeaf& leaf) {
  const TensorSpec*& known = specs_[leaf.data];
  if (known != nullptr) return *known;
  const Shape& shape = manifest_->shapes[leaf.spec_shape()];
  const std::span<const std::int64_t> dims = manifest_->dims_of(shape);
  auto& made = arena_->make<TensorSpec>();
  made.dtype = shape.dtype;
  if (shape.rank != kUnknownRank) made.dims.emplace(dims.begin(), dims.end());
  made.name = manifest_->texts[leaf.spec_name()];
  known = &made;
  return made;
}

const LeafType& LeafDecoder::type(std::uint32_t number) {
  const LeafType*& known = types_[number];
  if (known == nullptr) {
    const TextPair& pair = manifest_->types[number - 1];
    known = &arena_->make<LeafType>(
        LeafType{manifest_->texts[pair.first], manifest_->texts[pair.second]});
  }
  return *known;
}

}  // namespace nestbuf::detail
