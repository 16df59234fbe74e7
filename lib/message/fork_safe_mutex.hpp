#pragma once

#include <mutex>

namespace nestbuf::detail::wire {

/// A mutex that `fork` waits for, so that a child never finds it held by a thread which it lacks.
class ForkSafeMutex {
 public:
  ForkSafeMutex();
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

  void lock() { mutex_.lock(); }
  void unlock() noexcept { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

}  // namespace nestbuf::detail::wire
