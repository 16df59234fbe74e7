#include "message/flat_codec.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <array>
#include <utility>

#include "core/buffer.hpp"
#include "message/scratch.hpp"

namespace nestbuf::detail::wire {
namespace {

constexpr std::size_t kMaxSmallWords = 16;

template <std::size_t kWords>
[[gnu::flatten]] std::size_t encode_small(const FlatCodec& self, const std::byte* object,
                                          std::byte* message) {
  constexpr std::size_t kSize = kWords * kFrameAlignment;
  std::byte* const body = message + kHeaderSize;
  std::memset(body + kSize - kFrameAlignment, 0, kFrameAlignment);  // For any padding.
  self.copies.gather(object, message);
  std::memcpy(message, &self.header, kHeaderSize);
  const std::uint64_t checksum = XXH3_64bits(body, kSize) ^ self.key;
  std::memcpy(message, &checksum, sizeof checksum);
  return kHeaderSize + kSize;
}

template <std::size_t kWords>
[[gnu::flatten]] bool decode_small(const FlatCodec& self, const std::byte* message,
                                   std::byte* object) {
  constexpr std::size_t kHeaderWords = kHeaderSize / kFrameAlignment;
  std::array<std::uint64_t, kHeaderWords + kWords> copy;  // NOLINT(*-member-init): set next.
#pragma GCC unroll 32
  for (std::size_t i = 0; i < copy.size(); ++i) {
    auto word = read_as<std::uint64_t>(message + (i * kFrameAlignment));
    // The compiler must not read a word of the message a second time, as another process may change
    // it. Nor may it use wider loads, which would wait for a writer's narrow stores to retire.
    asm("" : "+r"(word));
    copy[i] = word;
  }
  const std::span frame = std::as_bytes(std::span(copy));
  const std::uint64_t hash = XXH3_64bits(&copy[kHeaderWords], kWords * kFrameAlignment);
  if (!header_of(frame).is_like(self.header) || copy[0] != (hash ^ self.key)) return false;
  self.copies.scatter(frame.data(), object);
  return true;
}

std::size_t encode_large(const FlatCodec& self, const std::byte* object, std::byte* message) {
  std::memset(message + self.header.size - kFrameAlignment, 0, kFrameAlignment);
  self.copies.gather(object, message);
  seal({message, self.header.size}, self.header, self.key);
  return self.header.size;
}

bool decode_large(const FlatCodec& self, const std::byte* message, std::byte* object) {
  // The body starts at a cache line, where it is hashed fastest.
  const Scratch scratch;
  const std::size_t size = self.header.size;
  const std::span copy = reserve_bytes(*scratch, kAlignment - kHeaderSize + size).last(size);
  copy_in_pieces(copy.data(), message, size);
  const FrameHeader header = header_of(copy);
  if (!header.is_like(self.header) || header.checksum != (hash_of_body(copy) ^ self.key)) {
    return false;
  }
  self.copies.scatter(copy.data(), object);
  return true;
}

template <std::size_t... kLess>
void pick_small(FlatCodec& codec, std::size_t words, std::index_sequence<kLess...> /*sizes*/) {
  constexpr std::array kEncoders = {encode_small<kLess + 1>...};
  constexpr std::array kDecoders = {decode_small<kLess + 1>...};
  codec.encode = kEncoders[words - 1];
  codec.decode = kDecoders[words - 1];
}

}  // namespace

FlatCodec::FlatCodec(const FrameHeader& its_header, std::uint64_t its_key,
                     CopyList its_copies) noexcept
    : header(its_header),
      key(its_key),
      copies(std::move(its_copies)),
      encode(encode_large),
      decode(decode_large) {
  const std::size_t words = (header.size - kHeaderSize) / kFrameAlignment;
  if (words > 0 && words <= kMaxSmallWords) {
    pick_small(*this, words, std::make_index_sequence<kMaxSmallWords>());
  }
}

}  // namespace nestbuf::detail::wire
