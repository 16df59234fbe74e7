#include "message/frame.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <string>

#include "checkpoint/file_kind.hpp"
#include "hash/kernel.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail::wire {
namespace {

constexpr std::uint64_t kStreamVersion = 1;

std::uint32_t check_of(const FrameHeader& header) noexcept {
  const std::string_view checked = bytes_of(header).substr(offsetof(FrameHeader, size), 12);
  return static_cast<std::uint32_t>(XXH3_64bits(checked.data(), checked.size()));
}

}  // namespace

FrameHeader FrameHeader::make(std::uint64_t size, FrameKind kind, std::uint64_t number) noexcept {
  const auto low = static_cast<std::uint32_t>(number % (1U << kTagNumberBits));
  FrameHeader header = {0, size, static_cast<std::uint32_t>(kind) << kTagNumberBits | low, 0};
  header.check = check_of(header);
  return header;
}

FrameHeader FrameHeader::start() noexcept {
  FrameHeader header = {read_as<std::uint64_t>(kStreamMagic.data()), kStreamVersion, 0, 0};
  header.check = check_of(header);
  return header;
}

FrameHeader FrameHeader::mark(Mark mark, std::uint64_t messages) noexcept {
  FrameHeader header = {0, kHeaderSize, static_cast<std::uint32_t>(mark), 0};
  header.checksum = hash_of_body(as_bytes(bytes_of(header))) ^ messages;
  header.check = check_of(header);
  return header;
}

bool FrameHeader::is_mark() const noexcept {
  return size == kHeaderSize && (is_end() || is_like(mark(Mark::restart, 0)));
}

bool FrameHeader::is_intact() const noexcept {
  return size % kFrameAlignment == 0 && size >= kHeaderSize && size <= kMaxFrameSize &&
         tag >> kTagNumberBits != 0 && check == check_of(*this);
}

std::uint64_t size_in_header(std::span<const std::byte> bytes) {
  if (bytes.size() < kHeaderSize) throw CorruptError("the message is cut off", bytes.size());
  const FrameHeader header = header_of(bytes);
  if (header.is_start()) {
    throw CorruptError(ErrorCode::wrong_format, "this is a stream, which a Receiver reads");
  }
  if (!header.is_intact()) throw CorruptError("this is no message, or its header is damaged", 0);
  return header.size;
}

std::uint64_t hash_of_body(std::span<const std::byte> frame) noexcept {
  // Up to this size XXH3 uses no vector unit, and is best compiled in place.
  constexpr std::size_t kShort = 128;
  const std::span body = frame.subspan(kHeaderSize);
  if (body.size() <= kShort) return XXH3_64bits(body.data(), body.size());
  return best_kernel().hash_64(body.data(), body.size());
}

void seal(std::span<std::byte> frame, FrameHeader header, std::uint64_t key) noexcept {
  header.checksum = hash_of_body(frame) ^ key;
  std::memcpy(frame.data(), &header, sizeof header);
}

void check_body(std::span<const std::byte> frame, std::uint64_t key) {
  if ((hash_of_body(frame) ^ key) == header_of(frame).checksum) return;
  throw CorruptError(header_of(frame).kind() == FrameKind::schema
                         ? "a schema is damaged: its checksum does not match"
                         : "the message is damaged: its checksum does not match");
}

void check_mark(const FrameHeader& mark, std::uint64_t messages) {
  if ((hash_of_body(as_bytes(bytes_of(mark))) ^ messages) == mark.checksum) return;
  throw CorruptError("the sender's count of messages is not " + std::to_string(messages) +
                     ": some are missing, or the count is damaged");
}

void check_start(std::span<const std::byte> bytes) {
  if (bytes.size() < kHeaderSize || !header_of(bytes).is_start()) {
    throw_wrong_kind(*memory_input(bytes), "a stream or log of nestbuf messages");
  }
  const FrameHeader header = header_of(bytes);
  if (header.is_like(FrameHeader::start())) return;
  if (header.check != check_of(header) || header.size <= kStreamVersion) {
    throw CorruptError("the start of the stream is damaged");
  }
  throw CorruptError(ErrorCode::newer_format,
                     "message format version " + std::to_string(header.size) +
                         " needs a newer nestbuf: this one reads version " +
                         std::to_string(kStreamVersion));
}

}  // namespace nestbuf::detail::wire
