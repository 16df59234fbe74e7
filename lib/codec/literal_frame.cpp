#include "codec/literal_frame.hpp"

#include <algorithm>
#include <cstring>

#include "codec/huffman_code.hpp"
#include "codec/kernel.hpp"

namespace nestbuf::detail {
namespace {

// The sizes and fields are those of RFC 8878, section 3.1.1.
constexpr std::size_t kLargestBlock = 128 << 10;
constexpr std::size_t kFrameHeader = 9;
constexpr std::size_t kBlockAndLiteralsHeaders = 3 + 5;
constexpr std::size_t kJumpTable = 6;

void put_number(std::byte* out, std::uint64_t number, std::size_t size) {
  std::memcpy(out, &number, size);
}

// Without a description, the block has the code of the one before.
std::optional<std::size_t> write_block(std::span<const std::byte> bytes, const PairCodes& codes,
                                       std::span<const std::byte> description, bool is_last,
                                       std::span<std::byte> out) {
  out = out.first(std::min(out.size(), bytes.size()));  // The format lets no block grow.
  const std::size_t jumps = kBlockAndLiteralsHeaders + description.size();
  std::size_t size = jumps + kJumpTable;
  if (size > out.size()) return std::nullopt;
  std::ranges::copy(description, out.begin() + kBlockAndLiteralsHeaders);
  const std::size_t quarter = (bytes.size() + 3) / 4;
  for (std::size_t i = 0; i < 4; ++i) {
    const std::size_t count = std::min(quarter, bytes.size() - (i * quarter));
    const std::size_t stream = best_codec_kernel().write_codes(
        &bytes[i * quarter], count, codes, out.data() + size, out.size() - size);
    if (stream == 0) return std::nullopt;
    if (i < 3) put_number(&out[jumps + (2 * i)], stream, 2);
    size += stream;
  }
  const std::uint64_t coded = size - kBlockAndLiteralsHeaders;
  const std::uint64_t kind = description.empty() ? 0b1111 : 0b1110;  // Four streams, long sizes.
  put_number(&out[3], kind | bytes.size() << 4U | coded << 22U, 5);
  out[size++] = std::byte{0};  // No sequences. A stream leaves room after itself.
  put_number(out.data(), (is_last ? 0b101U : 0b100U) | (size - 3) << 3U, 3);
  return size;
}

}  // namespace

std::optional<std::size_t> LiteralFrameWriter::write(std::span<const std::byte> plane,
                                                     std::span<std::byte> out) {
  constexpr std::size_t kShortestPlane = 16 << 10;  // A shorter one gives too small a sample.
  if (plane.size() < kShortestPlane || out.size() < kFrameHeader) return std::nullopt;
  const std::optional<HuffmanCode> code = huffman_code(plane);
  if (!code) return std::nullopt;
  pairs_.resize(1 << 16);
  PairCodes codes = {pairs_.data(), {}};
  for (const HuffmanCode::Symbol& second : code->symbols) {
    codes.singles[second.byte] = second.bits << 8U | second.length;
    for (const HuffmanCode::Symbol& first : code->symbols) {
      pairs_[first.byte + (256U * second.byte)] =
          (first.bits << second.length | second.bits) << 8U | (first.length + second.length);
    }
  }

  put_number(out.data(), 0xA0'FD2FB528, 5);  // The magic number, and one segment with its size.
  put_number(&out[5], plane.size(), 4);
  std::size_t size = kFrameHeader;
  std::span<const std::byte> description = code->description;
  for (std::size_t left = (plane.size() + kLargestBlock - 1) / kLargestBlock; left > 0; --left) {
    const std::size_t count = plane.size() / left;
    const auto block =
        write_block(plane.first(count), codes, description, left == 1, out.subspan(size));
    if (!block) return std::nullopt;
    size += *block;
    plane = plane.subspan(count);
    description = {};
  }
  return size;
}

}  // namespace nestbuf::detail
