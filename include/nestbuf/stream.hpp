#pragma once

// States of any shapes over a pipe or a socket. Each schema is sent once, before its first message.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>

#include "nestbuf/detail/export.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/message.hpp"

namespace nestbuf {

/// The writing end of a stream. Thread-safe. A stream has one sender at a time.
class NESTBUF_API Sender {
 public:
  /// Takes all of the bytes, or throws.
  using Write = std::function<void(std::span<const std::byte> bytes)>;

  /// Borrows a file descriptor that blocks. As with `write`, a peer that is gone raises `SIGPIPE`.
  explicit Sender(int fd);
  explicit Sender(Write write);
  Sender(Sender&&) noexcept;
  Sender& operator=(Sender&&) noexcept;
  /// Writes nothing: without `close`, the receiver learns that the sender did not finish.
  ~Sender();

  /// Writes one message, in one piece and with no buffering. A state that no message can hold
  /// throws `UsageError`, and the stream goes on. After a write has failed, each call throws.
  template <class T>
  void send(const T& state) {
    detail::with_state(state, [&](auto seen) { send_state(seen); });
  }
  /// Writes the stream's end, which tells the receiver that it has every message. The file
  /// descriptor stays open. Then `send` throws `UsageError`, and `close` does nothing. After a
  /// write has failed, it throws and writes nothing.
  void close();

 private:
  struct State;
  void send_state(View<const Value> state);
  void send_state(detail::Object state);

  std::unique_ptr<State> state_;
};

/// The limits say what a peer can make a receiver hold. Passing one throws `LimitError`. A `Sender`
/// keeps its schemas within the defaults, by telling the receiver to forget them.
struct ReceiverOptions {
  std::uint64_t max_message_bytes = std::uint64_t{1} << 30;
  std::size_t max_schemas = 1024;
  std::uint64_t max_schema_bytes = std::uint64_t{16} << 20;  ///< Of all schemas together.
  Limits limits = {};                                        ///< For each schema.
  /// Whether to stop at the end of the first stream, as on a socket that stays open. Otherwise the
  /// receiver reads on until its input stops, and so through streams that are joined.
  bool stop_at_end = false;
};

/// The reading end of a stream. Not thread-safe. It reads nothing past the message that it returns,
/// so `poll` on its file descriptor tells whether more has come.
///
/// Damage throws `CorruptError`, as does each later call. So does a stream that its sender did not
/// close, once all of its whole messages are received. If reading itself throws, as on a timeout,
/// the next call goes on where that one stopped.
class NESTBUF_API Receiver {
 public:
  /// Waits for at least one byte, and returns how many it has put in `out`; 0 at the end.
  using Read = std::function<std::size_t(std::span<std::byte> out)>;

  /// Borrows a file descriptor.
  explicit Receiver(int fd, const ReceiverOptions& options = {});
  explicit Receiver(Read read, const ReceiverOptions& options = {});
  Receiver(Receiver&&) noexcept;
  Receiver& operator=(Receiver&&) noexcept;
  ~Receiver();

  /// Waits for the next state, which owns its memory. None if the stream has ended.
  [[nodiscard]] std::optional<Nest<Value>> receive();
  /// The same, into `out` as `Schema::decode` does. False if the stream has ended. A message that
  /// does not fit throws `StructureError`, and is kept for the next call.
  template <class T>
    requires(!std::is_const_v<T>)
  [[nodiscard]] bool receive(T& out) {
    return receive_into(detail::object_of(out));
  }

 private:
  struct State;
  bool receive_into(detail::Object out);

  std::unique_ptr<State> state_;
};

}  // namespace nestbuf
