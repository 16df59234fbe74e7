#include "message/bindings.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "cache/object_walk.hpp"
#include "message/fit.hpp"
#include "message/objects.hpp"

namespace nestbuf::detail::wire {
namespace {

std::size_t offset_in(Object root, const void* address) noexcept {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(root.address);
}

// Finds out whether every leaf lies at the same offset in each object of a type.
class RigidParts final : public Guide {
 public:
  explicit RigidParts(Object root) noexcept : root_(root) {}

  bool visit(Object& object, std::size_t depth, KeyView /*key*/) override {
    const Adapter& adapter = *object.adapter;
    const bool is_leaf = adapter.form == Form::leaf || adapter.form == Form::numbers;
    has_evolved_ = has_evolved_ || adapter.respells;
    const bool is_inside =
        depth == 0 ||
        (!object.is_referred_to && offset_in(root_, object.address) < root_.adapter->rigid_size);
    is_rigid_ = is_rigid_ && is_inside && (is_leaf || adapter.rigid_size > 0);
    return is_leaf || !is_rigid_;
  }
  [[nodiscard]] bool is_rigid() const noexcept { return is_rigid_; }
  [[nodiscard]] bool has_evolved() const noexcept { return has_evolved_; }

 private:
  Object root_;
  bool is_rigid_ = true;
  bool has_evolved_ = false;
};

// None if a leaf needs more than a copy.
std::optional<FlatCodec> flat_codec_of(const Layout& layout, Object root, const Binding& binding,
                                       Arena& scratch) {
  if (!layout.is_fixed() || layout.fixed.size() != layout.fields.size()) return std::nullopt;
  CopyList copies;
  std::size_t member = 0;  // Members that follow each other on both sides make one copy.
  std::size_t flat = 0;
  std::size_t size = 0;
  for (const std::uint32_t leaf : layout.fixed) {
    const Field& field = layout.fields[leaf];
    const auto [offset, adapter] = binding.members[leaf];
    const Object part = {static_cast<std::byte*>(root.address) + offset, adapter};
    if (adapter->rigid_size == 0 || adapter->writable != root.adapter->writable ||
        !fits(field, Field::of(exact_value(part, scratch)))) {
      return std::nullopt;
    }
    if (field.dtype == DType::boolean) {
      copies.add_bool(offset, field.offset);
    } else if (offset == member + size && field.offset == flat + size) {
      size += field.size;
    } else {
      copies.add(std::exchange(member, offset), std::exchange(flat, field.offset),
                 std::exchange(size, field.size));
    }
  }
  copies.add(member, flat, size);
  return FlatCodec(layout.least_header, layout.digest.high, std::move(copies));
}

}  // namespace

const Binding& bind(const Layout& layout, Object object) {
  auto binding = std::make_unique<Binding>();
  binding->type = object.adapter;
  Arena scratch;
  RigidParts guide(object);
  const ObjectLayout parts = lay_out(object, guide, scratch);
  // With other leaves than the schema's, the walk of each object finds what is wrong, if anything.
  if (guide.is_rigid() && parts.leaves.size() == layout.fields.size()) {
    std::span<const Place> places;
    try {
      places = match_paths(layout.signature, parts.structure, scratch);
    } catch (const StructureError&) {
      if (!guide.has_evolved()) throw;
      return layout.bindings.add(std::move(binding));  // The schema may have old names.
    }
    for (std::size_t leaf = 0; leaf < places.size(); ++leaf) {
      const Object member = parts.leaves[leaf_at(places[leaf], layout, leaf)];
      binding->members.push_back({offset_in(object, member.address), member.adapter});
    }
    binding->flat = flat_codec_of(layout, object, *binding, scratch);
  }
  return layout.bindings.add(std::move(binding));
}

}  // namespace nestbuf::detail::wire
