#include "nestbuf/stream.hpp"

#include <unistd.h>

#include <mutex>
#include <string>
#include <utility>

#include "message/body.hpp"
#include "message/objects.hpp"
#include "message/scratch.hpp"
#include "message/stream_reader.hpp"
#include "message/stream_writer.hpp"
#include "storage/file_system.hpp"

namespace nestbuf {
namespace {

std::string descriptor_name(int fd) { return "file descriptor " + std::to_string(fd); }

Sender::Write descriptor_writer(int fd) {
  return
      [fd](std::span<const std::byte> bytes) { detail::write_all(fd, bytes, descriptor_name(fd)); };
}

Receiver::Read descriptor_reader(int fd) {
  return [fd](std::span<std::byte> out) {
    const ssize_t count = detail::retry([&] { return ::read(fd, out.data(), out.size()); });
    if (count < 0) detail::throw_errno(descriptor_name(fd), "read");
    return static_cast<std::size_t>(count);
  };
}

}  // namespace

struct Sender::State {
  Write write;
  std::mutex mutex;
  detail::wire::StreamWriter writer{{}, true};
  bool is_broken = false;
  bool is_closed = false;

  void put(std::span<const std::byte> bytes) {
    if (std::exchange(is_broken, true)) {
      throw UsageError(
          "an earlier write failed and may have sent part of a message, so this stream "
          "cannot go on");
    }
    write(bytes);
    is_broken = false;
  }
};

Sender::Sender(int fd) : Sender(descriptor_writer(fd)) {}
Sender::Sender(Write write) : state_(std::make_unique<State>()) {
  state_->write = std::move(write);
}
Sender::Sender(Sender&&) noexcept = default;
Sender& Sender::operator=(Sender&&) noexcept = default;
Sender::~Sender() = default;

void Sender::send_state(View<const Value> state) {
  const std::scoped_lock lock(state_->mutex);
  if (state_->is_closed) throw UsageError("the sender is closed");
  state_->writer.add(state, [&](std::span<const std::byte> bytes) { state_->put(bytes); });
}

void Sender::close() {
  const std::scoped_lock lock(state_->mutex);
  if (state_->is_closed) return;
  state_->writer.end([&](std::span<const std::byte> bytes) { state_->put(bytes); });
  state_->is_closed = true;
}

void Sender::send_state(detail::Object state) {
  const detail::wire::Scratch scratch;
  send_state(detail::wire::view_exactly(state, scratch));
}

struct Receiver::State {
  detail::wire::StreamReader reader;
  std::optional<detail::wire::Received> held = {};  // One that did not fit the caller's object.

  bool advance() {
    if (!held) held = reader.next();
    return held.has_value();
  }
};

Receiver::Receiver(int fd, const ReceiverOptions& options)
    : Receiver(descriptor_reader(fd), options) {}
Receiver::Receiver(Read read, const ReceiverOptions& options)
    : state_(new State{{std::move(read), options}}) {}
Receiver::Receiver(Receiver&&) noexcept = default;
Receiver& Receiver::operator=(Receiver&&) noexcept = default;
Receiver::~Receiver() = default;

std::optional<Nest<Value>> Receiver::receive() {
  if (!state_->advance()) return std::nullopt;
  return std::exchange(state_->held, std::nullopt).value().nest();
}

bool Receiver::receive_into(detail::Object out) {
  if (!state_->advance()) return false;
  detail::wire::read_object(*state_->held->layout, state_->held->frame, out);
  state_->held.reset();
  return true;
}

}  // namespace nestbuf
