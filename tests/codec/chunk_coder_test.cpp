#include "codec/chunk_coder.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <vector>

#include "codec/frames.hpp"
#include "codec/kernel.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"

namespace nestbuf::detail {
namespace {

using test::error_of;
using test::Random;
using test::Says;
using Bytes = std::vector<std::byte>;

constexpr std::size_t kCount = 20'011;

template <class T, class Make>
Bytes words(std::size_t count, Make make) {
  Bytes bytes(count * sizeof(T));
  for (std::size_t i = 0; i < count; ++i) {
    const auto word = static_cast<T>(make(i));
    std::memcpy(&bytes[i * sizeof(T)], &word, sizeof(T));
  }
  return bytes;
}

Bytes noise(std::size_t size, std::uint64_t seed = 1) {
  Random random(seed);
  return words<std::uint8_t>(size, [&](std::size_t) { return random.byte(); });
}

// A random sign and mantissa, and an exponent with two bits of entropy, as bfloat16.
Bytes weights(std::uint64_t seed = 2) {
  Random random(seed);
  return words<std::uint16_t>(kCount, [&](std::size_t) {
    const int exponent = 120 - std::countr_zero(random.byte());
    return (random.below(65'536) & 0x807FU) | static_cast<unsigned>(exponent) << 7U;
  });
}

// Moves one word in `rarity` by a unit, up or down.
Bytes nudged(const Bytes& base, std::size_t rarity) {
  Random random(3);
  return words<std::uint16_t>(base.size() / 2, [&](std::size_t i) {
    std::uint16_t word = 0;
    std::memcpy(&word, &base[2 * i], 2);
    return random.one_in(rarity) ? word + (random.one_in(2) ? 1 : -1) : word;
  });
}

struct Stored {
  ChunkCodec codec;
  Bytes bytes;
  double ratio;
};

// Also checks that the chunk comes back, into new memory and over its base.
Stored store(const Bytes& raw, DType dtype, const Bytes& base = {}) {
  static ChunkCoder used;
  Bytes buffer(raw.size());
  const EncodedChunk chunk = used.encode(raw, dtype, base, buffer);
  const Bytes bytes(chunk.bytes.begin(), chunk.bytes.end());
  EXPECT_EQ(bytes.size() == raw.size(), chunk.codec == ChunkCodec::raw);
  const auto fresh = ChunkCoder().encode(raw, dtype, base, buffer).bytes;
  EXPECT_TRUE(bytes == Bytes(fresh.begin(), fresh.end())) << "earlier chunks left a trace";

  Bytes back(raw.size(), std::byte{0xAA});
  used.decode(chunk.codec, bytes, base, back);
  EXPECT_TRUE(back == raw);
  if (!base.empty()) {
    back = base;
    used.decode(chunk.codec, bytes, back, back);
    EXPECT_TRUE(back == raw);
  }
  return {chunk.codec, bytes, static_cast<double>(bytes.size()) / static_cast<double>(raw.size())};
}

auto IsStored(ChunkCodec codec, double ratio) {  // NOLINT(readability-identifier-naming)
  return testing::AllOf(testing::Field(&Stored::codec, codec),
                        testing::Field(&Stored::ratio, testing::Le(ratio)));
}

TEST(ChunkCoder, WeightsComeCloseToTheirEntropy) {
  EXPECT_THAT(store(weights(), DType::bfloat16), IsStored(ChunkCodec::float_planes, 0.63));
}

TEST(ChunkCoder, NoiseStaysRaw) {
  for (const DType dtype : {DType::uint8, DType::bfloat16, DType::int32, DType::float64}) {
    EXPECT_EQ(store(noise(40'000), dtype).codec, ChunkCodec::raw);
    EXPECT_EQ(store(noise(40'000), dtype, noise(40'000, 7)).codec, ChunkCodec::raw);
  }
}

TEST(ChunkCoder, FindsZerosMasksCountersAndRepeatedRows) {
  EXPECT_THAT(store(Bytes(1 << 20), DType::float32), IsStored(ChunkCodec::float_planes, 0.001));
  const Bytes mask = words<float>(kCount, [](std::size_t i) { return i % 200 <= i / 200; });
  EXPECT_THAT(store(mask, DType::float32), IsStored(ChunkCodec::float_planes, 0.02));
  const Bytes counter = words<std::int64_t>(kCount, [](std::size_t i) { return i; });
  EXPECT_THAT(store(counter, DType::int64), IsStored(ChunkCodec::planes, 0.01));
  const Bytes row = noise(1'000);
  const Bytes rows = words<std::byte>(80'000, [&](std::size_t i) { return row[i % 1'000]; });
  EXPECT_THAT(store(rows, DType::float32), IsStored(ChunkCodec::float_planes, 0.03));
  Random random(4);
  const Bytes coins = words<bool>(kCount, [&](std::size_t) { return random.one_in(2); });
  EXPECT_THAT(store(coins, DType::boolean), IsStored(ChunkCodec::planes, 0.13));
}

TEST(ChunkCoder, ADeltaTakesTheFormThatSuitsIt) {
  const Bytes base = weights();
  const auto delta = [&](const Bytes& raw) { return store(raw, DType::bfloat16, base); };
  EXPECT_THAT(delta(base), IsStored(ChunkCodec::unchanged, 0));
  EXPECT_THAT(delta(nudged(base, 500)), IsStored(ChunkCodec::sparse_difference, 0.004));
  EXPECT_THAT(delta(nudged(base, 4)), IsStored(ChunkCodec::sparse_difference, 0.07));
  EXPECT_THAT(delta(nudged(base, 1)), IsStored(ChunkCodec::difference, 0.07));
  EXPECT_EQ(delta(weights(9)).codec, ChunkCodec::float_planes);
  // Low bytes that are zero in both do not make the words the same.
  const auto small = [](std::uint64_t seed) {
    Random random(seed);
    return words<float>(kCount, [&](std::size_t) { return random.below(200); });
  };
  EXPECT_EQ(store(small(1), DType::float32, small(2)).codec, ChunkCodec::float_planes);
}

TEST(ChunkCoder, AChangeIsFoundAtAnyDistance) {
  const Bytes base = noise(600);
  for (const std::size_t at : {0U, 63U, 64U, 254U, 255U, 256U, 510U, 599U}) {
    Bytes raw = base;
    raw[at] ^= std::byte{0x80};
    EXPECT_EQ(store(raw, DType::int8, base).codec, ChunkCodec::sparse_difference);
  }
}

TEST(ChunkCoder, EveryDTypeComesBackAtAnySize) {
  Random random(5);
  for (auto dtype = DType::boolean; dtype_bits(dtype) != 0;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    for (const std::size_t size : {0U, 1U, 2U, 7U, 16U, 48U, 255U, 1'040U, 4'112U}) {
      const Bytes base = noise(size, size);
      const std::size_t rarity = 1 + random.below(20);
      const auto some = [&](std::size_t) { return random.one_in(rarity) ? random.below(4) : 0; };
      store(words<std::uint8_t>(size, some), dtype);
      const auto moved = [&](std::size_t i) { return static_cast<std::size_t>(base[i]) + some(i); };
      store(words<std::uint8_t>(size, moved), dtype, base);
    }
  }
}

TEST(ChunkCoder, ZstdReadsOurOwnFramesOfLiterals) {
  Random random(6);
  LiteralFrameWriter writer;
  for (std::size_t round = 0; round < 62; ++round) {
    // Each byte of the alphabet is rarer than the one before, and the last occurs once.
    const std::size_t size = round % 60 == 1 ? 262'145 + round : 16'384 + round;
    const std::size_t first = random.below(256);
    const std::size_t step = round % 3 == 0 ? 37 : 1;
    const auto letter = [&](std::size_t rank) { return first + (rank * step); };
    Bytes plane = words<std::uint8_t>(size, [&](std::size_t i) {
      std::size_t rank = i % 1'000 < 20 ? random.below(round + 2) : 0;  // Many long codes in a row.
      while (rank <= round && random.one_in(2)) ++rank;
      return letter(rank);
    });
    plane[random.below(size)] = static_cast<std::byte>(letter(round + 2));

    Bytes frame(size);
    const std::size_t frame_size = writer.write(plane, frame).value_or(0);
    ASSERT_THAT(frame_size, testing::AllOf(testing::Gt(0), testing::Lt(size / 3)));
    std::span<const std::byte> rest(frame.data(), frame_size);
    Bytes back(size);
    FrameCoder().read(rest, back);
    EXPECT_TRUE(back == plane && rest.empty());
    Bytes too_short(round % 2 == 0 ? round : random.below(frame_size));
    EXPECT_FALSE(writer.write(plane, too_short));
  }
}

TEST(ChunkCoder, KernelsAgree) {
  const Bytes base = weights();
  const Bytes raw = nudged(base, 9);
  const auto results = [&](const CodecKernel& kernel, std::size_t width) {
    const Words input = {&raw[1], &base[1], 1'001, width};
    std::vector<Bytes> out(2, Bytes(8'008));
    kernel.find_changes(input, out[0].data(), out[1].data());
    for (const Transform transform : {Transform::none, Transform::rotate, Transform::difference}) {
      Bytes split(8'008);
      std::vector<std::byte*> planes(width);
      for (std::size_t p = 0; p < width; ++p) planes[p] = &split[p * input.count];
      kernel.split(input, transform, planes.data());
      Bytes back = base;
      kernel.merge(planes.data(), transform, &back[1], input.count, width);
      EXPECT_EQ(std::memcmp(&back[1], &raw[1], input.count * width), 0);
      out.push_back(split);
    }
    return out;
  };
  for (const std::size_t width : {1U, 2U, 4U, 8U}) {
    EXPECT_TRUE(results(kBaselineCodecKernel, width) == results(best_codec_kernel(), width));
  }
}

TEST(ChunkCoder, RefusesAChunkThatIsCutOffOrGoesOn) {
  Bytes base = weights();
  base.resize(600);
  ChunkCoder coder;
  Bytes back(base.size());
  for (Stored stored : {store(base, DType::bfloat16), store(noise(600), DType::uint8),
                        store(nudged(base, 1), DType::bfloat16, base),
                        store(nudged(base, 9), DType::bfloat16, base)}) {
    const auto decode = [&] { coder.decode(stored.codec, stored.bytes, base, back); };
    stored.bytes.emplace_back();
    EXPECT_THROW(decode(), CorruptError);
    for (stored.bytes.pop_back(); !stored.bytes.empty();) {
      stored.bytes.pop_back();
      EXPECT_THROW(decode(), CorruptError);
    }
  }
}

TEST(ChunkCoder, SaysWhyAChunkDoesNotDecode) {
  const auto refusal = [](int codec, std::vector<std::uint8_t> stored) {
    Bytes raw(4);
    return error_of<CorruptError>([&] {
      ChunkCoder().decode(static_cast<ChunkCodec>(codec), std::as_bytes(std::span(stored)), raw,
                          raw);
    });
  };
  EXPECT_THAT(refusal(6, {}), Says("codec is unknown"));
  EXPECT_THAT(refusal(3, {0}), Says("bytes follow"));
  EXPECT_THAT(refusal(1, {3, 0, 1, 2, 3, 4}), Says("width is unknown"));
  EXPECT_THAT(refusal(1, {8, 0, 1, 2, 3, 4}), Says("does not divide"));
  EXPECT_THAT(refusal(1, {2, 4, 1, 2, 3, 4}), Says("more planes"));
  EXPECT_THAT(refusal(1, {1, 1, 0x50, 0x2A, 0x4D, 0x18, 0, 0, 0, 0}), Says("no zstd frame"));
  // Frames of one block that repeats the byte 7, three and five times.
  EXPECT_THAT(refusal(1, {1, 1, 0x28, 0xB5, 0x2F, 0xFD, 0x20, 3, 0x1B, 0, 0, 7}), Says("short"));
  EXPECT_THAT(refusal(1, {1, 1, 0x28, 0xB5, 0x2F, 0xFD, 0x20, 5, 0x2B, 0, 0, 7}), Says("small"));
  EXPECT_THAT(refusal(5, {5, 0, 0, 0, 1, 0}), Says("more gaps"));
  EXPECT_THAT(refusal(5, {1, 0, 0, 0, 1, 0, 2, 2, 0, 1, 1}), Says("past its end"));
  EXPECT_THAT(refusal(5, {2, 0, 0, 0, 2, 0, 0, 0, 1, 0, 1, 1}), Says("no bytes"));
  EXPECT_FALSE(refusal(5, {1, 0, 0, 0, 1, 0, 1, 2, 0, 1, 1}).error);
}

TEST(ChunkCoder, DecodesTheExampleOfTheSpecification) {
  const std::vector<std::uint8_t> stored = {2, 0, 0, 0, 1, 0, 0xFF, 3, 2, 0, 1, 0};
  Bytes raw(600);
  ChunkCoder().decode(ChunkCodec::sparse_difference, std::as_bytes(std::span(stored)), raw, raw);
  EXPECT_EQ(raw, words<std::int16_t>(300, [](std::size_t i) { return i == 258 ? -1 : 0; }));
}

}  // namespace
}  // namespace nestbuf::detail
