#include "codec/chunk_coder.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "codec/planes.hpp"
#include "core/bytes.hpp"

namespace nestbuf::detail {
namespace {

using GapCount = std::uint32_t;

bool holds_floats(DType dtype) { return dtype >= DType::float16; }

std::size_t word_width(DType dtype, std::size_t size) {
  const bool is_pair = dtype == DType::complex64 || dtype == DType::complex128;
  const std::size_t width = dtype_bits(dtype) / (is_pair ? 16 : 8);
  return width != 0 && size % width == 0 ? width : 1;
}

void copy_chunk(std::span<const std::byte> from, std::span<std::byte> to) {
  if (from.size() != to.size()) refuse_chunk("its size is wrong");
  if (from.data() != to.data()) std::copy_n(from.data(), from.size(), to.data());
}

}  // namespace

struct ChunkCoder::Scratch {
  PlaneCoder planes;
  Workspace gap_space;
  Workspace value_space;

  std::optional<std::size_t> write_sparse(Words words, std::span<std::byte> out) {
    std::byte* gaps = gap_space.take(words.count).data();
    std::byte* values = value_space.take(words.count * words.width).data();
    const ChangeCounts counts = best_codec_kernel().find_changes(words, gaps, values);

    const auto gap_count = static_cast<GapCount>(counts.gaps);
    std::size_t size = sizeof gap_count;
    if (size > out.size() || counts.values == 0) return std::nullopt;
    std::memcpy(out.data(), &gap_count, size);
    for (const Words& list : {Words{gaps, nullptr, counts.gaps, 1},
                              Words{values, nullptr, counts.values, words.width}}) {
      const auto block =
          planes.write(list, Transform::none, survey(list, Transform::none), out.subspan(size));
      if (!block) return std::nullopt;
      size += *block;
    }
    return size;
  }

  void read_sparse(std::span<const std::byte>& rest, std::span<std::byte> words) {
    if (rest.size() < sizeof(GapCount)) refuse_chunk("it is cut off");
    const std::size_t gap_count = read_as<GapCount>(rest.data());
    if (gap_count > words.size()) refuse_chunk("it has more gaps than elements");
    rest = rest.subspan(sizeof(GapCount));
    if (PlaneCoder::width(rest, gap_count) != 1) refuse_chunk("its gaps are no bytes");
    const std::span<std::byte> gaps = gap_space.take(gap_count);
    planes.read(rest, Transform::none, gaps);

    std::size_t skipped = 0;
    std::size_t changed = 0;
    for (const std::byte gap : gaps) {
      skipped += static_cast<std::size_t>(gap);
      changed += gap != std::byte{kLongGap} ? 1U : 0U;
    }
    const std::size_t width = PlaneCoder::width(rest, words.size());
    if ((skipped + changed) * width > words.size()) refuse_chunk("a change lies past its end");
    const std::span<std::byte> values = value_space.take(changed * width);
    planes.read(rest, Transform::none, values);
    best_codec_kernel().apply_changes(gaps.data(), gap_count, values.data(), words.data(), width);
  }
};

ChunkCoder::ChunkCoder() : scratch_(std::make_unique<Scratch>()) {}
ChunkCoder::ChunkCoder(ChunkCoder&& other) noexcept = default;
ChunkCoder& ChunkCoder::operator=(ChunkCoder&& other) noexcept = default;
ChunkCoder::~ChunkCoder() = default;

EncodedChunk ChunkCoder::encode(std::span<const std::byte> raw, DType dtype,
                                std::span<const std::byte> base, std::span<std::byte> buffer) {
  const EncodedChunk as_it_is = {ChunkCodec::raw, raw};
  if (raw.empty()) return as_it_is;
  const bool has_base = base.size() == raw.size();
  if (has_base && std::memcmp(raw.data(), base.data(), raw.size()) == 0) {
    return {ChunkCodec::unchanged, {}};
  }

  const std::size_t width = word_width(dtype, raw.size());
  const Words words = {raw.data(), base.data(), raw.size() / width, width};
  const std::span<std::byte> out = buffer.first(raw.size() - 1);
  const auto stored_as = [&](ChunkCodec codec, std::optional<std::size_t> size) {
    return size ? EncodedChunk{codec, out.first(*size)} : as_it_is;
  };
  PlaneCoder& planes = scratch_->planes;

  const Survey changes = has_base ? survey(words, Transform::difference) : Survey{};
  if (changes.mostly_zero) {
    return stored_as(ChunkCodec::sparse_difference, scratch_->write_sparse(words, out));
  }
  const bool floats = holds_floats(dtype);
  const Transform transform = floats ? Transform::rotate : Transform::none;
  // Signed bytes are mostly quantized weights, which have no more patterns than floats do.
  const Survey alone = survey(words, transform, !floats && dtype != DType::int8);
  if (!changes.is_noise() && changes.likeness > alone.likeness) {
    return stored_as(ChunkCodec::difference,
                     planes.write(words, Transform::difference, changes, out));
  }
  return stored_as(floats ? ChunkCodec::float_planes : ChunkCodec::planes,
                   planes.write(words, transform, alone, out));
}

void ChunkCoder::decode(ChunkCodec codec, std::span<const std::byte> stored,
                        std::span<const std::byte> base, std::span<std::byte> raw) {
  if (!is_chunk_codec(static_cast<std::uint8_t>(codec))) refuse_chunk("its codec is unknown");
  if (needs_base(codec)) copy_chunk(base, raw);
  PlaneCoder& planes = scratch_->planes;
  switch (codec) {
    case ChunkCodec::raw: copy_chunk(stored, raw); return;
    case ChunkCodec::planes: planes.read(stored, Transform::none, raw); break;
    case ChunkCodec::float_planes: planes.read(stored, Transform::rotate, raw); break;
    case ChunkCodec::unchanged: break;
    case ChunkCodec::difference: planes.read(stored, Transform::difference, raw); break;
    case ChunkCodec::sparse_difference: scratch_->read_sparse(stored, raw); break;
  }
  if (!stored.empty()) refuse_chunk("bytes follow its end");
}

}  // namespace nestbuf::detail
