#include "interop/ties.hpp"

#include <algorithm>
#include <memory_resource>

#include "hash/aliases.hpp"

namespace nestbuf::detail {

std::vector<std::size_t> find_ties(std::span<const Value> leaves) {
  std::vector<std::size_t> first(leaves.size());
  AliasSet tensors(leaves, std::pmr::new_delete_resource());
  tensors.reserve(static_cast<std::size_t>(std::ranges::count_if(leaves, &Value::is_tensor)));
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    first[i] = leaves[i].is_tensor() ? tensors.first_leaf(tensors.add(i)) : i;
  }
  return first;
}

}  // namespace nestbuf::detail
