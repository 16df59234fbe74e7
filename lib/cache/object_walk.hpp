#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "nestbuf/arena.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail {

/// Steers `lay_out`.
class Guide {
 public:
  /// Called for each object, parents first; the leaves of a nest are not visited. The content of an
  /// optional comes right after it, with the same depth and key. May put another object in its
  /// place. Returns whether to stop there and make it a leaf.
  virtual bool visit(Object& object, std::size_t depth, KeyView key) = 0;
  /// Whether a map with substituted keys gets the keys themselves as static data, as in Python.
  [[nodiscard]] virtual bool wants_own_keys() const noexcept { return true; }

 protected:
  ~Guide() = default;
};

/// The adapter through which `saved` goes into an object.
[[nodiscard]] const Adapter* adapter_facing(const Adapter& adapter, View<const Value> saved);

struct ObjectLayout {
  Descriptor structure;
  std::span<const Object> leaves;  // In flatten order. They lie in the scratch arena.
};

/// Walks a user's object, without recursion. The descriptor is made in `home`, or else in an arena
/// of its own; all other memory comes from `scratch`.
[[nodiscard]] ObjectLayout lay_out(Object root, Guide& guide, Arena& scratch,
                                   std::shared_ptr<Arena> home = {});

/// `root` with `Value` leaves, for a cache key. The result borrows from it and from `scratch`, the
/// only source of memory.
[[nodiscard]] View<const Value> view_object(Object root, Numbers numbers,
                                            const std::shared_ptr<Arena>& scratch);

/// Marks a template's tensor whose elements are C++ `bool`s, which must get no byte but 0 or 1.
inline constexpr LeafType kCppBools = {"bool"};

/// `target`, with that mark if it is a tensor of bools.
[[nodiscard]] inline Value marking_bools(const Value& target) {
  const bool has_bools = target.is_tensor() && target.as_tensor().dtype() == DType::boolean;
  return has_bools ? target.with_type(kCppBools) : target;
}

}  // namespace nestbuf::detail
