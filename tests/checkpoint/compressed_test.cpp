#include <cstring>
#include <numeric>
#include <sstream>

#include "checkpoint/malformed.hpp"
#include "hash/hasher.hpp"
#include "nestbuf/nestbuf.hpp"
#include "storage/file_system.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

using detail::ChunkCodec;
using testing::AllOf;

// Each `step` changes one element in 50.
Tensor counting(std::size_t size, std::int32_t step = 0) {
  std::vector<std::int32_t> numbers(size);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (std::size_t i = 0; i < size; i += 50) numbers[i] += step;
  return {std::move(numbers), {size}};
}

Nest<Value> packed_state(std::int32_t step) {
  return dict({{"a", counting(1, 7)},
               {"empty", counting(0)},
               {"kept", counting(100)},
               {"w", counting(200, step)}});
}

TEST(Compressed, EveryFlippedBitIsFoundAndATensorsIsNamed) {
  const Nest<Value> base = dict({{"kept", counting(100)}, {"w", counting(200)}});
  for (const bool is_delta : {false, true}) {
    const auto given = is_delta ? std::optional(base) : std::nullopt;
    Bytes file = dumps(packed_state(1), {.compress = true, .base = given});
    const Draft draft(file, detail::kCheckpointMagic);
    ASSERT_NE(draft.stored_chunks.back().codec, ChunkCodec::raw);
    for (std::size_t at = 0; at < file.size(); ++at) {
      file[at] ^= std::byte{1} << (at % 8);
      for (const Caught& caught : {error_of([&] { return loads(file, {.base = given}); }),
                                   error_of([&] { open_bytes(file).verify(); })}) {
        ASSERT_THAT(caught, HasCode(ErrorCode::corrupt)) << at;
        for (std::size_t i = 0; const char* const name : {"a", "kept", "w"}) {
          const detail::StoredChunk& chunk = draft.stored_chunks[i++];
          EXPECT_TRUE(at - chunk.offset >= chunk.size || testing::Value(caught, IsAt(name))) << at;
        }
      }
      file[at] ^= std::byte{1} << (at % 8);
    }
    EXPECT_EQ(loads(file, {.base = given}), packed_state(1));
  }
}

TEST(Compressed, MalformedTablesAreRefused) {
  const std::vector<std::pair<const char*, void (*)(Draft&)>> faults = {
      {"lacks the feature", [](Draft& d) { (d = Draft(packed_state(0))).is_delta = true; }},
      {"stored chunks do not match", [](Draft& d) { d.stored_chunks.pop_back(); }},
      {"stored chunks do not match",
       [](Draft& d) { (d = Draft(packed_state(0))).stored_chunks.resize(3); }},
      {"base do not match", [](Draft& d) { d.base_chunks.pop_back(); }},
      {"base do not match", [](Draft& d) { d.is_delta = false; }},
      {"has an offset", [](Draft& d) { d.payloads[0].offset = 64; }},
      {"leave a gap", [](Draft& d) { ++d.stored_chunks[2].offset; }},
      {"do not end at", [](Draft& d) { d.body.emplace_back(); }},
      {"reserved", [](Draft& d) { d.stored_chunks[0].reserved = 1; }},
      {"unknown codec", [](Draft& d) { std::memset(&d.stored_chunks[2].codec, 99, 1); }},
      {"to no base", [](Draft& d) { d.base_chunks[1] = detail::kNoBase; }},
      {"a raw chunk", [](Draft& d) { ++d.stored_chunks[0].size; }},
      {"a raw chunk", [](Draft& d) { ++d.stored_chunks[0].checksum.low; }},
      {"an unchanged chunk", [](Draft& d) { ++d.chunks[1].low; }},
      {"an unchanged chunk", [](Draft& d) { ++d.stored_chunks[1].size; }},
      {"not smaller", [](Draft& d) { d.stored_chunks[2].size = 800; }},
      {"only part of a tensor",
       [](Draft& d) {
         d.dims.back() = (1 << 18) + 200;
         d.chunks.emplace_back();
         d.base_chunks.push_back(detail::kNoBase);
         d.stored_chunks.push_back({64 + d.body.size(), {}, 0, ChunkCodec::planes, 0, 0});
       }},
      {"at w: the tensor is damaged", [](Draft& d) { ++d.chunks[2].low; }},
      {"at w: ",
       [](Draft& d) {
         std::ranges::fill(std::span(d.body).subspan(4), std::byte{0xFF});
         d.stored_chunks[2].checksum = detail::hash_of(std::span(d.body).subspan(4));
       }},
  };
  const Nest<Value> base = dict({{"kept", counting(100)}, {"w", counting(200)}});
  for (const auto& [message, apply] : faults) {
    Draft draft(dumps(packed_state(1), {.base = base}), detail::kCheckpointMagic);
    apply(draft);
    expect_refusal(error_of([&] { return loads(draft.seal(), {.base = base}); }), message);
  }
}

TEST(Compressed, ThreadsChangeNoByteAndEveryWayReadsIt) {
  const auto state = [](std::int32_t step) {
    return dict({{"big", counting(1'100'001, step)}, {"small", packed_state(step)}});
  };
  const Nest<Value> old = state(0);
  const Nest<Value> now = state(3);
  const Bytes file = dumps(now, {.threads = 1, .base = old});
  EXPECT_EQ(dumps(now, {.threads = 3, .base = old}), file);
  EXPECT_LT(file.size(), 10'000);
  const Reader reader = open_bytes(file, {.threads = 3, .base = old});
  EXPECT_EQ(reader.mapped(), now);
  EXPECT_EQ(structural_hash(reader.deferred()), structural_hash(now));
  std::stringstream stream;
  save(stream, now, {.threads = 3, .compress = true});
  EXPECT_EQ(load(stream), now);

  Nest<Value> live = state(0);
  restore(open_bytes(file, {.base = live}), live, {.threads = 3});
  EXPECT_EQ(live, now);
}

TEST(Compressed, ALoadAsksAheadForItsOwnBytesAndNoOthers) {
  struct Hints : detail::FileSystem {
    off_t end = 0;
    Hints() { detail::set_file_system(this); }
    ~Hints() override { detail::set_file_system(nullptr); }
    void start_reading(int /*fd*/, off_t offset, off_t size) override {
      EXPECT_EQ(offset, end);
      end += size;
    }
  };
  const Nest<Value> state =
      dict({{"a", counting(9'000)}, {"b", counting(300'000)}, {"c", counting(9'001)}});
  const TempDir folder;
  save(folder / "file", state, {.compress = true});
  const Draft draft(dumps(state, {.compress = true}), detail::kCheckpointMagic);
  Hints hints;
  hints.end = static_cast<off_t>(draft.stored_chunks[1].offset);
  EXPECT_EQ(open(folder / "file").at({"b"}).load(), state["b"]);
  EXPECT_EQ(hints.end, draft.stored_chunks.back().offset);
}

TEST(Compressed, AWriterStaysWithinTheLimitOnExpansion) {
  const Nest<Value> zeros = leaf(Tensor::zeros(DType::uint8, {4 << 20}));
  const Limits low = {.max_expansion = 1 << 20};
  const Bytes small = dumps(zeros, {.compress = true});
  EXPECT_LT(small.size(), 2000);
  EXPECT_THAT(error_of([&] { return open_bytes(small, {.limits = low}); }),
              AllOf(HasCode(ErrorCode::limit_exceeded), Says("max_expansion is 1048576")));
  const Bytes within = dumps(zeros, {.limits = low, .compress = true});
  EXPECT_LT(within.size(), 1'100'000);
  EXPECT_EQ(loads(within, {.limits = low}), zeros);
  const Nest<Value> before = leaf(Tensor::zeros(DType::uint8, {4 << 20}));
  const Bytes delta = dumps(zeros, {.limits = low, .base = before});
  EXPECT_LT(delta.size(), 2000);
  EXPECT_EQ(loads(delta, {.limits = low, .base = zeros}), zeros);
}

TEST(Compressed, AFileThatStandsForTooMuchIsRefusedWhenOpened) {
  Draft draft(dumps(leaf(Tensor::zeros(DType::uint8, {1 << 20})), {.compress = true}),
              detail::kCheckpointMagic);
  const Bytes stored = draft.body;
  const auto with_chunks = [&](std::size_t count) {
    draft.dims[0] = static_cast<std::int64_t>(count << 20);
    draft.chunks.resize(count, Digest(draft.chunks[0]));
    while (draft.stored_chunks.size() < count) {
      draft.stored_chunks.push_back(draft.stored_chunks.back());
      draft.stored_chunks.back().offset += stored.size();
      draft.body.insert(draft.body.end(), stored.begin(), stored.end());
    }
    return draft.seal();
  };
  EXPECT_NO_THROW(static_cast<void>(open_bytes(with_chunks(4096))));
  const Bytes bomb = with_chunks(5000);
  EXPECT_THAT(error_of([&] { return loads(bomb); }), HasCode(ErrorCode::limit_exceeded));
  EXPECT_NO_THROW(static_cast<void>(open_bytes(bomb, {.limits = {.max_expansion = UINT64_MAX}})));
}

}  // namespace
}  // namespace nestbuf::test
