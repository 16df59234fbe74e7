#include "core/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "core/cpu_quota.hpp"

namespace nestbuf::detail {
namespace {

std::atomic<bool> may_start_workers = true;

unsigned cores_in_affinity() noexcept {
  cpu_set_t cores;
  if (::sched_getaffinity(0, sizeof cores, &cores) != 0) return std::thread::hardware_concurrency();
  return static_cast<unsigned>(CPU_COUNT(&cores));
}

// Read once. A guarded static could stay locked in a forked child.
unsigned cores_in_quota() noexcept {
  static std::atomic<unsigned> known = 0;
  try {
    if (known == 0) known = cpu_quota().value_or(UINT_MAX);
    return known;
  } catch (const std::exception&) {
    return 1;
  }
}

// Containers and job schedulers give a process fewer cores than the machine has.
unsigned usable_cores() noexcept { return std::min(cores_in_affinity(), cores_in_quota()); }

}  // namespace

void stop_starting_workers() noexcept { may_start_workers = false; }
bool starts_workers() noexcept { return may_start_workers; }

unsigned worker_count(unsigned threads, std::uint64_t bytes) noexcept {
  // Starting a thread costs about as much as hashing a megabyte.
  const std::uint64_t deserved = bytes >> 21;
  if (deserved <= 1) return 1;
  return static_cast<unsigned>(
      std::clamp<std::uint64_t>(threads == 0 ? usable_cores() : threads, 1, deserved));
}

void parallel_for(std::size_t count, unsigned workers,
                  const std::function<void(std::size_t, unsigned)>& job) {
  if (!may_start_workers) workers = 1;
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  std::size_t failed_index = count;
  const auto work = [&](unsigned worker) {
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        job(index, worker);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        if (index < failed_index) failure = std::current_exception();
        failed_index = std::min(failed_index, index);
      }
    }
  };
  {
    std::vector<std::jthread> threads;
    for (unsigned worker = 1; worker < std::min<std::size_t>(workers, count); ++worker) {
      try {
        threads.emplace_back(work, worker);
      } catch (const std::exception&) {
        break;
      }
    }
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace nestbuf::detail
