#pragma once

// Type names and static data count only with `check_types`. These two parts of them count always,
// because the leaves do not say the value without them.

#include <string_view>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/leaf.hpp"

namespace nestbuf::detail {

/// What a leaf's integers stand for, where the format has no dtype for it: "timedelta64[s]", "str"
/// or "int4", say. It is a part of the type name, and empty for nearly all leaves.
[[nodiscard]] std::string_view element_type(const Value& leaf) noexcept;
[[nodiscard]] inline bool same_element_type(const Value& a, const Value& b) noexcept {
  return ValueAccess::type(a) == ValueAccess::type(b) || element_type(a) == element_type(b);
}

/// The word of a leaf's attributes that holds what a user has set on a tensor, as in `w.scale = 2`.
/// It is that leaf's static data. Empty for nearly all leaves.
[[nodiscard]] std::string_view user_attributes(const Value& leaf) noexcept;

/// The type name of the composite that stands for a sparse tensor of PyTorch's.
inline constexpr std::string_view kSparseName = "torch.sparse";

/// A sparse tensor's layout and dims, as the stored leaves of static data. Empty for other nodes.
[[nodiscard]] std::string_view sparse_shape(const Table& table, const Node& node) noexcept;
[[nodiscard]] inline std::string_view sparse_shape(const Structure& structure) noexcept {
  return sparse_shape(Access::table(structure), Access::node(structure));
}

/// Steps into composites, as far as the first that has a sparse shape.
template <class S>
[[nodiscard]] S inside_plain_composites(S structure) {
  while (structure.kind() == Kind::composite && sparse_shape(structure).empty()) {
    structure = structure.child(0);
  }
  return structure;
}

}  // namespace nestbuf::detail
