#include "core/id_index.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <random>

namespace nestbuf::detail {

std::uint64_t hash_bytes(std::string_view bytes, std::uint64_t salt) noexcept {
  static const std::uint64_t kSeed = std::random_device()() * 0x9E3779B97F4A7C15;
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), kSeed + salt);
}

void IdIndex::reserve(std::size_t count) {
  if (2 * count <= slots_.size()) return;
  std::pmr::vector<Slot> larger(std::max<std::size_t>(64, std::bit_ceil(2 * count)),
                                slots_.get_allocator());
  const std::size_t mask = larger.size() - 1;
  for (const Slot slot : slots_) {
    if (slot.id == kEmpty) continue;
    std::size_t at = slot.tag & mask;
    while (larger[at].id != kEmpty) at = (at + 1) & mask;
    larger[at] = slot;
  }
  slots_.swap(larger);
}

}  // namespace nestbuf::detail
