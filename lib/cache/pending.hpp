#pragma once

#include <condition_variable>
#include <memory>
#include <thread>

namespace nestbuf::detail {

/// A result that the thread which made this object is computing, and that others can wait for.
class Pending {
 public:
  /// Once, by the computing thread. Null if it failed.
  void finish(std::shared_ptr<const void> result) noexcept;

  /// Blocks until `finish`, and returns what it was given. Throws `UsageError` instead if the
  /// computing thread is the caller, or is itself waiting for the caller, through any caches.
  [[nodiscard]] std::shared_ptr<const void> wait() const;

  /// In the child of a fork: forgets the threads that waited, and returns whether the computing
  /// thread lives on.
  [[nodiscard]] bool survives_fork() noexcept;

  /// A fork must come between these two calls, so that no other thread is midway through a change.
  static void before_fork() noexcept;
  static void after_fork(bool in_child) noexcept;

 private:
  std::thread::id owner_ = std::this_thread::get_id();
  // One mutex guards these in every object, so that a waiter sees all the waits at one moment.
  std::shared_ptr<const void> result_;
  bool done_ = false;
  mutable std::condition_variable finished_;
};

}  // namespace nestbuf::detail
