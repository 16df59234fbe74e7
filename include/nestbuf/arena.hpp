#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <memory_resource>
#include <new>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "nestbuf/detail/export.hpp"

#if defined(__SANITIZE_ADDRESS__)
#define NESTBUF_DETAIL_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define NESTBUF_DETAIL_ADDRESS_SANITIZER
#endif
#endif
#ifdef NESTBUF_DETAIL_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#endif

namespace nestbuf {

/// A bump allocator. All that it hands out lives until `reset()` or its own destruction.
/// Under AddressSanitizer, memory that is not handed out is poisoned.
///
/// Not thread-safe. Allocation failure throws `std::bad_alloc` and leaves the arena usable.
class NESTBUF_API Arena final : public std::pmr::memory_resource,
                                public std::enable_shared_from_this<Arena> {
 public:
  Arena() = default;
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;
  ~Arena() override;

  /// Destroys the objects made here, newest first, and keeps the memory: repeating the same
  /// work afterwards allocates nothing. Every nest built in this arena becomes invalid, as does
  /// whatever shares its descriptor, such as a result of `map_structure`.
  void reset() noexcept;

  /// The bytes that the arena holds, in use or not.
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

  /// Constructs one object, which the arena will destroy.
  template <class T, class... Args>
  T& make(Args&&... args) {
    return generate<T>(1, [&](std::size_t) { return T(std::forward<Args>(args)...); })[0];
  }

  /// Constructs `element(0)` to `element(count - 1)` in order, which the arena will destroy.
  /// `element` may use the arena. If it throws, the finished elements are destroyed at once.
  template <class T, class F>
  std::span<T> generate(std::size_t count, F element) {
    T* const items = reserve<T>(count);
    Finalizer* const finalizer =
        std::is_trivially_destructible_v<T> ? nullptr : reserve<Finalizer>(1);
    std::size_t done = 0;
    try {
      for (; done < count; ++done) ::new (static_cast<void*>(items + done)) T(element(done));
    } catch (...) {
      std::destroy_n(items, done);
      throw;
    }
    if constexpr (!std::is_trivially_destructible_v<T>) {
      const auto destroy = [](void* first, std::size_t n) {
        std::destroy_n(static_cast<T*>(first), n);
      };
      finalizers_ = ::new (finalizer) Finalizer{destroy, items, count, finalizers_};
    }
    return {items, count};
  }

  /// Uninitialized room for `count` objects, which the arena will not destroy.
  template <class T>
  [[nodiscard]] T* reserve(std::size_t count) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer.
    constexpr std::size_t kSize = sizeof(T);
    if (count > std::numeric_limits<std::size_t>::max() / 2 / kSize) throw std::bad_alloc();
    return static_cast<T*>(bump(count * kSize, alignof(T)));
  }

  /// A copy of `text` that the arena owns.
  [[nodiscard]] std::string_view copy(std::string_view text) {
    char* const out = reserve<char>(text.size());
    return {out, text.copy(out, text.size())};
  }

 private:
  struct Block;
  struct Finalizer {
    void (*destroy)(void*, std::size_t);
    void* first;
    std::size_t count;
    Finalizer* next;
  };

  void* bump(std::size_t size, std::size_t alignment) {
    const std::size_t padding = -reinterpret_cast<std::uintptr_t>(next_) & (alignment - 1);
    if (padding >= left_ || size > left_ - padding) return grow(size, alignment);
    std::byte* const result = next_ + padding;
    next_ = result + size;
    left_ -= padding + size;
#ifdef NESTBUF_DETAIL_ADDRESS_SANITIZER
    ASAN_UNPOISON_MEMORY_REGION(result, size);
#endif
    return result;
  }

  void* grow(std::size_t size, std::size_t alignment);
  void start_block(void* memory, std::size_t size) noexcept;
  void destroy_objects() noexcept;
  void free_blocks() noexcept;

  void* do_allocate(std::size_t size, std::size_t alignment) override {
    return bump(size, alignment);
  }
  void do_deallocate(void*, std::size_t, std::size_t) override {}
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  std::byte* next_ = nullptr;
  std::size_t left_ = 0;
  std::size_t capacity_ = 0;
  Block* blocks_ = nullptr;
  Finalizer* finalizers_ = nullptr;
};

}  // namespace nestbuf
