#pragma once

#include <string>

#include "nestbuf/arena.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// Whether a template's leaf takes whatever is saved.
[[nodiscard]] inline bool is_open(const Value& like) noexcept {
  return like.is_null() || like.kind() == ValueKind::unknown;
}

/// An integer, a float or a complex number, or a tensor of rank 0 that holds one.
[[nodiscard]] bool is_number(const Value& value) noexcept;

struct LeafMatch {
  Value value = {};  // The saved leaf as the template wants it. No tensor has been read.
  bool cast = false;
  std::string fault = {};  // If set, why the leaves do not match.
};

/// The result borrows from both leaves and `arena`.
[[nodiscard]] LeafMatch match_leaf(const Value& saved, const Value& like, bool may_cast,
                                   Arena& arena);

/// The leaf as a literal, cut if long.
[[nodiscard]] std::string describe_leaf(const Value& leaf);

}  // namespace nestbuf::detail
