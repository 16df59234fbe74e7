#pragma once

// The 24 bytes that start every message, schema and stream: see docs/message-format.md.

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/bytes.hpp"

namespace nestbuf::detail::wire {

/// The top two bits of a tag.
enum class FrameKind : std::uint8_t {
  lone_message = 1,  ///< The rest of its tag is a part of its schema's digest.
  message = 2,       ///< In a stream. The rest of its tag is the number of its schema.
  schema = 3,        ///< In a stream. The rest of its tag is its own number.
};

/// The whole tag of a frame with no body, whose key counts the messages since the last start.
enum class Mark : std::uint8_t {
  end = 1,      ///< The sender has finished.
  restart = 2,  ///< The sender goes on, and numbers its schemas and messages from 0 again.
};

inline constexpr unsigned kTagNumberBits = 30;
inline constexpr std::uint64_t kFrameAlignment = 8;
/// No sum of a few sizes below this overflows.
inline constexpr std::uint64_t kMaxFrameSize = std::uint64_t{1} << 60;

struct FrameHeader {
  std::uint64_t checksum;
  std::uint64_t size;  // With this header.
  std::uint32_t tag;
  std::uint32_t check;  // Of the size and the tag, so that a damaged size is never believed.

  /// All but the checksum. Only the low bits of `number` count.
  [[nodiscard]] static FrameHeader make(std::uint64_t size, FrameKind kind,
                                        std::uint64_t number) noexcept;
  /// What a stream starts with.
  [[nodiscard]] static FrameHeader start() noexcept;
  /// A whole frame, with its checksum.
  [[nodiscard]] static FrameHeader mark(Mark mark, std::uint64_t messages) noexcept;

  [[nodiscard]] FrameKind kind() const noexcept {
    return static_cast<FrameKind>(tag >> kTagNumberBits);
  }
  [[nodiscard]] std::uint32_t number() const noexcept { return tag % (1U << kTagNumberBits); }
  /// Whether the size and the tag are as a writer made them for a message or a schema.
  [[nodiscard]] bool is_intact() const noexcept;
  /// The same for a mark.
  [[nodiscard]] bool is_mark() const noexcept;
  [[nodiscard]] bool is_end() const noexcept { return is_like(mark(Mark::end, 0)); }
  /// Whether it has the magic of a stream.
  [[nodiscard]] bool is_start() const noexcept { return checksum == start().checksum; }
  /// Whether all but the checksum is the same.
  [[nodiscard]] bool is_like(const FrameHeader& other) const noexcept {
    return size == other.size && tag == other.tag && check == other.check;
  }
};

inline constexpr std::size_t kHeaderSize = sizeof(FrameHeader);
static_assert(kHeaderSize == 24);

[[nodiscard]] constexpr std::uint64_t padded(std::uint64_t size) noexcept {
  return (size + kFrameAlignment - 1) / kFrameAlignment * kFrameAlignment;
}

/// The frame has at least a header.
[[nodiscard]] inline FrameHeader header_of(std::span<const std::byte> frame) noexcept {
  return read_as<FrameHeader>(frame.data());
}

/// The size of the message that `bytes` start with. Throws `CorruptError` if there is none.
[[nodiscard]] std::uint64_t size_in_header(std::span<const std::byte> bytes);

/// XXH3-64 of what follows the header.
[[nodiscard]] std::uint64_t hash_of_body(std::span<const std::byte> frame) noexcept;

/// Writes the header of a frame whose body is complete. `key` is mixed into the checksum.
void seal(std::span<std::byte> frame, FrameHeader header, std::uint64_t key) noexcept;

/// Throws `CorruptError` unless the checksum is right for this key.
void check_body(std::span<const std::byte> frame, std::uint64_t key);

/// Throws `CorruptError` unless the mark was written after this many messages.
void check_mark(const FrameHeader& mark, std::uint64_t messages);

/// Whether `bytes` are what a writer leaves that is stopped within the start of a stream.
[[nodiscard]] inline bool is_part_of_start(std::span<const std::byte> bytes) noexcept {
  return bytes_of(FrameHeader::start()).starts_with(as_text(bytes));
}

/// Throws `CorruptError` unless `bytes` are the start of a stream of this version.
void check_start(std::span<const std::byte> bytes);

}  // namespace nestbuf::detail::wire
