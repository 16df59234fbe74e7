#pragma once

// Where the records of a log lie. It is built from the headers in the file, and is not stored.

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "message/layout.hpp"
#include "message/log_file.hpp"
#include "message/stream_writer.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail::wire {

struct LogSchema {
  std::shared_ptr<const Layout> layout;
  std::uint64_t records = 0;
};

struct RecordPlace {
  Range range;           // With a size of 0 if the record's header is lost.
  const Layout* layout;  // Null if its header or its schema is lost. It lives as the index does.
  std::uint64_t serial;  // How many messages lie between the last start or mark and it.
};

/// Not thread-safe.
class LogIndex {
 public:
  /// Borrows the file, and reads nothing yet.
  LogIndex(const LogFile& file, const Limits& limits) noexcept : file_(&file), limits_(limits) {}

  /// Takes in the whole frames that the file has gained. Throws `CorruptError` only if it is no
  /// log of this version, and `LimitError` for a schema past the limits.
  void refresh();
  /// For the writer, before it appends: throws `LimitError` for a schema that would stop the scan.
  void expect_readable(std::span<const std::byte> frames) const;
  /// For the writer: takes in what it has just appended, and reads back only a new schema.
  void take_appended(std::span<const std::byte> frames);
  /// Throws `CorruptError` if the scan ended at damage that holds an unknown number of records.
  void expect_counted() const;

  /// The records whose numbers are certain.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  /// `record` is below `size()`.
  [[nodiscard]] RecordPlace find(std::uint64_t record) const noexcept;
  /// Where the last whole frame ends.
  [[nodiscard]] std::uint64_t end() const noexcept { return end_; }
  /// The bytes after that, which a writer has not finished.
  [[nodiscard]] std::uint64_t unfinished() const noexcept {
    return damaged_end_ > 0 || file_size_ < end_ ? 0 : file_size_ - end_;
  }
  [[nodiscard]] std::span<const LogSchema> schemas() const noexcept { return schemas_; }
  /// What is wrong with headers, schemas and the end. Checksums of records are not looked at.
  [[nodiscard]] std::vector<CorruptError> damage() const;
  /// A writer that goes on where the file ends.
  [[nodiscard]] StreamWriter writer() const;

 private:
  // Records of one size and schema that lie end to end.
  struct Run {
    std::uint64_t first;
    RecordPlace place;  // Of the first.
  };
  class Window;

  /// Each of these three returns false if the scan ends there.
  bool take_start(Window& window);
  bool take_frame(Window& window);
  bool skip_damage(Window& window);
  [[nodiscard]] bool ends_in_zeros(Window& window) const;
  /// Each of these two steps over the damage at `end_`, or returns false and changes nothing.
  bool take_damaged_frame(std::span<const std::byte> frame);
  bool resume_at(std::uint64_t gap, const FrameHeader& header, std::uint64_t serial);
  [[nodiscard]] CorruptError uncounted() const;
  /// Steps over a start or a mark.
  void start_anew(StreamWriter::Position position = {.is_started = true});
  void take_mark(const FrameHeader& mark);
  void add_schema(const FrameHeader& header, std::span<const std::byte> frame);
  void add_record(const FrameHeader& header);
  void lose(std::uint64_t records, std::uint64_t end);
  [[nodiscard]] LogSchema* schema_of(std::uint32_t number) noexcept;

  const LogFile* file_;
  Limits limits_;
  std::vector<Run> runs_;
  std::vector<LogSchema> schemas_;
  std::map<std::uint32_t, std::size_t> numbered_;  // Into `schemas_`, since the last start or mark.
  StreamWriter::Position position_;
  std::vector<CorruptError> damage_;
  std::uint64_t size_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t stream_end_ = 0;  // After the last end mark, where only a start may follow.
  std::uint64_t file_size_ = 0;
  std::uint64_t damaged_end_ = 0;  // If not 0, all from `end_` to here is damage.
  std::uint64_t zeroed_end_ = 0;   // If not 0, all from `end_` to here is zeroed.
};

}  // namespace nestbuf::detail::wire
