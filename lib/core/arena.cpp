#include "nestbuf/arena.hpp"

#include <algorithm>

namespace nestbuf {
namespace {

// Small enough for the allocator's fastest path.
constexpr std::size_t kFirstBlock = 1024;
constexpr std::size_t kLargestGrowth = std::size_t{1} << 20;

}  // namespace

struct alignas(std::max_align_t) Arena::Block {
  Block* next;
  std::size_t size;
};

Arena::~Arena() {
  destroy_objects();
  free_blocks();
}

void Arena::reset() noexcept {
  destroy_objects();
  if (blocks_ == nullptr) return;
  const std::size_t size = capacity_;
  void* memory = blocks_;
  if (blocks_->next != nullptr) {
    // One block as large as them all holds the same work next time.
    free_blocks();
    memory = ::operator new(size, std::nothrow);
  }
  blocks_ = nullptr;
  capacity_ = 0;
  if (memory != nullptr) start_block(memory, size);
}

void* Arena::grow(std::size_t size, std::size_t alignment) {
  if (size > std::numeric_limits<std::size_t>::max() / 2) throw std::bad_alloc();
  const std::size_t usual = std::clamp(capacity_, kFirstBlock, kLargestGrowth);
  // Beside a large request there is still room for small ones.
  const std::size_t block_size =
      std::max(usual, sizeof(Block) + alignment + size + kFirstBlock / 4);
  start_block(::operator new(block_size), block_size);
  return bump(size, alignment);
}

void Arena::start_block(void* memory, std::size_t size) noexcept {
  blocks_ = ::new (memory) Block{blocks_, size};
  capacity_ += size;
  next_ = reinterpret_cast<std::byte*>(blocks_ + 1);
  left_ = size - sizeof(Block);
#ifdef NESTBUF_DETAIL_ADDRESS_SANITIZER
  ASAN_POISON_MEMORY_REGION(next_, left_);
#endif
}

void Arena::destroy_objects() noexcept {
  for (; finalizers_ != nullptr; finalizers_ = finalizers_->next) {
    finalizers_->destroy(finalizers_->first, finalizers_->count);
  }
}

void Arena::free_blocks() noexcept {
  while (blocks_ != nullptr) {
#ifdef NESTBUF_DETAIL_ADDRESS_SANITIZER
    ASAN_UNPOISON_MEMORY_REGION(blocks_, blocks_->size);
#endif
    ::operator delete(std::exchange(blocks_, blocks_->next));
  }
  next_ = nullptr;
  left_ = 0;
}

}  // namespace nestbuf
