#pragma once

// The path of a struct that has only numbers and arrays: a list of copies, and a checksum.

#include <cstddef>

#include "message/frame.hpp"
#include "restore/copies.hpp"

namespace nestbuf::detail::wire {

struct FlatCodec {
  /// Picks the functions, which for a small message are compiled for just its size.
  FlatCodec(const FrameHeader& its_header, std::uint64_t its_key, CopyList its_copies) noexcept;

  FrameHeader header;  // Less its checksum.
  std::uint64_t key;
  CopyList copies;
  /// `message` has room for one, and lies apart from the object. Returns its size.
  std::size_t (*encode)(const FlatCodec& self, const std::byte* object, std::byte* message);
  /// Copies and then checks a message of the right size. False, with nothing changed, if it fails.
  bool (*decode)(const FlatCodec& self, const std::byte* message, std::byte* object);
};

}  // namespace nestbuf::detail::wire
