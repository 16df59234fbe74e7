#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace nestbuf::detail {

/// How many workers `bytes` of work deserve, given a user's `threads` option. At least 1.
/// The option 0 stands for the cores that the thread's affinity and the CPU quota allow.
[[nodiscard]] unsigned worker_count(unsigned threads, std::uint64_t bytes) noexcept;

/// From here on, every `parallel_for` of this process runs on its calling thread alone.
void stop_starting_workers() noexcept;
[[nodiscard]] bool starts_workers() noexcept;

/// Calls `job(index, worker)` for each index below `count`, starting them in rising order.
///
/// Worker 0 is the calling thread. The others live only for this call, so there is no pool to break
/// in a forked child; where threads cannot be had, fewer do the work. After an exception no more
/// jobs start, and that of the lowest index is rethrown.
void parallel_for(std::size_t count, unsigned workers,
                  const std::function<void(std::size_t index, unsigned worker)>& job);

}  // namespace nestbuf::detail
