#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <vector>

#include "core/parallel.hpp"

namespace nestbuf::detail {

/// Calls `make(index, worker)` as `parallel_for` does, and then `take(index, worker)` for one index
/// at a time, in order. Index `i + slots` is made only once `i` is taken, so they can share memory.
/// No worker waits for its turn: whichever finds the next index made takes it.
template <class Make, class Take>
void make_and_take(std::size_t count, unsigned workers, std::size_t slots, Make make, Take take) {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<bool> is_made(slots);
  std::size_t taken = 0;
  bool has_failed = false;
  parallel_for(count, workers, [&](std::size_t index, unsigned worker) {
    std::unique_lock lock(mutex);
    const auto has_slot = [&] { return index < taken + slots; };
    changed.wait(lock, [&] { return has_slot() || has_failed; });
    if (!has_slot()) return;
    try {
      lock.unlock();
      make(index, worker);
      lock.lock();
      is_made[index % slots] = true;
      while (is_made[taken % slots] && !has_failed) {
        const std::size_t next = taken;
        is_made[next % slots] = false;  // Which keeps the others out of this loop.
        lock.unlock();
        take(next, worker);
        lock.lock();
        ++taken;
        changed.notify_all();
      }
    } catch (...) {
      if (!lock) lock.lock();
      has_failed = true;
      changed.notify_all();
      throw;
    }
  });
}

}  // namespace nestbuf::detail
