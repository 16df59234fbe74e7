#include "nestbuf/detail/unshare.hpp"

#include "nestbuf/error.hpp"

namespace nestbuf::detail {

Tensor TensorCopier::copy(const Tensor& tensor) {
  if (tensor.size() == 0) return tensor.clone();
  const void* const address = tensor.source() != nullptr ? tensor.source() : tensor.data();
  for (auto [at, end] = copies_.equal_range(address); at != end; ++at) {
    if (at->second.first.is_same(tensor)) return at->second.second;
  }
  return copies_.emplace(address, std::pair(tensor, tensor.clone()))->second.second;
}

Nest<Value> TensorCopier::copy(View<const Value> values) {
  Tensor tensor;
  return generate_nest<Value>(values, [&](std::size_t i) {
    const Value& leaf = values.leaves()[i];
    if (!leaf.is_tensor()) return leaf;
    tensor = copy(leaf.as_tensor());
    const LeafType* const type = ValueAccess::type(leaf);
    return type != nullptr ? Value(tensor).with_type(*type) : Value(tensor);
  });
}

void check_borrows_nothing(const Value& value) {
  if (!ValueAccess::borrows(value)) return;
  throw UsageError("the result is a Value that borrows: return a Nest, a Tensor or a std::string");
}

}  // namespace nestbuf::detail
