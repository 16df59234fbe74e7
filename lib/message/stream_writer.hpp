#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>

#include "message/layout.hpp"

namespace nestbuf::detail::wire {

/// Turns states into the frames of a stream, and remembers which schemas it has written.
/// Not thread-safe.
class StreamWriter {
 public:
  using Write = std::function<void(std::span<const std::byte>)>;

  /// How far a stream has come since its last start or restart.
  struct Position {
    bool is_started = false;
    std::uint64_t messages = 0;
    std::uint64_t schemas = 0;
    std::uint64_t schema_bytes = 0;
    std::uint64_t earlier_messages = 0;  // Between the start and the last restart.

    /// What a mark holds.
    [[nodiscard]] std::uint64_t count() const noexcept { return earlier_messages + messages; }
    [[nodiscard]] Position restarted() const noexcept {
      return {.is_started = true, .earlier_messages = count()};
    }
  };

  /// If `is_bounded`, the stream restarts before its schemas pass a receiver's default limits.
  StreamWriter(Position position, bool is_bounded) noexcept
      : position_(position), is_bounded_(is_bounded) {}

  /// Takes note of a schema that is in the stream already.
  void adopt(std::shared_ptr<const Layout> layout, std::uint32_t number);

  /// Calls `write` once, with the message and whatever must come before it. If anything throws, the
  /// writer is as it was.
  void add(View<const Value> state, const Write& write);
  /// Calls `write` once, with the stream's end. Nothing may be added afterwards.
  void end(const Write& write) const;

 private:
  struct Known {
    std::shared_ptr<const Layout> layout;
    std::uint32_t number = 0;
  };

  // By `form_of`. Each is the latest schema of its form, and so the widest.
  std::unordered_map<Digest, Known> known_;
  Position position_;
  bool is_bounded_;
};

/// The schema in a frame whose checksum is right. Throws `CorruptError` or `LimitError`.
[[nodiscard]] std::shared_ptr<const Layout> read_schema(std::span<const std::byte> frame,
                                                        const Limits& limits);

}  // namespace nestbuf::detail::wire
