#include "hash/aliases.hpp"

#include "core/bytes.hpp"
#include "core/outline.hpp"

namespace nestbuf::detail {

bool is_alias(const Value& a, const Value& b) noexcept {
  if (a.kind() != b.kind()) return false;
  if (a.is_tensor()) return a.as_tensor().is_same(b.as_tensor());
  return a.scalar_bytes().data() == b.scalar_bytes().data() &&
         a.scalar_bytes().size() == b.scalar_bytes().size();
}

std::uint64_t alias_hash(const Value& value, std::uint64_t salt) noexcept {
  if (!value.is_tensor()) {
    const std::string_view text = value.scalar_bytes();
    return hash_bytes(bytes_of(text.size()), salt ^ reinterpret_cast<std::uintptr_t>(text.data()));
  }
  const Tensor& tensor = value.as_tensor();
  salt ^= reinterpret_cast<std::uintptr_t>(tensor.data()) ^
          reinterpret_cast<std::uintptr_t>(tensor.source());
  if (!tensor.strides().empty()) salt = hash_bytes(as_text(tensor.strides()), salt);
  return hash_bytes(as_text(tensor.dims()), salt);
}

std::uint32_t AliasSet::add(std::size_t leaf) {
  const Value& value = leaves_[leaf];
  const auto append = [&] {
    first_leaves_.push_back(static_cast<std::uint32_t>(leaf));
    return size() - 1;
  };
  if (value.is_tensor()) {
    const Tensor& tensor = value.as_tensor();
    if (tensor.byte_size() == 0 || is_proxy(tensor)) return append();
  }
  const auto matches = [&](std::uint32_t id) { return is_alias((*this)[id], value); };
  return index_.find_or_add(alias_hash(value), matches, append);
}

}  // namespace nestbuf::detail
