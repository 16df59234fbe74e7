#pragma once

// The input of the target `chunk`.

#include <algorithm>
#include <vector>

#include "codec/chunk_coder.hpp"
#include "support/random.hpp"

namespace nestbuf::fuzz {

inline constexpr std::size_t kChunkHeader = 3;
inline constexpr std::size_t kDTypeCount = static_cast<std::size_t>(DType::float4_e2m1fn) + 1;

[[nodiscard]] inline std::vector<std::byte> made_up_base(std::size_t size) {
  test::Random random(size);
  std::vector<std::byte> base(size);
  for (std::byte& byte : base) byte = std::byte{random.byte()};
  return base;
}

/// Small numbers, few or many, in some bytes of each word: alone, or added to the base.
[[nodiscard]] inline std::vector<std::byte> random_chunk(test::Random& random) {
  const std::size_t size = 16 * (1 + random.below(150));
  const bool is_delta = random.one_in(2);
  const auto base = is_delta ? made_up_base(size) : std::vector<std::byte>();
  auto raw = is_delta ? base : std::vector<std::byte>(size);
  const std::size_t step = random.one_in(2) ? 1 + random.below(2) : 1 + random.below(300);
  for (std::size_t i = 0; i < size; i += step) raw[i] ^= static_cast<std::byte>(random.below(4));

  std::vector<std::byte> buffer(size);
  const auto dtype = static_cast<DType>(random.below(kDTypeCount));
  const detail::EncodedChunk chunk = detail::ChunkCoder().encode(raw, dtype, base, buffer);
  std::vector<std::byte> input(kChunkHeader + chunk.bytes.size());
  input[0] = static_cast<std::byte>(chunk.codec);
  input[1] = static_cast<std::byte>(size);
  input[2] = static_cast<std::byte>(size >> 8U);
  std::ranges::copy(chunk.bytes, input.begin() + kChunkHeader);
  return input;
}

}  // namespace nestbuf::fuzz
