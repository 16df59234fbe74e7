#include "core/buffer.hpp"

#include <sys/mman.h>

#include <limits>
#include <new>

namespace nestbuf::detail {

void advise_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] std::size_t size) noexcept {
#ifdef MADV_HUGEPAGE
  if (std::align(kHugePage, kHugePage, memory, size) != nullptr) {
    ::madvise(memory, size / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
#endif
}

std::shared_ptr<std::byte> allocate_buffer(std::size_t size) {
  if (size > std::numeric_limits<std::size_t>::max() / 2) throw std::bad_alloc();
  // Aligning by hand lets the allocator reuse a freed buffer of the same size, pages and all.
  const std::size_t alignment = size < kHugePage ? kAlignment : kHugePage;
  std::size_t space = size + alignment;
  const std::shared_ptr<void> block(::operator new(space), [](void* p) { ::operator delete(p); });
  void* start = block.get();
  std::align(alignment, size, start, space);
  advise_huge_pages(start, size);
  return {block, static_cast<std::byte*>(start)};
}

}  // namespace nestbuf::detail
