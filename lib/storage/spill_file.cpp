#include "storage/spill_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "nestbuf/error.hpp"

namespace nestbuf::detail {

SpillFile::SpillFile(std::uint64_t size) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(error);
  struct statfs disk{};
  if (error || ::statfs(folder.c_str(), &disk) != 0 || disk.f_type == TMPFS_MAGIC) return;
  if (size > disk.f_bavail / 2 * static_cast<std::uint64_t>(disk.f_bsize)) return;
  if (file_.open(folder, O_TMPFILE | O_RDWR | O_EXCL, S_IRUSR | S_IWUSR)) end_ = 0;
}

std::optional<std::uint64_t> SpillFile::append(std::span<const std::byte> bytes) {
  const std::scoped_lock lock(mutex_);
  if (!end_) return std::nullopt;
  try {
    write_all(file_.fd(), bytes, {});
    return std::exchange(end_, *end_ + bytes.size());
  } catch (const IoError&) {
    return end_ = std::nullopt;
  }
}

std::size_t SpillFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  const ssize_t count = retry([&] {
    return file_system().pread(file_.fd(), out.data(), out.size(), static_cast<off_t>(offset));
  });
  return static_cast<std::size_t>(std::max<ssize_t>(count, 0));
}

}  // namespace nestbuf::detail
