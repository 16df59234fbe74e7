#pragma once

#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "storage/file_system.hpp"

namespace nestbuf::test {

/// The file system of all threads while it lives. It asks a rule about each call, by name.
class FaultyFileSystem : public detail::FileSystem {
 public:
  /// Makes a read or write do half of its work. Other calls succeed.
  static constexpr int kShort = -1;
  /// Returns 0 to let the call through, an `errno` to fail it, or `kShort`. Never runs twice at
  /// once.
  using Rule = std::function<int(std::string_view call)>;

  explicit FaultyFileSystem(Rule rule) : rule_(std::move(rule)) { detail::set_file_system(this); }
  FaultyFileSystem(const FaultyFileSystem&) = delete;
  FaultyFileSystem& operator=(const FaultyFileSystem&) = delete;
  ~FaultyFileSystem() override { detail::set_file_system(nullptr); }

  /// Opened through this and not yet closed.
  [[nodiscard]] int open_files() const { return open_files_; }

  int open(const char* path, int flags, mode_t mode) override {
    const int fd = fails("open") ? -1 : FileSystem::open(path, flags, mode);
    if (fd >= 0) ++open_files_;
    return fd;
  }
  int close(int fd) override {
    const int result = FileSystem::close(fd);  // Linux frees it even when it reports an error.
    --open_files_;
    return fails("close") ? -1 : result;
  }
  int fstat(int fd, struct stat* status) override {
    return fails("fstat") ? -1 : FileSystem::fstat(fd, status);
  }
  int stat(const char* path, struct stat* status) override {
    return fails("stat") ? -1 : FileSystem::stat(path, status);
  }
  int lstat(const char* path, struct stat* status) override {
    return fails("lstat") ? -1 : FileSystem::lstat(path, status);
  }
  ssize_t readlink(const char* path, char* out, std::size_t size) override {
    return fails("readlink") ? -1 : FileSystem::readlink(path, out, size);
  }
  ssize_t pread(int fd, void* out, std::size_t size, off_t offset) override {
    return fails("pread", &size) ? -1 : FileSystem::pread(fd, out, size, offset);
  }
  ssize_t write(int fd, const void* data, std::size_t size) override {
    return fails("write", &size) ? -1 : FileSystem::write(fd, data, size);
  }
  int ftruncate(int fd, off_t size) override {
    return fails("ftruncate") ? -1 : FileSystem::ftruncate(fd, size);
  }
  int fchmod(int fd, mode_t mode) override {
    return fails("fchmod") ? -1 : FileSystem::fchmod(fd, mode);
  }
  int fchown(int fd, uid_t owner, gid_t group) override {
    return fails("fchown") ? -1 : FileSystem::fchown(fd, owner, group);
  }
  int access(const char* path, int mode) override {
    return fails("access") ? -1 : FileSystem::access(path, mode);
  }
  ssize_t listxattr(const char* path, char* out, std::size_t size) override {
    return fails("listxattr") ? -1 : FileSystem::listxattr(path, out, size);
  }
  ssize_t getxattr(const char* path, const char* name, void* out, std::size_t size) override {
    return fails("getxattr") ? -1 : FileSystem::getxattr(path, name, out, size);
  }
  int fsetxattr(int fd, const char* name, const void* value, std::size_t size) override {
    return fails("fsetxattr") ? -1 : FileSystem::fsetxattr(fd, name, value, size);
  }
  int fremovexattr(int fd, const char* name) override {
    return fails("fremovexattr") ? -1 : FileSystem::fremovexattr(fd, name);
  }
  // The real disk is never made to wait: `PowerCut` models what a sync means.
  int start_writeback(int, off_t, off_t) override { return fails("writeback") ? -1 : 0; }
  int fsync(int) override { return fails("fsync") ? -1 : 0; }
  int rename(const char* from, const char* to) override {
    return fails("rename") ? -1 : FileSystem::rename(from, to);
  }
  int rename_new(const char* from, const char* to) override {
    return fails("rename_new") ? -1 : FileSystem::rename_new(from, to);
  }
  int unlink(const char* path) override { return fails("unlink") ? -1 : FileSystem::unlink(path); }
  int link(const char* from, const char* to) override {
    return fails("link") ? -1 : FileSystem::link(from, to);
  }
  int mkdir(const char* path, mode_t mode) override {
    return fails("mkdir") ? -1 : FileSystem::mkdir(path, mode);
  }
  int rmdir(const char* path) override { return fails("rmdir") ? -1 : FileSystem::rmdir(path); }
  int list(const char* path, std::vector<std::string>& names) override {
    return fails("list") ? -1 : FileSystem::list(path, names);
  }
  int flock(int fd, int operation) override {
    return fails("flock") ? -1 : FileSystem::flock(fd, operation);
  }
  void* mmap(std::size_t size, int protection, int flags, int fd, off_t offset) override {
    return fails("mmap") ? MAP_FAILED : FileSystem::mmap(size, protection, flags, fd, offset);
  }

 private:
  bool fails(std::string_view call, std::size_t* size = nullptr) {
    const std::scoped_lock lock(mutex_);
    const int verdict = rule_(call);
    if (verdict == kShort && size != nullptr) *size = (*size + 1) / 2;
    if (verdict > 0) errno = verdict;
    return verdict > 0;
  }

  std::mutex mutex_;
  Rule rule_;
  std::atomic<int> open_files_ = 0;
};

/// Gives one verdict, on the call of this number, and notes which that was.
struct NthCall {
  std::size_t number;
  int verdict;
  std::string hit = {};  // Empty if there were fewer calls.
  std::size_t seen = 0;

  int operator()(std::string_view call) {
    if (seen++ != number) return 0;
    hit = call;
    return verdict;
  }
};

/// Gives one verdict on every call of one name.
inline FaultyFileSystem::Rule every(std::string_view name, int verdict) {
  return [=](std::string_view call) { return call == name ? verdict : 0; };
}

}  // namespace nestbuf::test
