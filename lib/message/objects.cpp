#include "message/objects.hpp"

#include <cstdint>

#include "cache/object_walk.hpp"
#include "core/describe.hpp"
#include "message/object_filler.hpp"

namespace nestbuf::detail::wire {
namespace {

class StopAtNumbers final : public Guide {
 public:
  bool visit(Object& object, std::size_t /*depth*/, KeyView /*key*/) override {
    return object.adapter->form == Form::numbers;
  }
};

const Binding& binding_of(const Layout& layout, Object object) {
  const Binding* const known = layout.bindings.find(object.adapter);
  return known != nullptr ? *known : bind(layout, object);
}

bool lies_in(Object object, std::span<const std::byte> bytes) noexcept {
  const auto first = reinterpret_cast<std::uintptr_t>(object.address);
  const auto start = reinterpret_cast<std::uintptr_t>(bytes.data());
  return first < start + bytes.size() && start < first + object.adapter->rigid_size;
}

[[gnu::noinline]] std::size_t encode_by_leaves(const Layout& layout, const Object& root,
                                               std::span<std::byte> buffer) {
  const Scratch scratch;
  return draft_of(layout, root, scratch).write(buffer);
}

[[gnu::noinline]] void decode_by_scratch(const Layout& layout, std::span<const std::byte> message,
                                         const Object& out) {
  check_header(layout, message);
  const Scratch scratch;
  const std::span copy = reserve_bytes(*scratch, message.size());
  std::memcpy(copy.data(), message.data(), copy.size());
  check_message(layout, copy);
  read_object(layout, copy, out);
}

}  // namespace

Value exact_value(Object leaf, Arena& scratch) {
  const std::optional<DType> dtype = leaf.adapter->number;
  const bool is_wide =
      !dtype || dtype == DType::int64 || dtype == DType::float64 || dtype == DType::complex128;
  if (is_wide) return leaf.adapter->value(leaf.address, scratch);
  if (dtype == DType::boolean) return read_as<bool>(leaf.address);
  const void* const address = leaf.address;
  return Value(scratch.make<Tensor>(address, *dtype, Dims())).with_type(kNumberType);
}

View<const Value> view_exactly(Object root, const Scratch& scratch) {
  StopAtNumbers guide;
  const ObjectLayout parts = lay_out(root, guide, *scratch, scratch.shared());
  const std::span values = scratch->generate<Value>(parts.leaves.size(), [&](std::size_t i) {
    return with_path([&] { return exact_value(parts.leaves[i], *scratch); },
                     [&] { return parts.structure.leaf_path(i); });
  });
  return Access::make<View<const Value>>(parts.structure, values.data());
}

Draft draft_of(const Layout& layout, Object root, const Scratch& scratch) {
  const Binding& binding = binding_of(layout, root);
  if (binding.members.empty()) return {layout, view_exactly(root, scratch), *scratch, Classes::any};
  const auto piece = [&](std::size_t leaf) {
    const auto [offset, adapter] = binding.members[leaf];
    const Object member = {static_cast<std::byte*>(root.address) + offset, adapter};
    const Value value = with_path([&] { return exact_value(member, *scratch); },
                                  [&] { return layout.signature.leaf_path(leaf); });
    return piece_of(layout, leaf, scratch->make<Value>(value));
  };
  return {layout, scratch->generate<Piece>(binding.members.size(), piece), *scratch};
}

std::size_t encode_object(const Layout& layout, const Object& root, std::span<std::byte> buffer) {
  const Binding* const binding = layout.bindings.find(root.adapter);
  const std::size_t size = layout.fixed_end;
  if (binding == nullptr || !binding->flat || buffer.size() < size ||
      lies_in(root, buffer.first(size))) {
    return encode_by_leaves(layout, root, buffer);
  }
  const FlatCodec& flat = *binding->flat;
  return flat.encode(flat, static_cast<const std::byte*>(root.address), buffer.data());
}

void decode_object(const Layout& layout, std::span<const std::byte> message, const Object& out) {
  const Binding* const binding = layout.bindings.find(out.adapter);
  if (binding == nullptr || !binding->flat || !out.adapter->writable ||
      message.size() != layout.fixed_end ||
      !binding->flat->decode(*binding->flat, message.data(),
                             static_cast<std::byte*>(out.address))) {
    decode_by_scratch(layout, message, out);
  }
}

void read_object(const Layout& layout, std::span<const std::byte> frame, Object out) {
  const Binding& binding = binding_of(layout, out);
  if (binding.flat && out.adapter->writable && frame.size() == layout.fixed_end) {
    binding.flat->copies.scatter(frame.data(), static_cast<std::byte*>(out.address));
    return;
  }
  const Scratch scratch;
  fill_object(Body(layout, frame, *scratch), out, binding, scratch);
}

}  // namespace nestbuf::detail::wire
