#include "checkpoint/manifest_builder.hpp"

#include <algorithm>

#include "core/describe.hpp"
#include "core/scalar_codec.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"

namespace nestbuf::detail {

// Enough to outweigh handing a batch from thread to thread. Small tensors then need small buffers.
constexpr std::size_t kChunksPerWrite = 512;

ManifestBuilder::ManifestBuilder(View<const Value> state, const Metadata& metadata, Arena& scratch)
    : leaves_(scratch.reserve<StoredLeaf>(state.leaf_count()), state.leaf_count()),
      long_texts_(state.leaves(), &scratch),
      long_text_ids_(&scratch),
      types_(&scratch),
      type_index_(&scratch),
      shapes_(&scratch),
      dims_(&scratch),
      shape_index_(&scratch),
      tensors_(state.leaves(), std::pmr::new_delete_resource()),
      chunks_(std::pmr::new_delete_resource(), kChunkSize, kChunksPerWrite),
      metadata_(&scratch) {
  const std::span<const Value> values = state.leaves();
  std::size_t leaf = 0;
  const auto add_leaves = [&] {
    const LeafType* last_type = nullptr;
    std::uint32_t type = 0;
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Value& value = values[i];
      const bool is_word = !ValueAccess::borrows(value) && !is_stored_as_text(value.kind());
      if (ValueAccess::type(value) != last_type) {
        leaf = i;
        last_type = ValueAccess::type(value);
        type = add_type(value.type());
      }
      if (last_type != nullptr && !last_type->note.empty()) add_note(last_type->note, leaf = i);
      leaves_[i] = {value.kind(), 0, 0, type,
                    is_word ? ValueAccess::word(value) : add_data(values, leaf = i)};
    }
  };
  with_path(add_leaves, [&] { return state.leaf_path(leaf); });
  add_metadata(metadata);
  tensors_.seal();
  digests_.resize(chunks_.size());
}

Manifest ManifestBuilder::manifest() const noexcept {
  return {leaves_, types_, shapes_, dims_, payloads_, digests_, metadata_, texts_.texts(), notes_};
}

void ManifestBuilder::add_metadata(const Metadata& metadata) {
  for (const auto& [key, value] : metadata) {
    if (!is_utf8(key) || !is_utf8(value)) {
      throw UsageError(ErrorCode::unsupported,
                       "the metadata entry " + describe(KeyView(key)) + " is not valid UTF-8");
    }
    metadata_.push_back({texts_.add(key), texts_.add(value)});
  }
}

std::uint64_t ManifestBuilder::add_data(std::span<const Value> values, std::size_t leaf) {
  const Value& value = values[leaf];
  if (value.is_tensor()) {
    if (payloads_.empty()) reserve_tensors(values.subspan(leaf));
    return add_tensor(value.as_tensor(), leaf);
  }
  if (value.kind() == ValueKind::spec) return add_spec(value.as_spec());
  return add_text(value, leaf);
}

std::uint32_t ManifestBuilder::add_type(const LeafType& type) {
  if (type == LeafType{}) return 0;
  const TextPair pair = {texts_.add(type.name), texts_.add(type.attributes)};
  const auto matches = [&](std::uint32_t id) { return bytes_of(types_[id]) == bytes_of(pair); };
  const auto append = [&] {
    refuse_if(name_fault(type.name));
    refuse_if(name_fault(type.attributes));
    types_.push_back(pair);
    return static_cast<std::uint32_t>(types_.size() - 1);
  };
  return 1 + type_index_.find_or_add(hash_bytes(bytes_of(pair)), matches, append);
}

void ManifestBuilder::add_note(std::string_view note, std::size_t leaf) {
  if (note.size() > kMaxNameBytes) {
    throw LimitError("a note is past the format's limit of 1024 bytes");
  }
  if (!is_utf8(note)) throw UsageError(ErrorCode::unsupported, "a note is not valid UTF-8");
  notes_.push_back({static_cast<std::uint32_t>(leaf), texts_.add(note)});
}

std::uint32_t ManifestBuilder::add_text(const Value& value, std::size_t leaf) {
  const std::string_view text = value.scalar_bytes();
  const auto add = [&] {
    const std::uint32_t id = texts_.add(text);
    refuse_if(scalar_fault(value.kind(), text));
    return id;
  };
  if (text.size() < SharedText::kMinSize) return add();
  const std::uint32_t alias = long_texts_.add(leaf);
  if (alias == long_text_ids_.size()) long_text_ids_.push_back(add());
  return long_text_ids_[alias];
}

void ManifestBuilder::reserve_tensors(std::span<const Value> values) {
  const auto count = static_cast<std::size_t>(std::ranges::count_if(values, &Value::is_tensor));
  tensors_.reserve(count);
  payloads_.reserve(count);
  chunks_.reserve(count);
}

std::uint32_t ManifestBuilder::add_tensor(const Tensor& tensor, std::size_t leaf) {
  const std::uint32_t id = tensors_.add(leaf);
  if (id < payloads_.size()) return id;
  const auto rank = static_cast<std::uint8_t>(tensor.dims().size());
  payloads_.push_back({next_offset_, add_shape(tensor.dtype(), rank, tensor.dims()),
                       static_cast<std::uint32_t>(chunks_.size())});
  chunks_.add(id, tensor.byte_size());
  next_offset_ += padded(tensor.byte_size());
  return id;
}

std::uint64_t ManifestBuilder::add_spec(const TensorSpec& spec) {
  const auto dims = spec.dims ? std::span(*spec.dims) : std::span<const std::int64_t>();
  check_rank(dims.size());
  refuse_if(spec_fault(spec.dtype, dims));
  refuse_if(name_fault(spec.name));
  const std::uint8_t rank = spec.dims ? static_cast<std::uint8_t>(dims.size()) : kUnknownRank;
  return std::uint64_t{texts_.add(spec.name)} << 32 | add_shape(spec.dtype, rank, dims);
}

std::uint32_t ManifestBuilder::add_shape(DType dtype, std::uint8_t rank,
                                         std::span<const std::int64_t> dims) {
  const auto matches = [&](std::uint32_t id) {
    const Shape& shape = shapes_[id];
    return shape.dtype == dtype && shape.rank == rank &&
           std::ranges::equal(std::span(dims_).subspan(shape.first_dim, dims.size()), dims);
  };
  const auto append = [&] {
    shapes_.push_back({dtype, rank, 0, static_cast<std::uint32_t>(dims_.size())});
    dims_.insert(dims_.end(), dims.begin(), dims.end());
    return static_cast<std::uint32_t>(shapes_.size() - 1);
  };
  return shape_index_.find_or_add(hash_bytes(as_text(dims), static_cast<std::uint8_t>(dtype)),
                                  matches, append);
}

}  // namespace nestbuf::detail
