#pragma once

#include <sys/types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "storage/file_system.hpp"

namespace nestbuf::detail::wire {

struct Range {
  std::uint64_t offset;
  std::uint64_t size;
};

/// A file that grows at its end, perhaps by another process. Throws `IoError`.
/// Const calls are thread-safe.
class LogFile {
 public:
  /// If `for_appending`, it creates the file where there is none.
  LogFile(const std::filesystem::path& file, bool for_appending);
  LogFile(const LogFile&) = delete;
  LogFile& operator=(const LogFile&) = delete;
  ~LogFile();

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// At this moment.
  [[nodiscard]] std::uint64_t size() const;
  /// Whether some `Log` holds the writer's lock at this moment.
  [[nodiscard]] bool is_locked() const noexcept;
  /// Returns how many bytes, which is fewer than asked for only at the end.
  [[nodiscard]] std::size_t read(std::uint64_t offset, std::span<std::byte> out) const;
  /// Copies small ranges end to end, several times faster than `read` would. Returns how many of
  /// them, from the first, it has done: the rest are left to `read`.
  [[nodiscard]] std::size_t gather(std::span<const Range> ranges, std::byte* out);

  void append(std::span<const std::byte> bytes) const { write_all(file_.fd(), bytes, name_); }
  void resize(std::uint64_t size) const;
  /// Waits until the file and its name are on the disk.
  void sync() const;

 private:
  bool prepare_gather(std::uint64_t end);
  void close_pipe() noexcept;

  std::string name_;
  std::filesystem::path folder_;
  FileHandle file_;
  std::span<std::byte> mapping_;  // Only the kernel reads it.
  std::array<int, 2> pipe_ = {-1, -1};
  pid_t pipe_owner_ = 0;  // A forked child needs a pipe of its own.
};

}  // namespace nestbuf::detail::wire
