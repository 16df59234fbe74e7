#include "storage/file_lock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <mutex>
#include <new>

#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// A forked child shares the lock until it closes the file. Left open in a data loader's worker
// that outlives a killed job, it would keep the restarted job out.
std::mutex locks_mutex;  // Also held across a fork.
FileLock* first_lock = nullptr;

}  // namespace

FileLock::FileLock(const std::filesystem::path& file, int flags, const std::string& guarded,
                   const char* rival) {
  [[maybe_unused]] static const bool kWatchesForks = [] {
    const auto before = [] { locks_mutex.lock(); };
    const auto in_parent = [] { locks_mutex.unlock(); };
    if (::pthread_atfork(before, in_parent, close_all_in_child) != 0) throw std::bad_alloc();
    return true;
  }();
  const std::scoped_lock guard(locks_mutex);
  if (!file_.open(file, O_RDWR | flags, DEFFILEMODE)) throw_errno(file.native(), "open");
  is_held_ = retry([&] { return file_system().flock(file_.fd(), LOCK_EX | LOCK_NB); }) == 0;
  if (!is_held_ && errno != ENOLCK && !is_unsupported(errno)) {
    const std::error_code cause(errno, std::generic_category());
    throw IoError(guarded, errno == EWOULDBLOCK ? std::string("lock, as ") + rival : "lock", cause);
  }
  next_ = std::exchange(first_lock, this);
}

FileLock::~FileLock() {
  const std::scoped_lock guard(locks_mutex);
  if (file_.fd() < 0) return;
  // Closing is not enough while a child that was just started still has the file open.
  file_system().flock(file_.fd(), LOCK_UN);
  file_.close();
  FileLock** link = &first_lock;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

void FileLock::close_all_in_child() noexcept {
  for (; first_lock != nullptr; first_lock = first_lock->next_)
    ::close(first_lock->file_.release());
  locks_mutex.unlock();
}

}  // namespace nestbuf::detail
