#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "storage/file_sink.hpp"
#include "storage/file_system.hpp"
#include "storage/permissions.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// Replaces a file all at once. The bytes go to a temporary file in the target's folder, which has
/// no name before `commit` if the file system allows that. Without a commit it is removed, by the
/// destructor or else by a later save (leftovers.hpp). A symlink is followed. A target that exists
/// must be writable, and hands on its `Permissions`. Unbuffered: write large pieces. Throws
/// `IoError`, which names the target.
class AtomicFile final : public Sink {
 public:
  /// If `durable`, a commit survives a power cut.
  AtomicFile(const std::filesystem::path& file, bool durable);

  void write(std::span<const std::byte> bytes) override { sink_.write(bytes); }
  void commit();

 private:
  /// Checks the file to be replaced, if there is one, and notes its permissions.
  void inspect_target();
  /// Sets `target_` to the end of its symlinks.
  void follow_links();
  void create_named();
  void name_temporary();
  [[nodiscard]] mode_t first_mode() const noexcept;

  std::string name_;
  bool durable_;
  std::filesystem::path target_;
  std::optional<Permissions> old_;
  UnkeptFile temporary_;
  FileHandle file_;
  FileSink sink_{file_, name_, durable_};
};

}  // namespace nestbuf::detail
