#include "checkpoint/stored_source.hpp"

#include <algorithm>
#include <unordered_set>

namespace nestbuf::detail {

bool is_delta(std::span<const Value> leaves) {
  return std::ranges::any_of(
      leaves, [](const Value& leaf) { return leaf.is_tensor() && is_delta(leaf.as_tensor()); });
}

std::uint64_t bytes_saved(std::span<const Value> leaves) {
  std::unordered_set<const TensorSource*> seen;
  std::uint64_t saved = 0;
  for (const Value& leaf : leaves) {
    if (!leaf.is_tensor()) continue;
    const Tensor& tensor = leaf.as_tensor();
    const std::uint64_t size = stored_form(tensor).size;
    if (size < tensor.byte_size() && seen.insert(tensor.source()).second) {
      saved += tensor.byte_size() - size;
    }
  }
  return saved;
}

}  // namespace nestbuf::detail
