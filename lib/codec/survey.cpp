#include "codec/survey.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace nestbuf::detail {
namespace {

constexpr std::size_t kPieceWords = 32;
constexpr std::size_t kSampleWords = 64 * kPieceWords;

using Sample = std::array<std::array<std::byte, kSampleWords>, kMaxPlanes>;

// Splits all the words, or pieces from all over them. Returns how many that were.
std::size_t take_sample(Words words, Transform transform, Sample& sample) {
  const bool whole = words.count <= kSampleWords;
  const std::size_t pieces = whole ? 1 : kSampleWords / kPieceWords;
  const std::size_t length = whole ? words.count : kPieceWords;
  const std::size_t stride = words.count / pieces;
  for (std::size_t piece = 0; piece < pieces; ++piece) {
    // An even stride would meet the same columns of a matrix every time.
    const std::size_t shift = piece * 40'503 % (stride - length + 1);
    const std::size_t offset = ((piece * stride) + shift) * words.width;
    std::array<std::byte*, kMaxPlanes> planes{};
    for (std::size_t p = 0; p < words.width; ++p) planes[p] = &sample[p][piece * length];
    const std::byte* base = transform == Transform::difference ? words.base + offset : nullptr;
    best_codec_kernel().split({words.data + offset, base, length, words.width}, transform,
                              planes.data());
  }
  return pieces * length;
}

// The chance that two bytes are equal. With few bytes it leans toward that of noise.
double likeness_of(std::span<const std::byte> plane) {
  std::array<std::uint32_t, 256> counts{};
  std::size_t pairs = 0;
  for (const std::byte byte : plane) pairs += counts[static_cast<std::size_t>(byte)]++;
  const std::size_t all_pairs = plane.size() * (plane.size() - 1) / 2;
  return static_cast<double>(pairs + 1) / static_cast<double>(all_pairs + 256);
}

std::size_t count_zeros(const Sample& sample, std::size_t count, std::size_t width) {
  std::array<std::byte, kSampleWords> any_bits;
  std::fill_n(any_bits.begin(), count, std::byte{0});
  for (std::size_t p = 0; p < width; ++p) {
    for (std::size_t i = 0; i < count; ++i) any_bits[i] |= sample[p][i];
  }
  return static_cast<std::size_t>(
      std::count(any_bits.data(), any_bits.data() + count, std::byte{0}));
}

// Whether a fair part of the plane lies in runs of one byte.
bool has_runs(std::span<const std::byte> plane) {
  constexpr std::size_t kRun = 16;
  std::size_t runs = 0;
  for (std::size_t i = 0; i + kRun <= plane.size(); i += kRun) {
    runs += std::memcmp(&plane[i], &plane[i + 1], kRun - 1) == 0 ? 1U : 0U;
  }
  return runs * kRun * 16 > plane.size();
}

// Whether the bytes at two places both come again soon, as in a tensor whose rows are all the same.
bool has_repeats(Words words) {
  constexpr std::size_t kNeedle = 64;
  constexpr std::size_t kReach = 65 << 10;
  const std::size_t size = words.count * words.width;
  const auto comes_again = [&](std::size_t at) {
    const std::byte* needle = words.data + at;
    const std::size_t reach = std::min(size - at - kNeedle, kReach);
    return ::memmem(needle + kNeedle, reach, needle, kNeedle) != nullptr;
  };
  return size >= 4 * kNeedle && comes_again(size / 7) && comes_again(size / 3);
}

}  // namespace

Survey survey(Words words, Transform transform, bool expect_patterns) {
  // Noise has 1 / 256. Just above that, Huffman codes save about a hundredth.
  constexpr double kNoiseLikeness = 1.15 / 256;

  Sample sample;
  const std::size_t count = take_sample(words, transform, sample);
  Survey result;
  for (std::size_t p = 0; p < words.width; ++p) {
    const auto plane = std::span(sample[p]).first(count);
    const double likeness = likeness_of(plane);
    result.likeness *= likeness;
    if (likeness > kNoiseLikeness) result.planes[p] = Packing::literals;
    if (has_runs(plane)) result.planes[p] = Packing::matches;
  }
  if (transform == Transform::difference) {
    result.mostly_zero = count_zeros(sample, count, words.width) * 2 > count;
  } else if ((expect_patterns && !result.is_noise()) || has_repeats(words)) {
    std::fill_n(result.planes.begin(), words.width, Packing::matches);
  }
  return result;
}

}  // namespace nestbuf::detail
