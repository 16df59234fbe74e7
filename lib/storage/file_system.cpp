#include "storage/file_system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <memory>

#include "core/text.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

std::atomic<FileSystem*> replaced_file_system = nullptr;

}  // namespace

int FileSystem::open(const char* path, int flags, mode_t mode) { return ::open(path, flags, mode); }
int FileSystem::close(int fd) { return ::close(fd); }
int FileSystem::fstat(int fd, struct stat* status) { return ::fstat(fd, status); }
int FileSystem::stat(const char* path, struct stat* status) { return ::stat(path, status); }
int FileSystem::lstat(const char* path, struct stat* status) { return ::lstat(path, status); }
ssize_t FileSystem::readlink(const char* path, char* out, std::size_t size) {
  return ::readlink(path, out, size);
}
ssize_t FileSystem::pread(int fd, void* out, std::size_t size, off_t offset) {
  return ::pread(fd, out, size, offset);
}
ssize_t FileSystem::write(int fd, const void* data, std::size_t size) {
  return ::write(fd, data, size);
}
int FileSystem::ftruncate(int fd, off_t size) { return ::ftruncate(fd, size); }
int FileSystem::fchmod(int fd, mode_t mode) { return ::fchmod(fd, mode); }
int FileSystem::fchown(int fd, uid_t owner, gid_t group) { return ::fchown(fd, owner, group); }
int FileSystem::access(const char* path, int mode) {
  return ::faccessat(AT_FDCWD, path, mode, AT_EACCESS);
}
ssize_t FileSystem::listxattr(const char* path, char* out, std::size_t size) {
  return ::listxattr(path, out, size);
}
ssize_t FileSystem::getxattr(const char* path, const char* name, void* out, std::size_t size) {
  return ::getxattr(path, name, out, size);
}
int FileSystem::fsetxattr(int fd, const char* name, const void* value, std::size_t size) {
  return ::fsetxattr(fd, name, value, size, 0);
}
int FileSystem::fremovexattr(int fd, const char* name) { return ::fremovexattr(fd, name); }
int FileSystem::start_writeback(int fd, off_t offset, off_t size) {
  return ::sync_file_range(fd, offset, size, SYNC_FILE_RANGE_WRITE);
}
int FileSystem::fsync(int fd) { return ::fsync(fd); }
int FileSystem::rename(const char* from, const char* to) { return ::rename(from, to); }
int FileSystem::rename_new(const char* from, const char* to) {
  return ::renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);
}
int FileSystem::unlink(const char* path) { return ::unlink(path); }
int FileSystem::link(const char* from, const char* to) {
  return ::linkat(AT_FDCWD, from, AT_FDCWD, to, AT_SYMLINK_FOLLOW);
}
int FileSystem::mkdir(const char* path, mode_t mode) { return ::mkdir(path, mode); }
int FileSystem::rmdir(const char* path) { return ::rmdir(path); }
int FileSystem::list(const char* path, std::vector<std::string>& names) {
  const auto close_folder = [](DIR* folder) { ::closedir(folder); };
  const std::unique_ptr<DIR, decltype(close_folder)> folder(::opendir(path));
  if (!folder) return -1;
  names.clear();
  for (;;) {
    errno = 0;
    const dirent* const entry = ::readdir(folder.get());
    if (entry == nullptr) return errno == 0 ? 0 : -1;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
}
int FileSystem::flock(int fd, int operation) { return ::flock(fd, operation); }
void* FileSystem::mmap(std::size_t size, int protection, int flags, int fd, off_t offset) {
  return ::mmap(nullptr, size, protection, flags, fd, offset);
}
void FileSystem::start_reading(int fd, off_t offset, off_t size) {
  ::posix_fadvise(fd, offset, size, POSIX_FADV_WILLNEED);
}

FileSystem& file_system() noexcept {
  // Never destroyed: a file may be closed while static objects are.
  alignas(FileSystem) static std::byte storage[sizeof(FileSystem)];  // NOLINT(*-c-arrays)
  static auto* const kReal = ::new (storage) FileSystem;
  FileSystem* const replacement = replaced_file_system.load();
  return replacement != nullptr ? *replacement : *kReal;
}

void set_file_system(FileSystem* replacement) noexcept { replaced_file_system = replacement; }

void throw_errno(const std::string& file, const char* action) {
  const std::error_code cause(errno, std::generic_category());
  throw IoError(file, action, cause);
}

void write_all(int fd, std::span<const std::byte> bytes, const std::string& file) {
  while (!bytes.empty()) {
    const ssize_t count =
        retry([&] { return file_system().write(fd, bytes.data(), bytes.size()); });
    if (count == 0) errno = EIO;
    if (count <= 0) throw_errno(file, "write");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void check_file_name(const std::filesystem::path& file) {
  if (file.native().find('\0') == std::string::npos) return;
  throw UsageError("the file name " + quote(file.native()) + " holds a null byte");
}

std::filesystem::path absolute_name(const std::filesystem::path& file) {
  check_file_name(file);
  if (file.empty()) throw UsageError("the file name is empty");
  std::error_code cause;
  std::filesystem::path name = std::filesystem::absolute(file, cause);
  if (cause) throw IoError(file.native(), "write", cause);
  return name;
}

void expect_regular_file(const struct stat& status, const std::string& file, const char* action) {
  if (S_ISREG(status.st_mode)) return;
  if (S_ISDIR(status.st_mode)) {
    throw IoError(file, action, std::make_error_code(std::errc::is_a_directory));
  }
  throw IoError(file, std::string(action) + " a pipe, socket or device",
                std::make_error_code(std::errc::not_supported));
}

UnkeptFile::~UnkeptFile() {
  if (!path.empty()) retry([&] { return file_system().unlink(path.c_str()); });
}

bool FileHandle::open(const std::filesystem::path& file, int flags, mode_t mode) {
  close();
  fd_ = retry([&] { return file_system().open(file.c_str(), flags | O_CLOEXEC, mode); });
  return fd_ >= 0;
}

bool FileHandle::sync_folder() const {
  return retry([&] { return file_system().fsync(fd_); }) == 0 || errno == EINVAL;
}

bool FileHandle::close() noexcept {
  // Linux frees the descriptor even when a signal interrupts this.
  return fd_ < 0 || file_system().close(std::exchange(fd_, -1)) == 0 || errno == EINTR;
}

}  // namespace nestbuf::detail
