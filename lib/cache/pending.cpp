#include "cache/pending.hpp"

#include <mutex>
#include <utility>

#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// Lies on the stack of a waiting thread.
struct Waiter {
  std::thread::id thread;
  const Pending* awaited;
  Waiter* next;
};

std::mutex waiters_mutex;
Waiter* first_waiter = nullptr;  // None closes a cycle, so following the waits always ends.

const Pending* awaited_by(std::thread::id thread) noexcept {
  for (const Waiter* waiter = first_waiter; waiter != nullptr; waiter = waiter->next) {
    if (waiter->thread == thread) return waiter->awaited;
  }
  return nullptr;
}

}  // namespace

void Pending::finish(std::shared_ptr<const void> result) noexcept {
  const std::scoped_lock lock(waiters_mutex);
  result_ = std::move(result);
  done_ = true;
  finished_.notify_all();
}

bool Pending::survives_fork() noexcept {
  std::construct_at(&finished_);  // Destroying the old one would wait for threads that are gone.
  return owner_ == std::this_thread::get_id();
}

void Pending::before_fork() noexcept { waiters_mutex.lock(); }

void Pending::after_fork(bool in_child) noexcept {
  if (in_child) first_waiter = nullptr;
  waiters_mutex.unlock();
}

std::shared_ptr<const void> Pending::wait() const {
  std::unique_lock lock(waiters_mutex);
  Waiter self = {std::this_thread::get_id(), this, first_waiter};
  for (const Pending* at = this; at != nullptr && !at->done_; at = awaited_by(at->owner_)) {
    if (at->owner_ == self.thread) {
      throw UsageError("a cached function needs its own result for the same arguments");
    }
  }
  first_waiter = &self;
  finished_.wait(lock, [this] { return done_; });
  Waiter** link = &first_waiter;
  while (*link != &self) link = &(*link)->next;
  *link = self.next;
  return result_;
}

}  // namespace nestbuf::detail
