#pragma once

#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <string_view>
#include <vector>

namespace nestbuf::detail {

/// A hash for in-memory tables. Its seed is random, so that input cannot be made to collide.
[[nodiscard]] std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t salt = 0) noexcept;

/// A hash set of the numbers of things that are stored elsewhere.
class IdIndex {
 public:
  explicit IdIndex(std::pmr::memory_resource* memory = std::pmr::new_delete_resource())
      : slots_(memory) {}

  /// Makes room for this many ids in all.
  void reserve(std::size_t count);

  /// The id with this hash for which `matches(id)` holds, or else the new one from `add()`.
  template <class Matches, class Add>
  std::uint32_t find_or_add(std::uint64_t hash, Matches matches, Add add) {
    if (2 * size_ >= slots_.size()) reserve(size_ + 1);
    const auto tag = static_cast<std::uint32_t>(hash >> 32);
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = tag & mask;
    for (; slots_[at].id != kEmpty; at = (at + 1) & mask) {
      if (slots_[at].tag == tag && matches(slots_[at].id)) return slots_[at].id;
    }
    slots_[at] = {tag, add()};
    ++size_;
    return slots_[at].id;
  }

 private:
  static constexpr std::uint32_t kEmpty = UINT32_MAX;
  struct Slot {
    std::uint32_t tag = 0;
    std::uint32_t id = kEmpty;
  };

  std::pmr::vector<Slot> slots_;
  std::size_t size_ = 0;
};

}  // namespace nestbuf::detail
