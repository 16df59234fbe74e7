#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "message/batch.hpp"
#include "message/fork_safe_mutex.hpp"
#include "message/log_index.hpp"
#include "message/stream_reader.hpp"
#include "nestbuf/checkpoint.hpp"
#include "nestbuf/log.hpp"
#include "storage/file_lock.hpp"

namespace nestbuf::detail::wire {

/// The work of a `Log`, which Python and the command use too. Thread-safe. Errors name the file.
class OpenLog {
 public:
  struct Summary {
    std::uint64_t records;
    std::uint64_t bytes;
    std::uint64_t unfinished_bytes;
    std::vector<LogSchema> schemas;
    std::vector<CorruptError> damage;  // Of headers and schemas.
  };

  OpenLog(const std::filesystem::path& file, LogMode mode, const Limits& limits);

  [[nodiscard]] const std::string& name() const noexcept { return file_.name(); }
  [[nodiscard]] std::uint64_t size();
  [[nodiscard]] Summary summary();

  std::uint64_t append(View<const Value> state);
  /// Lets another writer in, even while other threads still read.
  void stop_appending();
  void sync() const { file_.sync(); }

  [[nodiscard]] Received read(std::uint64_t record);
  /// The result borrows from this log and from `scratch`.
  [[nodiscard]] Batch read_batch(std::span<const std::uint64_t> records, Arena& scratch);
  /// Reads every record, and returns the first faults of the whole file, by offset. `progress` may
  /// be empty.
  [[nodiscard]] std::vector<CorruptError> find_damage(const Progress& progress);

 private:
  /// Whether another `Log` may be appending, or has since the file had this size.
  [[nodiscard]] bool is_growing(std::uint64_t size);
  /// With the mutex held.
  [[nodiscard]] RecordPlace place_of(std::uint64_t record);
  void read_frame(const RecordPlace& place, std::span<std::byte> out) const;
  /// Checks a frame that was read.
  [[nodiscard]] Body body_of(std::uint64_t record, const RecordPlace& place,
                             std::span<const std::byte> frame, Arena& scratch) const;

  LogFile file_;
  pid_t writing_process_ = 0;
  ForkSafeMutex mutex_;  // Guards the rest, and the calls on `file_` that are not const.
  std::unique_ptr<FileLock> lock_;
  LogIndex index_;
  std::optional<StreamWriter> writer_;  // None until the end of the file is fit to append to.
};

}  // namespace nestbuf::detail::wire
