#pragma once

#include "nestbuf/leaf.hpp"

namespace nestbuf::detail {

/// Marks a template's tensor whose elements are C++ `bool`s, which must get no byte but 0 or 1.
inline constexpr LeafType kBoolColumn = {"bool"};

}  // namespace nestbuf::detail
