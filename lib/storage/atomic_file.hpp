#pragma once

#include <sys/types.h>

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>

#include "storage/file_system.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// Replaces a file all at once. The bytes go to `.nestbuf-*.tmp` beside the target, which `commit`
/// renames and the destructor otherwise removes. A symlink is followed, and a target that exists
/// keeps its mode, and where allowed its owner and group. Unbuffered: write large pieces. Throws
/// `IoError`, which names the target.
class AtomicFile final : public Sink {
 public:
  /// If `durable`, a commit survives a power cut.
  AtomicFile(const std::filesystem::path& file, bool durable);

  void write(std::span<const std::byte> bytes) override;
  void commit();

 private:
  struct Temporary {
    Temporary() = default;
    Temporary(const Temporary&) = delete;
    Temporary& operator=(const Temporary&) = delete;
    ~Temporary();

    std::filesystem::path path;  // Empty while there is nothing to remove.
  };

  /// The file to be replaced, if any.
  [[nodiscard]] std::optional<struct stat> inspect_target() const;
  /// Sets `target_` to the end of its symlinks.
  void follow_links();
  void create_temporary(const std::optional<struct stat>& old);

  std::string name_;
  bool durable_;
  std::filesystem::path target_;
  Temporary temporary_;
  FileHandle file_;
  off_t written_ = 0;
  off_t flushed_ = 0;  // Write-back has been started up to here.
};

}  // namespace nestbuf::detail
