#include "message/fork_safe_mutex.hpp"

#include <pthread.h>

#include <new>
#include <unordered_set>

namespace nestbuf::detail::wire {
namespace {

struct MutexRegistry {
  std::mutex mutex;
  std::unordered_set<ForkSafeMutex*> all;
};

MutexRegistry& mutex_registry() {
  // Never destroyed, as the owner of a mutex may be static too.
  static MutexRegistry& registry = []() -> MutexRegistry& {
    const auto lock_all = [] {
      mutex_registry().mutex.lock();
      for (ForkSafeMutex* const mutex : mutex_registry().all) mutex->lock();
    };
    const auto unlock_all = [] {
      for (ForkSafeMutex* const mutex : mutex_registry().all) mutex->unlock();
      mutex_registry().mutex.unlock();
    };
    if (::pthread_atfork(lock_all, unlock_all, unlock_all) != 0) throw std::bad_alloc();
    return *new MutexRegistry;
  }();
  return registry;
}

}  // namespace

ForkSafeMutex::ForkSafeMutex() {
  const std::scoped_lock guard(mutex_registry().mutex);
  mutex_registry().all.insert(this);
}

ForkSafeMutex::~ForkSafeMutex() {
  const std::scoped_lock guard(mutex_registry().mutex);
  mutex_registry().all.erase(this);
}

}  // namespace nestbuf::detail::wire
