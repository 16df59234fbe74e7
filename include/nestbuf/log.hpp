#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <type_traits>

#include "nestbuf/detail/export.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/message.hpp"

namespace nestbuf {
namespace detail::wire {
class OpenLog;
}

enum class LogMode : std::uint8_t {
  read,
  append,  ///< Reads too. Creates the file if there is none, and locks it against other writers.
};

/// A file of numbered records, which are states of any shapes. One writer appends, and any number
/// of readers see each record once it is whole. Thread-safe. Copies share the open file, and the
/// last one closes it. A forked child may read through its copy.
///
/// Reading a damaged record throws `CorruptError`, and leaves the others readable. A number past
/// the end throws `StructureError`.
class NESTBUF_API Log {
 public:
  /// Reads the header of each record. Throws `IoError`, also if another writer has the log, or
  /// `CorruptError` for another kind of file, which is left as it is.
  explicit Log(const std::filesystem::path& file, LogMode mode = LogMode::read,
               const Limits& limits = {});
  Log(const Log&) = default;
  Log& operator=(const Log&) = default;
  ~Log() = default;

  /// Returns the record's number. Once it has, the record survives a kill of this process. If it
  /// throws, appending may go on.
  template <class T>
  std::uint64_t append(const T& state) {
    return detail::with_state(state, [&](auto seen) { return append_state(seen); });
  }
  /// Makes the records so far survive a power cut too.
  void sync();

  /// The number of records at this moment.
  [[nodiscard]] std::uint64_t size() const;
  /// A record, which owns its memory.
  [[nodiscard]] Nest<Value> operator[](std::uint64_t record) const;
  /// The same, into `out` as `Schema::decode` does.
  template <class T>
    requires(!std::is_const_v<T>)
  void read(std::uint64_t record, T& out) const {
    read_into(record, detail::object_of(out));
  }
  /// These records, stacked as by `Schema::decode_batch`. Each must fit the schema of the first.
  [[nodiscard]] Nest<Value> batch(std::span<const std::uint64_t> records) const;
  void batch(std::span<const std::uint64_t> records, const Nest<Value>& out) const;

  /// Reads the whole file, and throws `CorruptError` for its first damage or a cut-off record.
  void verify() const;

 private:
  std::uint64_t append_state(View<const Value> state);
  std::uint64_t append_state(detail::Object state);
  void read_into(std::uint64_t record, detail::Object out) const;

  std::shared_ptr<detail::wire::OpenLog> log_;
};

}  // namespace nestbuf
