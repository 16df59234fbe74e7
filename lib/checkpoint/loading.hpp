#pragma once

// What the loads of all formats share: their threads, and their memory.
//
// Tensors share an allocation, a segment, since that is faster:
// large ones get huge pages. A tensor that is kept holds on to its whole segment, so it shares only
// with tensors of its own size class.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "hash/chunks.hpp"
#include "nestbuf/arena.hpp"
#include "nestbuf/checkpoint.hpp"
#include "nestbuf/storage.hpp"
#include "nestbuf/tensor.hpp"

namespace nestbuf::detail {

struct SizeClass {
  std::uint64_t largest_tensor;
  std::uint64_t segment_size;  // A segment ends with the tensor that takes it to this size.
};
inline constexpr std::array<SizeClass, 4> kSizeClasses = {
    {{256, 64 << 10}, {256 << 10, 2 << 20}, {8 << 20, 8 << 20}, {UINT64_MAX, 0}}};

/// How many bytes of `input` one thread loads at a time. Smaller batches would have two threads
/// first touch one huge page, and both clear it.
[[nodiscard]] inline std::size_t load_batch_size(const Input& input) noexcept {
  return std::max(std::size_t{4} << 20, input.batch_size());
}

/// Calls `job` with the chunks of each batch, on several threads, and reports the progress.
/// The threads that wait for `input` need no cores, and what one checks overlaps the others' waits.
template <class Job>
void for_each_batch(const Input& input, const ChunkList& chunks, const LoadOptions& options,
                    Job job) {
  if (chunks.size() == 0) return;
  const auto work = [&](std::size_t batch, unsigned worker) {
    job(chunks.chunks(batch));
    if (worker == 0 && options.progress) {
      options.progress(chunks.batches()[batch].bytes_done, chunks.bytes());
    }
  };
  const unsigned workers =
      input.concurrency() > 1 ? input.concurrency() : worker_count(options.threads, chunks.bytes());
  parallel_for(chunks.batches().size(), workers, work);
  if (options.progress) options.progress(chunks.bytes(), chunks.bytes());
}

/// `count` tensors with room for their padding, but not yet read. Tensor `i` has `size_of(i)` bytes
/// and is `make(i, segment, offset)`. Those of one segment lie in it in order.
template <class SizeOf, class Make>
[[nodiscard]] std::span<const Tensor> allocate_tensors(std::size_t count, SizeOf size_of, Make make,
                                                       Arena& arena) {
  struct Segment {
    std::shared_ptr<std::byte> memory;
    std::size_t end = 0;  // Among the tensors.
    std::uint64_t used = 0;
  };
  const auto class_of = [](std::uint64_t size) {
    std::size_t number = 0;
    while (size > kSizeClasses[number].largest_tensor) ++number;
    return number;
  };
  std::array<Segment, kSizeClasses.size()> segments;
  return arena.generate<Tensor>(count, [&](std::size_t i) {
    const std::uint64_t size = padded(size_of(i));
    const std::size_t number = class_of(size);
    Segment& segment = segments[number];
    if (i >= segment.end) {
      std::uint64_t total = size;
      std::size_t end = i + 1;
      for (; end < count && total < kSizeClasses[number].segment_size; ++end) {
        if (const std::uint64_t next = padded(size_of(end)); class_of(next) == number) {
          total += next;
        }
      }
      segment = {allocate_buffer(total), end, 0};
    }
    return make(i, segment.memory, std::exchange(segment.used, segment.used + size));
  });
}

}  // namespace nestbuf::detail
