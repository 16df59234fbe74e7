#pragma once

// A Zstandard frame of Huffman-coded literals, for a plane with few distinct bytes, such as the
// exponents of weights. libzstd counts every byte and codes one at a time. This counts a sample and
// codes two at a time, which is several times faster. Any zstd reads the result.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nestbuf::detail {

/// Not thread-safe.
class LiteralFrameWriter {
 public:
  /// Returns the size of the frame, or nothing if `out` is too short or the plane does not suit.
  [[nodiscard]] std::optional<std::size_t> write(std::span<const std::byte> plane,
                                                 std::span<std::byte> out);

 private:
  std::vector<std::uint32_t> pairs_;
};

}  // namespace nestbuf::detail
