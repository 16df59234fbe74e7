#include "storage/folder_lock.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <mutex>
#include <new>

namespace nestbuf::detail {
namespace {

// A forked child shares the lock until it closes the file. Left open in a data loader's worker
// that outlives a killed job, it would keep the restarted job out.
std::mutex locks_mutex;  // Also held across a fork.
FolderLock* first_lock = nullptr;

}  // namespace

FolderLock::FolderLock(const std::filesystem::path& folder) {
  [[maybe_unused]] static const bool kWatchesForks = [] {
    const auto before = [] { locks_mutex.lock(); };
    const auto in_parent = [] { locks_mutex.unlock(); };
    if (::pthread_atfork(before, in_parent, close_all_in_child) != 0) throw std::bad_alloc();
    return true;
  }();
  const std::filesystem::path name = folder / ".lock";
  const std::scoped_lock guard(locks_mutex);
  if (!file_.open(name, O_RDWR | O_CREAT | O_NOFOLLOW, DEFFILEMODE)) {
    throw_errno(name.native(), "open");
  }
  is_held_ = retry([&] { return file_system().flock(file_.fd(), LOCK_EX | LOCK_NB); }) == 0;
  if (!is_held_ && errno != ENOLCK && !is_unsupported(errno)) {
    throw_errno(folder.native(),
                errno == EWOULDBLOCK ? "lock, as another CheckpointManager writes here" : "lock");
  }
  next_ = std::exchange(first_lock, this);
}

FolderLock::~FolderLock() {
  const std::scoped_lock guard(locks_mutex);
  // Closing is not enough while a child that was just started still has the file open.
  file_system().flock(file_.fd(), LOCK_UN);
  file_.close();
  FolderLock** link = &first_lock;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
}

void FolderLock::close_all_in_child() noexcept {
  for (; first_lock != nullptr; first_lock = first_lock->next_) ::close(first_lock->file_.fd());
  locks_mutex.unlock();
}

}  // namespace nestbuf::detail
