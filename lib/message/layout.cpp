#include "message/layout.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <string>

#include "core/describe.hpp"
#include "core/key_codec.hpp"
#include "core/shape.hpp"
#include "core/table_builder.hpp"
#include "hash/hasher.hpp"
#include "hash/meaning.hpp"
#include "hash/structural.hpp"
#include "nestbuf/reader.hpp"

namespace nestbuf::detail::wire {
namespace {

const Metadata::value_type& schema_mark() {
  static const Metadata::value_type kMark = {"nestbuf.schema", "1"};
  return kMark;
}

// Part of the format, since it decides digests.
std::string_view meaning_of(const Value& leaf) noexcept {
  constexpr std::array<std::string_view, 6> kHolders = {kNumberType.name, "numpy.ndarray",
                                                        "torch.Tensor",   "torch.nn.Parameter",
                                                        "jax.Array",      "jax.ShapeDtypeStruct"};
  const std::string_view name = leaf.type().name;
  if (name.empty()) return name;
  return std::ranges::find(kHolders, name) == kHolders.end() ? name : user_attributes(leaf);
}

// What a schema keeps of an example's leaf. The result borrows from `scratch`.
Value blank_of(const Value& leaf, Arena& scratch) {
  const Field field = Field::of(leaf);
  Value blank;
  if (field.kind == ValueKind::tensor) {
    auto& spec = scratch.make<TensorSpec>(TensorSpec{field.dtype});
    if (field.has_rank) spec.dims.emplace(field.dims.begin(), field.dims.end());
    blank = spec;
  } else if (field.kind == ValueKind::big_integer) {
    blank = UINT64_MAX;
  } else if (field.is_text()) {
    blank = field.kind == ValueKind::string ? Value("") : Value::bytes("");
  } else {
    blank = ValueAccess::make(field.kind, 0, nullptr);
  }
  // A note is about one value, and so is left out.
  return blank.with_type(
      scratch.make<LeafType>(LeafType{leaf.type().name, leaf.type().attributes}));
}

Nest<Value> signature_of(View<const Value> example) {
  Arena scratch;
  // A copy of the structure, since the example's may lie in an arena that is about to be reset.
  const Descriptor structure = compact(example);
  return generate_nest<Value>(structure, [&](std::size_t i) {
    return with_path([&] { return blank_of(example.leaves()[i], scratch); },
                     [&] { return example.leaf_path(i); });
  });
}

void add_field(Hasher& hasher, const Field& field) {
  hasher.add('L', field.has_elements() ? ValueKind::tensor : field.kind);
  hasher.add_field(field.meaning);
  if (!field.has_elements()) return;
  hasher.add(field.dtype,
             field.has_rank ? static_cast<std::uint8_t>(field.dims.size()) : kUnknownRank);
  hasher.add_bytes(as_text(field.dims));
}

void add_container(Hasher& hasher, const Structure& node) {
  if (const auto data = node.static_data()) hasher.add('S', structural_hash(*data));
  hasher.add('C', std::uint64_t{node.size()});
}

// Sets the digest, and returns the leaves in the order of their sorted keys.
std::vector<std::uint32_t> walk_sorted(Layout& layout) {
  struct Pending {
    Place place;
    KeyView key;
  };
  Hasher hasher;
  hasher.add('M', std::uint8_t{1});
  std::vector<std::uint32_t> order;
  std::vector<Pending> pending = {{{layout.signature, 0}, {}}};
  while (!pending.empty()) {
    const Pending next = pending.back();
    pending.pop_back();
    const std::string_view key = KeyAccess::payload(next.key);
    hasher.add(static_cast<std::uint32_t>(key.size() + 1), next.key.kind());
    hasher.add_bytes(key);
    const auto& [node, first_leaf] = next.place;
    if (node.is_leaf()) {
      add_field(hasher, layout.fields[first_leaf]);
      order.push_back(static_cast<std::uint32_t>(first_leaf));
      continue;
    }
    add_container(hasher, node);
    for (std::size_t nth = node.size(); nth-- > 0;) {
      const std::size_t at = sorted_position(node, nth);
      pending.push_back({{node.child(at), first_leaf + node.leaf_offset(at)}, node.key(at)});
    }
  }
  layout.digest = hasher.finish();
  return order;
}

}  // namespace

Field Field::of(const Value& leaf) {
  Field field;
  field.kind = leaf.kind();
  field.meaning = meaning_of(leaf);
  field.size = leaf.scalar_bytes().size();
  switch (leaf.kind()) {
    case ValueKind::null:
    case ValueKind::boolean: break;
    case ValueKind::integer: field.dtype = DType::int64; break;
    case ValueKind::floating: field.dtype = DType::float64; break;
    case ValueKind::complex: field.dtype = DType::complex128; break;
    case ValueKind::big_integer:
    case ValueKind::string:
    case ValueKind::bytes: field.is_variable = true; break;
    case ValueKind::tensor:
      field.dtype = leaf.as_tensor().dtype();
      field.dims = leaf.as_tensor().dims();
      field.size = leaf.as_tensor().byte_size();
      break;
    case ValueKind::spec: {
      const TensorSpec& spec = leaf.as_spec();
      field.kind = ValueKind::tensor;
      field.dtype = spec.dtype;
      field.has_rank = spec.dims.has_value();
      if (spec.dims) field.dims = *spec.dims;
      check_rank(field.dims.size());
      field.is_variable = !spec.dims || std::ranges::count(field.dims, kUnknownDim) > 0;
      const Extent extent = field.is_variable ? Extent{0, spec_fault(spec.dtype, field.dims)}
                                              : extent_of(spec.dtype, field.dims);
      if (extent.fault != nullptr) throw UsageError(std::string("bad spec: ") + extent.fault);
      field.size = extent.bytes;
      break;
    }
    case ValueKind::unknown:
      throw UsageError(ErrorCode::unsupported, "a message cannot hold a value of unknown type");
  }
  return field;
}

bool Field::covers(std::span<const std::int64_t> found) const noexcept {
  const auto fits = [](std::int64_t dim, std::int64_t other) {
    return dim == other || dim == kUnknownDim;
  };
  return !has_rank || std::ranges::equal(dims, found, fits);
}

Layout::Layout(View<const Value> example) : signature(signature_of(example)) {
  fields.reserve(signature.leaf_count());
  for (const Value& leaf : signature.leaves()) fields.push_back(Field::of(leaf));
  const std::vector<std::uint32_t> order = walk_sorted(*this);
  for (const std::uint32_t leaf : order) {
    if (!fields[leaf].is_variable) continue;
    fields[leaf].offset = variable.size();
    variable.push_back(leaf);
  }
  // With the widest elements first, each leaf is aligned and none needs padding.
  for (const unsigned bits : {64U, 32U, 16U, 8U}) {
    std::ranges::copy_if(order, std::back_inserter(fixed), [&](std::uint32_t leaf) {
      const Field& field = fields[leaf];
      return !field.is_variable && field.size > 0 &&
             std::clamp(dtype_bits(field.dtype), 8U, 64U) == bits;
    });
  }
  std::uint64_t end = kHeaderSize;
  for (const std::uint32_t leaf : fixed) {
    fields[leaf].offset = end;
    if (fields[leaf].size > kMaxFrameSize - end) {
      throw LimitError("a message is past the format's limit of 2^60 bytes",
                       signature.leaf_path(leaf));
    }
    end += fields[leaf].size;
  }
  fixed_end = padded(end);
  least_header = FrameHeader::make(fixed_end, FrameKind::lone_message, digest.low);
}

Nest<Value> Layout::specs() const {
  return generate_nest<Value>(signature, [&](std::size_t leaf) -> OwnedValue {
    const Field& field = fields[leaf];
    if (field.kind == ValueKind::tensor || !field.has_elements()) return signature.leaves()[leaf];
    return TensorSpec{field.dtype, std::vector<std::int64_t>()};
  });
}

std::vector<std::byte> Layout::dump() const {
  return dumps(signature, {.metadata = {schema_mark()}, .threads = 1});
}

std::shared_ptr<const Layout> Layout::load(std::span<const std::byte> bytes, const Limits& limits) {
  const Reader reader = open_bytes({bytes.begin(), bytes.end()}, {.threads = 1, .limits = limits});
  const Metadata metadata = reader.metadata();
  const auto mark = metadata.find(schema_mark().first);
  if (mark == metadata.end()) {
    throw CorruptError(ErrorCode::wrong_format, "this is a checkpoint, not a schema");
  }
  if (mark->second != schema_mark().second) {
    throw CorruptError(ErrorCode::newer_format, "this schema needs a newer nestbuf");
  }
  const Nest<Value> signature = reader.deferred();
  try {
    return std::make_shared<const Layout>(signature);
  } catch (const UsageError& error) {
    throw CorruptError(std::string("malformed schema: ") + error.what());
  }
}

}  // namespace nestbuf::detail::wire
