// `Storage` over system calls. It renames no folder and needs no lock, since network file systems
// and mounted buckets may offer neither.

#include <fcntl.h>

#include "nestbuf/error.hpp"
#include "storage/atomic_file.hpp"
#include "storage/file_lock.hpp"
#include "storage/file_sink.hpp"
#include "storage/file_system.hpp"
#include "storage/leftovers.hpp"
#include "storage/storage.hpp"
#include "storage/sync.hpp"

namespace nestbuf::detail {
namespace {

namespace fs = std::filesystem;

bool is_absent(int error) noexcept { return error == ENOENT || error == ENOTDIR; }

// The ways in which file systems say that they lack an operation.
bool is_not_offered(int error) noexcept {
  return error == EINVAL || error == EPERM || is_unsupported(error);
}

void sync_folder(const fs::path& folder, const char* action = "sync") {
  FileHandle handle;
  if (!handle.open(folder, O_RDONLY | O_DIRECTORY) || !handle.sync_folder()) {
    throw_errno(folder.native(), action);
  }
}

// `folder` is absolute.
void make_folders(const fs::path& folder, bool durable) {
  const auto make = [&] {
    return retry([&] { return file_system().mkdir(folder.c_str(), ACCESSPERMS); }) == 0;
  };
  bool is_made = make();
  if (!is_made && errno == ENOENT && folder.has_relative_path()) {
    make_folders(folder.parent_path(), durable);
    is_made = make();
  }
  if (!is_made && errno != EEXIST) throw_errno(folder.native(), "create");
  if (is_made && durable) sync_folder(folder.parent_path());
}

// Writes a new file, which `made` then holds. False if the name is taken. Errors name `shown`.
bool write_new(const fs::path& path, const std::string& shown, const Storage::Fill& fill,
               bool durable, UnkeptFile& made) {
  fs::path name = path;  // Copied first, so that nothing can fail before `made` has it.
  FileHandle file;
  // A rival that tidies up may remove the folder once more while it is still empty.
  for (int tries = 0; !file.open(path, O_WRONLY | O_CREAT | O_EXCL, DEFFILEMODE); ++tries) {
    if (errno == EEXIST) return false;
    if (errno != ENOENT || tries == 2) throw_errno(shown, "create");
    make_folders(path.parent_path(), durable);
  }
  made.path = std::move(name);
  FileSink sink(file, shown, durable);
  fill(sink);
  sink.finish();
  if (!file.close()) throw_errno(shown, "write");
  return true;
}

class LocalStorage final : public Storage {
 public:
  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const override {
    std::vector<std::string> names;
    const char* const path = folder.empty() ? "." : folder.c_str();
    if (retry([&] { return file_system().list(path, names); }) != 0 && !is_absent(errno)) {
      throw_errno(folder, "list");
    }
    return names;
  }

  [[nodiscard]] std::shared_ptr<const Input> open(const std::string& path) const override {
    try {
      return open_input(path);
    } catch (const IoError& error) {
      if (!is_absent(error.cause().value())) throw;
      return nullptr;
    }
  }

  bool write(const std::string& path, const Fill& fill, Put put, bool durable) override {
    if (put == Put::replace) {
      AtomicFile file(path, durable);
      fill(file);
      file.commit();
      return true;
    }
    const fs::path file = absolute_name(path);
    if (!(put == Put::unique ? create(file, fill, durable) : publish(file, fill, durable))) {
      return false;
    }
    const char* const late = "sync (the file is in place, but a power cut may undo that)";
    if (durable) sync_folder(file.parent_path(), put == Put::unique ? "sync" : late);
    return true;
  }

  void remove(const std::string& path) override {
    if (retry([&] { return file_system().unlink(path.c_str()); }) == 0 || is_absent(errno)) return;
    if (errno == EISDIR && (retry([&] { return file_system().rmdir(path.c_str()); }) == 0 ||
                            errno == ENOTEMPTY || errno == EEXIST || errno == ENOENT)) {
      return;
    }
    throw_errno(path, "remove");
  }

  void share(const std::string& from, const std::string& to, bool durable) override {
    const fs::path folder = absolute_name(to).parent_path();
    make_folders(folder, durable);
    if (retry([&] { return file_system().link(from.c_str(), to.c_str()); }) != 0) {
      throw_errno(from, "link");
    }
    if (!durable) return;
    sync_path(to);  // It may have been written without `durable`.
    sync_folder(folder);
  }

  void sync(const std::string& folder) override {
    try {
      sync_folder(folder.empty() ? "." : folder);
    } catch (const IoError& error) {
      if (!is_absent(error.cause().value())) throw;
    }
  }

  [[nodiscard]] std::shared_ptr<void> lock(const std::string& folder, bool durable) override {
    make_folders(absolute_name(folder), durable);
    const auto lock = std::make_shared<FileLock>(folder + "/.lock", O_CREAT | O_NOFOLLOW, folder,
                                                 "another CheckpointManager writes here");
    return lock->is_held() ? lock : nullptr;
  }

  [[nodiscard]] bool is_link(const std::string& path) const override {
    struct stat status{};
    if (retry([&] { return file_system().lstat(path.c_str(), &status); }) == 0) {
      return S_ISLNK(status.st_mode);
    }
    if (!is_absent(errno)) throw_errno(path, "inspect");
    return false;
  }

  [[nodiscard]] bool is_local() const noexcept override { return true; }

 private:
  static bool create(const fs::path& path, const Fill& fill, bool durable) {
    UnkeptFile file;
    const bool is_made = write_new(path, path.native(), fill, durable, file);
    file.path.clear();
    return is_made;
  }

  static bool publish(const fs::path& path, const Fill& fill, bool durable) {
    UnkeptFile draft;
    if (!write_new(path.parent_path() / own_temporary_name(), path.native(), fill, durable,
                   draft)) {
      throw_errno(path.native(), "create");
    }
    const char* const from = draft.path.c_str();
    if (retry([&] { return file_system().rename_new(from, path.c_str()); }) == 0) {
      draft.path.clear();
      return true;
    }
    // NFS and Lustre can only link. A mounted bucket cannot even do that, but its objects appear
    // when they are closed.
    if (is_not_offered(errno) &&
        retry([&] { return file_system().link(from, path.c_str()); }) == 0) {
      return true;
    }
    if (errno == EEXIST) return false;
    if (!is_not_offered(errno)) throw_errno(path.native(), "create");
    return create(path, fill, durable);
  }
};

}  // namespace

std::shared_ptr<Storage> local_storage() { return std::make_shared<LocalStorage>(); }

}  // namespace nestbuf::detail
