#include "storage/sync.hpp"

#include <fcntl.h>

#include "storage/file_system.hpp"

namespace nestbuf::detail {

void sync_path(const std::filesystem::path& path) {
  FileHandle file;
  struct stat status{};
  const bool is_synced =
      file.open(path, O_RDONLY) &&
      retry([&] { return file_system().fstat(file.fd(), &status); }) == 0 &&
      (S_ISDIR(status.st_mode) ? file.sync_folder()
                               : retry([&] { return file_system().fsync(file.fd()); }) == 0);
  if (!is_synced) throw_errno(path.native(), "sync");
}

}  // namespace nestbuf::detail
