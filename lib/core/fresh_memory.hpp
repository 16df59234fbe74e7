#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace nestbuf::detail {

/// Buffers that several threads are about to fill, on whichever pages the system supplies faster.
///
/// Those are huge pages as a rule. But the kernel may have to compact memory for each, and a
/// virtual machine may have handed its free ones back to its host, and then they take many times as
/// long as small ones. Only trying tells, so this times them, and gives up on them if they are
/// slow.
class FreshMemory {
 public:
  /// As `allocate_buffer`. The caller keeps the buffer for as long as it calls `supply`.
  [[nodiscard]] std::shared_ptr<std::byte> allocate(std::size_t size);

  /// Gets the pages of a part of a buffer, just before it is filled. Changes no byte. Thread-safe
  /// once all buffers are allocated.
  void supply(std::span<std::byte> part) noexcept;

 private:
  std::vector<std::span<std::byte>> large_;
  std::size_t large_bytes_ = 0;
  std::atomic<std::int64_t> nanoseconds_lost_ = 0;
  std::atomic<bool> takes_small_pages_ = false;
};

}  // namespace nestbuf::detail
