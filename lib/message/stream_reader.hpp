#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "message/layout.hpp"
#include "message/stream_writer.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/stream.hpp"

namespace nestbuf::detail::wire {

/// A message whose checksum is right, in memory that `owner` keeps and nobody else writes to.
struct Received {
  std::shared_ptr<const Layout> layout;
  std::span<std::byte> frame;
  std::shared_ptr<const void> owner;

  /// Its tensors share the memory. Throws `CorruptError` if the message is malformed.
  [[nodiscard]] Nest<Value> nest() const;
};

/// The work of a `Receiver`. It never asks for a byte past the message that it is reading.
class StreamReader {
 public:
  StreamReader(Receiver::Read read, const ReceiverOptions& options)
      : read_(std::move(read)), options_(options) {}

  /// None at the end of the stream. If `read` throws, the next call goes on from there.
  [[nodiscard]] std::optional<Received> next();

 private:
  /// Reads until `size` bytes of the frame are there. False if the stream ends first.
  bool fill(std::uint64_t size);
  /// Reads the rest of a frame whose header is there. Returns it if it is a message.
  std::optional<Received> take_frame();
  /// `event` says what came in place of the stream's end.
  [[nodiscard]] CorruptError unfinished(const std::string& event) const;
  void check_limits(const FrameHeader& header) const;
  [[nodiscard]] std::span<std::byte> frame() const noexcept { return {buffer_.get(), filled_}; }

  Receiver::Read read_;
  ReceiverOptions options_;
  std::vector<std::shared_ptr<const Layout>> schemas_;
  StreamWriter::Position position_;  // Not started before the first start, or after an end.
  std::uint64_t received_ = 0;       // In all streams.
  std::uint64_t offset_ = 0;         // Of the frame that is being read.
  std::shared_ptr<std::byte> buffer_;
  std::size_t capacity_ = 0;
  std::size_t filled_ = 0;
};

}  // namespace nestbuf::detail::wire
