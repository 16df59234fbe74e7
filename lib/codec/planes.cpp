#include "codec/planes.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>

#include "core/buffer.hpp"

namespace nestbuf::detail {
namespace {

// The width, and a bit for each plane that is a frame.
constexpr std::size_t kBlockHeader = 2;

}  // namespace

const CodecKernel& best_codec_kernel() noexcept {
#ifdef __x86_64__
  static const CodecKernel* const kBest = [] {
    __builtin_cpu_init();  // Needed if this runs before `main`.
    const bool is_wide = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
    return is_wide ? &kAvx2CodecKernel : &kBaselineCodecKernel;
  }();
  return *kBest;
#else
  return kBaselineCodecKernel;
#endif
}

std::span<std::byte> Workspace::take(std::size_t size) {
  if (size > size_) {
    memory_ = allocate_buffer(size);
    size_ = size;
  }
  return {memory_.get(), size};
}

std::optional<std::size_t> PlaneCoder::write(Words words, Transform transform, const Survey& plan,
                                             std::span<std::byte> out) {
  std::bitset<kMaxPlanes> framed;
  for (std::size_t p = 0; p < words.width; ++p) framed[p] = plan.planes[p] != Packing::raw;
  std::size_t size = kBlockHeader + ((words.width - framed.count()) * words.count);
  if (size > out.size()) return std::nullopt;
  out[0] = static_cast<std::byte>(words.width);
  out[1] = static_cast<std::byte>(framed.to_ulong());

  // Raw planes come first, so that they can be split straight into their places.
  std::byte* next_raw = out.data() + kBlockHeader;
  std::byte* next_framed = planes_.take(framed.count() * words.count).data();
  std::array<std::byte*, kMaxPlanes> planes{};
  for (std::size_t p = 0; p < words.width; ++p) {
    std::byte*& next = framed[p] ? next_framed : next_raw;
    planes[p] = next;
    next += words.count;
  }
  best_codec_kernel().split(words, transform, planes.data());

  for (std::size_t p = 0; p < words.width; ++p) {
    if (!framed[p]) continue;
    const auto frame = write_plane({planes[p], words.count}, plan.planes[p], out.subspan(size));
    if (!frame) return std::nullopt;
    size += *frame;
  }
  return size;
}

std::optional<std::size_t> PlaneCoder::write_plane(std::span<const std::byte> plane,
                                                   Packing packing, std::span<std::byte> out) {
  const auto size = frames_.write(plane, packing == Packing::matches, out);
  // Chance matches can cost more than they save, but literals alone need at least a bit each.
  if (packing != Packing::matches || !size || *size <= plane.size() / 8) return size;
  const std::span<std::byte> other = second_try_.take(*size - 1);
  const auto other_size = frames_.write(plane, false, other);
  if (!other_size) return size;
  std::ranges::copy(other.first(*other_size), out.begin());
  return other_size;
}

std::size_t PlaneCoder::width(std::span<const std::byte> rest, std::size_t size) {
  if (rest.size() < kBlockHeader) refuse_chunk("it is cut off");
  const auto width = static_cast<std::size_t>(rest[0]);
  if (!std::has_single_bit(width) || width > kMaxPlanes) refuse_chunk("its width is unknown");
  if (size % width != 0) refuse_chunk("its width does not divide its size");
  return width;
}

void PlaneCoder::read(std::span<const std::byte>& rest, Transform transform,
                      std::span<std::byte> words) {
  const std::size_t plane_count = width(rest, words.size());
  const std::bitset<kMaxPlanes> framed(static_cast<unsigned>(rest[1]));
  if ((framed >> plane_count).any()) refuse_chunk("it has more planes than its width");
  const std::size_t count = words.size() / plane_count;
  const std::size_t frames_start = kBlockHeader + ((plane_count - framed.count()) * count);
  if (frames_start > rest.size()) refuse_chunk("it is cut off");

  const std::byte* next_raw = rest.data() + kBlockHeader;
  std::byte* next_framed = planes_.take(framed.count() * count).data();
  rest = rest.subspan(frames_start);
  std::array<const std::byte*, kMaxPlanes> planes{};
  for (std::size_t p = 0; p < plane_count; ++p) {
    if (framed[p]) {
      frames_.read(rest, {next_framed, count});
      planes[p] = next_framed;
      next_framed += count;
    } else {
      planes[p] = next_raw;
      next_raw += count;
    }
  }
  best_codec_kernel().merge(planes.data(), transform, words.data(), count, plane_count);
}

}  // namespace nestbuf::detail
