#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace nestbuf::detail {

/// Every system call that touches a file. Each behaves as its POSIX namesake does, `errno`
/// included. Tests derive from this to make calls fail.
class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual int open(const char* path, int flags, mode_t mode);
  virtual int close(int fd);
  virtual int fstat(int fd, struct stat* status);
  virtual int stat(const char* path, struct stat* status);
  virtual int lstat(const char* path, struct stat* status);
  virtual ssize_t readlink(const char* path, char* out, std::size_t size);
  virtual ssize_t pread(int fd, void* out, std::size_t size, off_t offset);
  virtual ssize_t write(int fd, const void* data, std::size_t size);
  virtual int ftruncate(int fd, off_t size);
  virtual int fchmod(int fd, mode_t mode);
  virtual int fchown(int fd, uid_t owner, gid_t group);
  /// For the effective user and group.
  virtual int access(const char* path, int mode);
  virtual ssize_t listxattr(const char* path, char* out, std::size_t size);
  virtual ssize_t getxattr(const char* path, const char* name, void* out, std::size_t size);
  virtual int fsetxattr(int fd, const char* name, const void* value, std::size_t size);
  virtual int fremovexattr(int fd, const char* name);
  /// Starts writing a range to the disk, without waiting for it.
  virtual int start_writeback(int fd, off_t offset, off_t size);
  virtual int fsync(int fd);
  virtual int rename(const char* from, const char* to);
  /// `rename`, but fails with `EEXIST` if the name is taken: `renameat2` with `RENAME_NOREPLACE`.
  virtual int rename_new(const char* from, const char* to);
  virtual int unlink(const char* path);
  virtual int link(const char* from, const char* to);
  virtual int mkdir(const char* path, mode_t mode);
  virtual int rmdir(const char* path);
  /// Sets `names` to those in a folder, in no order and without `.` and `..`.
  virtual int list(const char* path, std::vector<std::string>& names);
  virtual int flock(int fd, int operation);
  virtual void* mmap(std::size_t size, int protection, int flags, int fd, off_t offset);
  /// Starts reading a range into the page cache, without waiting for it.
  virtual void start_reading(int fd, off_t offset, off_t size);
};

[[nodiscard]] FileSystem& file_system() noexcept;

/// Makes `file_system()` return `replacement` in all threads, or the real one again for null.
void set_file_system(FileSystem* replacement) noexcept;

/// Repeats a system call for as long as a signal interrupts it.
template <class F>
auto retry(F call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

/// Whether an `errno` says that the file system lacks the operation.
[[nodiscard]] constexpr bool is_unsupported(int error) noexcept {
  constexpr int kKernelNotSupported = 524;  // ENOTSUPP, which Lustre and NFS let out.
  return error == ENOSYS || error == ENOTSUP || error == kKernelNotSupported;
}

/// Throws `IoError` for the current `errno`. `action` completes "cannot ...".
[[noreturn]] void throw_errno(const std::string& file, const char* action);

/// Writes all of `bytes`, or throws an `IoError` that names `file`.
void write_all(int fd, std::span<const std::byte> bytes, const std::string& file);

/// Throws `UsageError` for a name that the system would cut short at a null byte.
void check_file_name(const std::filesystem::path& file);

/// The name of something to write, which holds if the working folder changes. Throws `UsageError`
/// for a bad name, or `IoError`.
[[nodiscard]] std::filesystem::path absolute_name(const std::filesystem::path& file);

/// Throws `IoError` unless `status` is that of a regular file.
void expect_regular_file(const struct stat& status, const std::string& file, const char* action);

/// Removes a file at the end of its own life, unless the path was cleared.
struct UnkeptFile {
  UnkeptFile() = default;
  UnkeptFile(const UnkeptFile&) = delete;
  UnkeptFile& operator=(const UnkeptFile&) = delete;
  ~UnkeptFile();

  std::filesystem::path path;
};

/// Owns a file descriptor.
class FileHandle {
 public:
  FileHandle() = default;
  FileHandle(const FileHandle&) = delete;
  FileHandle& operator=(const FileHandle&) = delete;
  ~FileHandle() { close(); }

  /// These three return false, with `errno` set, if they fail.
  bool open(const std::filesystem::path& file, int flags, mode_t mode = 0);
  /// Makes the names in an open folder durable, where its file system can.
  [[nodiscard]] bool sync_folder() const;
  bool close() noexcept;

  [[nodiscard]] int fd() const noexcept { return fd_; }
  /// The symlink under `/proc` that leads to the open file, even to one without a name.
  [[nodiscard]] std::string link() const { return "/proc/thread-self/fd/" + std::to_string(fd_); }
  /// Hands the descriptor to the caller.
  [[nodiscard]] int release() noexcept { return std::exchange(fd_, -1); }
  void swap(FileHandle& other) noexcept { std::swap(fd_, other.fd_); }

 private:
  int fd_ = -1;
};

}  // namespace nestbuf::detail
