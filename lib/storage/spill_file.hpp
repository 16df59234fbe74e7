#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>

#include "storage/file_system.hpp"

namespace nestbuf::detail {

/// A file without a name, in the folder for temporary files, for bytes that can also be had in a
/// slower way. So it reports a failure by its result, and never throws. Thread-safe.
class SpillFile {
 public:
  /// Takes nothing if the folder is in memory, or `size` is more than half of its free space.
  explicit SpillFile(std::uint64_t size);

  [[nodiscard]] bool is_open() const noexcept { return file_.fd() >= 0; }
  /// Returns where the bytes begin.
  [[nodiscard]] std::optional<std::uint64_t> append(std::span<const std::byte> bytes);
  /// Fills the start of `out`, and returns how much of it.
  [[nodiscard]] std::size_t read(std::uint64_t offset, std::span<std::byte> out) const;

 private:
  FileHandle file_;
  std::mutex mutex_;                  // Guards the file's position, and `end_`.
  std::optional<std::uint64_t> end_;  // None once a write has failed.
};

}  // namespace nestbuf::detail
