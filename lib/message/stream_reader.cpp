#include "message/stream_reader.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "core/buffer.hpp"
#include "core/text.hpp"
#include "message/body.hpp"
#include "message/scratch.hpp"

namespace nestbuf::detail::wire {

Nest<Value> Received::nest() const {
  const Scratch scratch;
  return Body(*layout, frame, *scratch).nest(owner);
}

bool StreamReader::fill(std::uint64_t size) {
  // Memory grows with the bytes that have come, not with the size that a peer has announced.
  constexpr std::uint64_t kFirstStep = std::uint64_t{4} << 20;
  constexpr std::uint64_t kGrowth = 8;
  constexpr std::uint64_t kLeast = 256;
  while (filled_ < size) {
    if (filled_ == capacity_) {
      const std::uint64_t capacity =
          std::max(kLeast, std::min(size, std::max(kFirstStep, kGrowth * capacity_)));
      std::shared_ptr<std::byte> larger = allocate_buffer(capacity);
      std::ranges::copy(frame(), larger.get());
      buffer_ = std::move(larger);
      capacity_ = capacity;
    }
    const std::size_t wanted = std::min<std::uint64_t>(size, capacity_) - filled_;
    const std::size_t count = read_({buffer_.get() + filled_, wanted});
    if (count > wanted) throw UsageError("a read returned more bytes than were asked for");
    if (count == 0) return false;
    filled_ += count;
  }
  return true;
}

void StreamReader::check_limits(const FrameHeader& header) const {
  const auto check = [](std::uint64_t found, std::uint64_t limit, const char* what,
                        const char* option) {
    if (found <= limit) return;
    throw LimitError("the peer sends " + std::to_string(found) + ' ' + what + ": the receiver's " +
                     option + " is " + std::to_string(limit));
  };
  if (header.kind() == FrameKind::message) {
    check(header.size, options_.max_message_bytes, "bytes in one message", "max_message_bytes");
    return;
  }
  check(schemas_.size() + 1, options_.max_schemas, "schemas", "max_schemas");
  check(position_.schema_bytes + header.size, options_.max_schema_bytes, "bytes of schemas",
        "max_schema_bytes");
}

CorruptError StreamReader::unfinished(const std::string& event) const {
  return CorruptError("the sender did not finish: after " +
                      count_of(received_, "message", "messages") + ", " + event);
}

std::optional<Received> StreamReader::take_frame() {
  const FrameHeader header = header_of(frame());
  if (header.is_intact() && header.kind() == FrameKind::lone_message) {
    throw CorruptError(ErrorCode::wrong_format,
                       "this message is of no stream: only its Schema decodes it");
  }
  if (!position_.is_started) {
    if (offset_ > 0 && !header.is_start()) {
      throw CorruptError("what follows the end of the stream is not the start of another");
    }
    check_start(frame());
    position_.is_started = true;
    return std::nullopt;
  }
  if (header.is_start()) throw unfinished("another stream starts");
  if (header.is_mark()) {
    check_mark(header, position_.count());
    schemas_.clear();
    position_ = header.is_end() ? StreamWriter::Position() : position_.restarted();
    return std::nullopt;
  }
  if (!header.is_intact()) throw CorruptError("the header of a message is damaged");
  const bool is_schema = header.kind() == FrameKind::schema;
  if (is_schema ? header.number() != schemas_.size() : header.number() >= schemas_.size()) {
    throw CorruptError("a schema is missing or repeated; do two senders share the stream?");
  }
  check_limits(header);
  if (!fill(header.size)) throw unfinished("the stream stops within a message");
  if (is_schema) {
    check_body(frame(), position_.messages);
    schemas_.push_back(read_schema(frame(), options_.limits));
    position_.schema_bytes += header.size;
    return std::nullopt;
  }
  const std::shared_ptr<const Layout>& layout = schemas_[header.number()];
  check_body(frame(), layout->digest.high ^ position_.messages);
  ++position_.messages;
  ++received_;
  return Received{layout, frame(), buffer_};
}

// A frame that is refused stays in the buffer, so each later call refuses it again.
std::optional<Received> StreamReader::next() {
  const auto has_ended = [&] { return offset_ > 0 && !position_.is_started; };
  try {
    while (!(options_.stop_at_end && has_ended()) && fill(kHeaderSize)) {
      std::optional<Received> message = take_frame();
      offset_ += std::exchange(filled_, 0);
      buffer_.reset();
      capacity_ = 0;
      if (message) return message;
    }
    if (filled_ == 0 && has_ended()) return std::nullopt;
    if (offset_ == 0 && !is_part_of_start(frame())) check_start(frame());
    throw unfinished(filled_ > 0 ? "the stream stops within a header"
                                 : "the stream stops without the end that closing a Sender writes");
  } catch (CorruptError& error) {
    error.set_offset(offset_);
    throw;
  }
}

}  // namespace nestbuf::detail::wire
