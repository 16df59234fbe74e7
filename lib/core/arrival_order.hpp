#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "nestbuf/descriptor.hpp"

namespace nestbuf::detail {

/// Leaves that arrived one after another.
struct LeafRun {
  std::size_t first;
  std::size_t count;
};

/// Leaves arrive in insertion order, except that each of `grafts` is a subtree in flatten order.
/// Gives the empty `order`, for each leaf in flatten order, how many arrived before it. It stays
/// empty if every dict of the table is sorted. Each distinct node is worked out once.
void order_arrivals(const Structure& root, std::span<const LeafRun> grafts,
                    std::pmr::vector<std::uint32_t>& order);

}  // namespace nestbuf::detail
