#pragma once

// Many leaves may refer to one tensor or one long text. Work on it is done once.

#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "core/id_index.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// Whether two values that borrow are of one kind and refer to the very same memory.
[[nodiscard]] bool is_alias(const Value& a, const Value& b) noexcept;
/// Alike for aliases.
[[nodiscard]] std::uint64_t alias_hash(const Value& value, std::uint64_t salt = 0) noexcept;

/// Numbers what the leaves of one nest refer to, in order of first appearance.
class AliasSet {
 public:
  AliasSet(std::span<const Value> leaves, std::pmr::memory_resource* memory)
      : leaves_(leaves), first_leaves_(memory), index_(memory) {}

  /// The number of a leaf's tensor or text. Empty tensors, whose address means nothing, are
  /// never the same.
  std::uint32_t add(std::size_t leaf);
  void reserve(std::size_t count) {
    first_leaves_.reserve(count);
    index_.reserve(count);
  }
  /// Frees the memory that only `add` needs, which must not be called again.
  void seal() { index_ = IdIndex(first_leaves_.get_allocator().resource()); }

  [[nodiscard]] std::uint32_t size() const noexcept {
    return static_cast<std::uint32_t>(first_leaves_.size());
  }
  [[nodiscard]] std::size_t first_leaf(std::uint32_t id) const noexcept {
    return first_leaves_[id];
  }
  [[nodiscard]] const Value& operator[](std::uint32_t id) const noexcept {
    return leaves_[first_leaves_[id]];
  }

 private:
  std::span<const Value> leaves_;
  std::pmr::vector<std::uint32_t> first_leaves_;
  IdIndex index_;
};

}  // namespace nestbuf::detail
