#include "storage/atomic_file.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <climits>
#include <vector>

#include "nestbuf/error.hpp"
#include "storage/leftovers.hpp"

namespace nestbuf::detail {
namespace {

constexpr off_t kCopyStep = off_t{8} << 20;
// A file of this size takes so long to sync that a kill is likely to come meanwhile.
constexpr off_t kSlowToSync = off_t{1} << 20;
constexpr int kMaxSymlinks = 40;  // As in Linux.

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& file, bool durable)
    : name_(file.native()), durable_(durable), target_(absolute_name(file)) {
  inspect_target();
  follow_links();
  clear_leftovers(target_.parent_path());
  // The system itself frees a file without a name if the process dies.
  if (!file_.open(target_.parent_path(), O_RDWR | O_TMPFILE, first_mode())) create_named();
}

// Here the system follows the links, so that it can refuse one planted in a shared folder.
void AtomicFile::inspect_target() {
  struct stat status{};
  if (retry([&] { return file_system().stat(target_.c_str(), &status); }) != 0) {
    if (errno == ENOENT) return;
    throw_errno(name_, "write");
  }
  expect_regular_file(status, name_, "replace");
  expect_writable(target_, name_);
  old_ = Permissions(target_, status, name_);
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

// What replaces a file is private while it is written.
mode_t AtomicFile::first_mode() const noexcept { return old_ ? S_IRUSR | S_IWUSR : DEFFILEMODE; }

void AtomicFile::create_named() {
  std::filesystem::path path = target_.parent_path() / own_temporary_name();
  if (!file_.open(path, O_WRONLY | O_CREAT | O_EXCL, first_mode())) {
    throw_errno(name_, "create a file in its folder");
  }
  temporary_.path = std::move(path);
}

void AtomicFile::name_temporary() {
  if (sink_.size() >= kSlowToSync) sink_.finish();
  std::filesystem::path path = target_.parent_path() / own_temporary_name();
  if (retry([&] { return file_system().link(file_.link().c_str(), path.c_str()); }) == 0) {
    temporary_.path = std::move(path);
    return;
  }
  // Where there is no /proc, or links are forbidden, the bytes have to be copied.
  FileHandle unnamed;
  unnamed.swap(file_);
  create_named();
  const off_t size = std::exchange(sink_, FileSink(file_, name_, durable_)).size();
  std::vector<std::byte> buffer(static_cast<std::size_t>(std::min(size, kCopyStep)));
  while (sink_.size() < size) {
    const ssize_t count = retry([&] {
      return file_system().pread(unnamed.fd(), buffer.data(), buffer.size(), sink_.size());
    });
    if (count == 0) errno = EIO;
    if (count <= 0) throw_errno(name_, "write");
    write(std::span(buffer).first(static_cast<std::size_t>(count)));
  }
}

void AtomicFile::commit() {
  if (temporary_.path.empty()) name_temporary();
  inspect_target();  // Again, since its permissions may have changed during a long save.
  if (old_) old_->apply(file_);
  FileHandle folder;
  if (durable_) {
    sink_.finish();  // Some file systems keep a file only if it had a name when it was synced.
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
