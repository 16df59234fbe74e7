#pragma once

#include <filesystem>
#include <string>

#include "storage/file_system.hpp"

namespace nestbuf::detail {

/// An exclusive lock on a file. It ends with its process, even if forked children live on. A
/// child's copy holds nothing, and may only be destroyed.
class FileLock {
 public:
  /// Opens `file` with these `flags` and `O_RDWR`. Throws `IoError`. If the lock is taken, the
  /// error names `guarded`, and `rival` completes "as ...".
  FileLock(const std::filesystem::path& file, int flags, const std::string& guarded,
           const char* rival);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

  /// False if the file system has no locks.
  [[nodiscard]] bool is_held() const noexcept { return is_held_; }

 private:
  static void close_all_in_child() noexcept;

  FileHandle file_;
  bool is_held_ = false;
  FileLock* next_ = nullptr;  // Among those of this process.
};

}  // namespace nestbuf::detail
