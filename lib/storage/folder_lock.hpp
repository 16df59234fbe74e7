#pragma once

#include <filesystem>

#include "storage/file_system.hpp"

namespace nestbuf::detail {

/// An exclusive lock on the file `.lock` in a folder. It ends with its process, even if forked
/// children live on. A child must not use or destroy its copy.
class FolderLock {
 public:
  /// Throws `IoError`, also if the lock is taken.
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// False if the file system has no locks.
  [[nodiscard]] bool is_held() const noexcept { return is_held_; }

 private:
  static void close_all_in_child() noexcept;

  FileHandle file_;
  bool is_held_ = false;
  FolderLock* next_ = nullptr;  // Among those of this process.
};

}  // namespace nestbuf::detail
