#include "core/fresh_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "core/buffer.hpp"

namespace nestbuf::detail {
namespace {

constexpr int kPopulateWrite = 23;  // Older headers lack it. Kernels before 5.14 refuse it at once.

// Time for which the thread was not running does not count against the pages.
std::int64_t thread_nanoseconds() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (std::int64_t{now.tv_sec} * 1'000'000'000) + now.tv_nsec;
}

void advise_pages_of(std::span<std::byte> bytes, int advice) noexcept {
  static const auto kPage = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(bytes.data()) % kPage;
  ::madvise(bytes.data() - before, before + bytes.size(), advice);
}

}  // namespace

std::shared_ptr<std::byte> FreshMemory::allocate(std::size_t size) {
  std::shared_ptr<std::byte> buffer = allocate_buffer(size);
  if (size >= kHugePage) {
    large_.emplace_back(buffer.get(), size / kHugePage * kHugePage);
    large_bytes_ += size;
  }
  return buffer;
}

void FreshMemory::supply(std::span<std::byte> part) noexcept {
  constexpr std::size_t kWorthACall = 32 << 10;
  if (large_.empty() || part.size() < kWorthACall) return;
  const std::int64_t start = thread_nanoseconds();
  advise_pages_of(part, kPopulateWrite);
  // Small pages take well under a nanosecond a byte. A few slow huge ones are no reason to change.
  const std::int64_t excess = thread_nanoseconds() - start - std::ssize(part);
  std::int64_t lost = nanoseconds_lost_;
  while (!nanoseconds_lost_.compare_exchange_weak(lost, std::max<std::int64_t>(lost + excess, 0))) {
  }
  const auto allowance = static_cast<std::int64_t>(kHugePage + (large_bytes_ / 16));
  if (lost + excess <= allowance || takes_small_pages_.exchange(true)) return;
  for (const std::span<std::byte> buffer : large_) advise_pages_of(buffer, MADV_NOHUGEPAGE);
}

}  // namespace nestbuf::detail
