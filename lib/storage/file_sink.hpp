#pragma once

#include <sys/types.h>

#include <string>
#include <utility>

#include "storage/file_system.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// Writes to a file that was just created, which it borrows. Unbuffered: write large pieces.
/// Throws `IoError`, which names `name`.
class FileSink final : public Sink {
 public:
  FileSink(const FileHandle& file, std::string name, bool durable)
      : file_(&file), name_(std::move(name)), durable_(durable) {}

  void write(std::span<const std::byte> bytes) override;
  [[nodiscard]] off_t size() const noexcept { return written_; }
  /// If `durable`, waits until the bytes are on the disk.
  void finish();

 private:
  const FileHandle* file_;
  std::string name_;
  bool durable_;
  off_t written_ = 0;
  off_t flushed_ = 0;  // Write-back has been started up to here.
};

}  // namespace nestbuf::detail
