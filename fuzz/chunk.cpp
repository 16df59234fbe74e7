// One stored chunk: a codec, the raw size in two bytes, and the stored bytes. The base is made up.

#include <vector>

#include "chunks.hpp"
#include "core/bytes.hpp"
#include "target.hpp"

namespace nestbuf::fuzz {
namespace {

using Bytes = std::vector<std::byte>;

void require_round_trip(detail::ChunkCoder& coder, std::span<const std::byte> raw, DType dtype,
                        Bytes base) {
  Bytes buffer(raw.size());
  const detail::EncodedChunk chunk = coder.encode(raw, dtype, base, buffer);
  base.resize(raw.size());
  coder.decode(chunk.codec, chunk.bytes, base, base);
  require(std::ranges::equal(base, raw), "a chunk comes back");
}

void try_chunk(std::span<const std::byte> input) {
  if (input.size() < kChunkHeader) return;
  const auto codec = static_cast<detail::ChunkCodec>(input[0]);
  const Bytes base = made_up_base(detail::read_as<std::uint16_t>(&input[1]));
  const auto stored = input.subspan(kChunkHeader);
  const auto dtype = static_cast<DType>(input.size() % kDTypeCount);

  // A new coder has no spare memory in which an overflow could hide.
  detail::ChunkCoder coder;
  const auto decode_over = [&](std::byte fill) {
    return attempt([&] {
      Bytes raw(base.size(), fill);
      coder.decode(codec, stored, base, raw);
      return raw;
    });
  };
  const auto raw = decode_over(std::byte{0});
  require_round_trip(coder, stored, dtype, {});
  require(raw == decode_over(std::byte{0xFF}), "a result depends on the input alone");
  if (raw) require_round_trip(coder, *raw, dtype, base);
}

}  // namespace
}  // namespace nestbuf::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  nestbuf::fuzz::try_chunk(std::as_bytes(std::span(data, size)));
  return 0;
}
