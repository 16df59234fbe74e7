#include "storage/atomic_file.hpp"

#include <fcntl.h>

#include <array>
#include <climits>

#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// The disk works while later bytes are still being copied, so the final sync has little to do.
constexpr off_t kWritebackStep = off_t{8} << 20;
constexpr int kMaxSymlinks = 40;  // As in Linux.

}  // namespace

AtomicFile::Temporary::~Temporary() {
  if (!path.empty()) retry([&] { return file_system().unlink(path.c_str()); });
}

AtomicFile::AtomicFile(const std::filesystem::path& file, bool durable)
    : name_(file.native()), durable_(durable), target_(absolute_name(file)) {
  const std::optional<struct stat> old = inspect_target();
  follow_links();
  create_temporary(old);
}

// Here the system follows the links, so that it can refuse one planted in a shared folder.
std::optional<struct stat> AtomicFile::inspect_target() const {
  struct stat status{};
  if (retry([&] { return file_system().stat(target_.c_str(), &status); }) != 0) {
    if (errno == ENOENT) return std::nullopt;
    throw_errno(name_, "write");
  }
  expect_regular_file(status, name_, "replace");
  return status;
}

void AtomicFile::follow_links() {
  for (int links = 0; links <= kMaxSymlinks; ++links) {
    std::array<char, PATH_MAX> link{};
    const ssize_t size =
        retry([&] { return file_system().readlink(target_.c_str(), link.data(), link.size()); });
    if (size < 0 && (errno == EINVAL || errno == ENOENT)) return;  // No link is there.
    if (size < 0) throw_errno(name_, "write");
    if (target_.native().starts_with("/proc/") || target_.native().starts_with("/dev/fd/")) {
      throw IoError(name_, "replace the file behind a file descriptor, such as standard output",
                    std::make_error_code(std::errc::operation_not_supported));
    }
    target_ = target_.parent_path() / std::string_view(link.data(), static_cast<std::size_t>(size));
  }
  throw IoError(name_, "write", std::make_error_code(std::errc::too_many_symbolic_link_levels));
}

void AtomicFile::create_temporary(const std::optional<struct stat>& old) {
  std::filesystem::path path = target_.parent_path() / temporary_name(".nestbuf");
  if (!file_.open(path, O_WRONLY | O_CREAT | O_EXCL, old ? old->st_mode & S_IRWXU : DEFFILEMODE)) {
    throw_errno(name_, "create a file in its folder");
  }
  temporary_.path = std::move(path);
  if (!old) return;
  // Only root may give a file away, and only a member may choose its group.
  for (const uid_t owner : {old->st_uid, static_cast<uid_t>(-1)}) {
    if (retry([&] { return file_system().fchown(file_.fd(), owner, old->st_gid); }) == 0) break;
  }
  // File systems that have no modes refuse this.
  if (retry([&] { return file_system().fchmod(file_.fd(), old->st_mode & ACCESSPERMS); }) != 0 &&
      errno != EPERM && errno != ENOTSUP && errno != ENOSYS) {
    throw_errno(name_, "keep its mode");
  }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        retry([&] { return file_system().write(file_.fd(), bytes.data(), bytes.size()); });
    if (count == 0) errno = EIO;
    if (count <= 0) throw_errno(name_, "write");
    bytes = bytes.subspan(static_cast<std::size_t>(count));
    written_ += count;
  }
  if (durable_ && written_ - flushed_ >= kWritebackStep) {
    // Only a hint: the sync reports whatever goes wrong.
    const off_t end = written_ / kWritebackStep * kWritebackStep;
    file_system().start_writeback(file_.fd(), flushed_, end - flushed_);
    flushed_ = end;
  }
}

void AtomicFile::commit() {
  FileHandle folder;
  if (durable_) {
    if (retry([&] { return file_system().fsync(file_.fd()); }) != 0) throw_errno(name_, "sync");
    if (!folder.open(target_.parent_path(), O_RDONLY | O_DIRECTORY)) {
      throw_errno(name_, "open its folder to sync it");
    }
  }
  if (!file_.close()) throw_errno(name_, "write");
  if (retry([&] { return file_system().rename(temporary_.path.c_str(), target_.c_str()); }) != 0) {
    throw_errno(name_, "replace");
  }
  temporary_.path.clear();
  if (durable_ && !folder.sync_folder()) {
    throw_errno(name_, "sync its folder (the new file is in place, but a power cut may undo that)");
  }
}

}  // namespace nestbuf::detail
