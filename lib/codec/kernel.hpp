#pragma once

// The loops over a chunk's elements, compiled once for each vector unit. All give the same bytes.

#include <cstddef>
#include <cstdint>

namespace nestbuf::detail {

inline constexpr std::size_t kMaxPlanes = 8;
/// In a list of gaps: this many elements are unchanged, and no change follows them yet.
inline constexpr std::size_t kLongGap = 255;

/// What becomes of an element before its bytes are split into planes.
enum class Transform : std::uint8_t {
  none,
  rotate,      ///< Left by one bit, which gives a float's exponent the top byte.
  difference,  ///< Less the base's element, and folded so that small differences are small numbers.
};

/// `count` unsigned integers of `width` bytes: 1, 2, 4 or 8.
struct Words {
  const std::byte* data;
  const std::byte* base;  ///< For differences.
  std::size_t count;
  std::size_t width;
};

struct ChangeCounts {
  std::size_t gaps;
  std::size_t values;
};

/// Huffman codes, each shifted left by 8 bits and with its length below.
struct PairCodes {
  const std::uint32_t* pairs;  ///< For two bytes, read as one little-endian number.
  // NOLINTNEXTLINE(*-c-arrays): a kernel must not instantiate shared templates.
  std::uint32_t singles[256];
};

struct CodecKernel {
  /// Writes byte `p` of each transformed word to `planes[p]`.
  void (*split)(Words words, Transform transform, std::byte* const* planes);
  /// The reverse. For differences, `words` holds the base at first.
  void (*merge)(const std::byte* const* planes, Transform transform, std::byte* words,
                std::size_t count, std::size_t width);
  /// Lists the words that differ from the base. `gaps` and `values` have room for `count` each.
  ChangeCounts (*find_changes)(Words words, std::byte* gaps, std::byte* values);
  /// The reverse. The caller has checked that the gaps fit both `values` and `words`.
  void (*apply_changes)(const std::byte* gaps, std::size_t gap_count, const std::byte* values,
                        std::byte* words, std::size_t width);
  /// Raises to 1 the count of each byte that occurs. Those from `low` to `high` have counts
  /// already.
  void (*count_missed)(const std::byte* bytes, std::size_t size, std::uint8_t low,
                       std::uint8_t high, std::uint32_t* counts);
  /// Writes one Huffman stream of Zstandard. Returns its size, which is less than `room`, or 0.
  std::size_t (*write_codes)(const std::byte* bytes, std::size_t size, const PairCodes& codes,
                             std::byte* out, std::size_t room);
};

extern const CodecKernel kBaselineCodecKernel;
#ifdef __x86_64__
extern const CodecKernel kAvx2CodecKernel;
#endif

/// The widest that this processor runs.
[[nodiscard]] const CodecKernel& best_codec_kernel() noexcept;

}  // namespace nestbuf::detail
