#include <gtest/gtest.h>

#include <atomic>
#include <fstream>
#include <map>

#include "checkpoint/archive.hpp"
#include "checkpoint/writer.hpp"
#include "nestbuf/nestbuf.hpp"
#include "support/errors.hpp"
#include "support/temp_dir.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {
namespace {

using testing::AllOf;

constexpr std::size_t kMiB = std::size_t{1} << 20;

// A file whose tensor `model/large` has one flipped bit in the second of its three chunks.
class DamagedFile : public testing::Test {
 protected:
  void SetUp() override {
    save(file, state, {.durable = false});
    std::string bytes = read_file(file);
    bytes[64 + kMiB + 5] ^= 4;
    write_file(file, bytes);
  }

  const TempDir dir;
  const std::filesystem::path file = dir / "state.nestbuf";
  const Nest<Value> state = dict({{"model", dict({{"large", workloads::noise({600'001}, 1)},
                                                  {"small", workloads::noise({3}, 2)}})},
                                  {"step", 7}});
};

TEST_F(DamagedFile, EveryReadNamesTheFileTheLeafAndTheOffset) {
  const auto names_it = AllOf(HasCode(ErrorCode::corrupt), IsAt("model/large"),
                              Says("state.nestbuf"), Says("(byte 1048640)"));
  const Reader reader = open(file);
  EXPECT_THAT(error_of([&] { return load(file); }), names_it);
  EXPECT_THAT(error_of([&] { reader.verify(); }), names_it);
  EXPECT_THAT(error_of([&] { return reader["model"].mapped(); }), names_it);
  EXPECT_THAT(error_of([&] { return reader["model"].mapped(); }), names_it);
  EXPECT_THAT(error_of([&] { save(dir / "copy", reader.deferred()); }), names_it);
}

TEST_F(DamagedFile, TheRestIsStillReadable) {
  const Reader reader = open(file);
  EXPECT_EQ(reader["model"]["small"].load(), state["model"]["small"]);
  EXPECT_EQ(reader.at({"model", "small"}).mapped(), state["model"]["small"]);
  EXPECT_EQ(reader["step"].load(), leaf(7));
}

TEST_F(DamagedFile, ADeferredTensorReadsOnlyTheChunksAskedFor) {
  const Nest<Value> part = open(file)["model"]["large"].deferred();
  for (const std::uint64_t offset : {std::size_t{3}, (2 * kMiB) + 9}) {
    std::array<std::byte, 100> got{};
    std::array<std::byte, 100> wanted{};
    part.value().as_tensor().read(offset, got);
    state["model"]["large"].value().as_tensor().read(offset, wanted);
    EXPECT_EQ(got, wanted);
  }
}

TEST_F(DamagedFile, ItIsNeverHashedAsTheSoundOne) {
  EXPECT_THROW(std::ignore = structural_hash(open(file).deferred()), CorruptError);
}

TEST_F(DamagedFile, ChecksumsCanBeSkippedButNotByVerify) {
  const Reader reader = open(file, {.verify = false});
  EXPECT_NE(reader.load(), state);
  EXPECT_THROW(reader.verify(), CorruptError);
}

TEST(ReaderTest, AMissingKeyGivesTheFileAndTheWholePath) {
  const TempDir dir;
  save(dir / "f", dict({{"a", dict({{"b", 1}})}}), {.durable = false});
  EXPECT_THAT(error_of([&] { return open(dir / "f")["a"]["c"]; }),
              AllOf(HasCode(ErrorCode::not_found), IsAt("a"), Says("/f: "), Says("no key \"c\"")));
}

TEST(ReaderTest, WritingToAMappedTensorLeavesTheFileAlone) {
  const TempDir dir;
  const Nest<Value> state = leaf(workloads::noise({4}, 1));
  save(dir / "f", state, {.durable = false});
  const Nest<Value> mapped = open(dir / "f").mapped();
  mapped.value().as_tensor().values<float>()[0] = -1;
  EXPECT_NE(mapped, state);
  EXPECT_EQ(load(dir / "f"), state);
}

TEST(ReaderTest, AFileCutOffWhileOpenIsAnError) {
  const TempDir dir;
  save(dir / "f", leaf(workloads::noise({kMiB}, 1)), {.durable = false});
  const Reader reader = open(dir / "f");
  std::filesystem::resize_file(dir / "f", 100);
  EXPECT_THAT(error_of([&] { return reader.load(); }), Says("cut off while it was open"));
  EXPECT_THAT(error_of([&] { reader.verify(); }), Says("cut off while it was open"));
}

TEST(ReaderTest, SaysWhatElseAFileIs) {
  const TempDir dir;
  const auto opening = [&](std::string_view bytes) {
    write_file(dir / "f", bytes);
    return error_of([&] { return open(dir / "f"); });
  };
  for (const auto& [bytes, account] : std::map<std::string_view, std::string>{
           {"", "empty"},
           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
           {"\xEF\xBB\xBF\r\n{}", "JSON"},
           {"<!DOCTYPE html>", "HTML"},
           {"PK\x03\x04", "torch.save"},
           {"hello", "does not start as one does"}}) {
    EXPECT_THAT(opening(bytes), AllOf(HasCode(ErrorCode::wrong_format), Says(account)));
  }
  const auto header = std::as_bytes(std::span("\x80\x02\0\0\0\0\0\0{}"));
  EXPECT_THAT(error_of([&] { return loads(header); }), Says("safetensors"));
  EXPECT_THAT(error_of([] { return loads(dump_descriptor(list())); }), Says("descriptor"));
  EXPECT_THAT(error_of([] { return load_descriptor(dumps(list())); }), Says("checkpoint"));
  EXPECT_THAT(error_of([&] { return open(dir.path()); }), Says("no index.nestbuf"));
  EXPECT_THAT(error_of([&] { return open(dir / "none"); }), Says("none: cannot open: No such"));
}

// Seeks over blocks of zeros, so that a huge file takes no room on the disk.
class SparseSink final : public detail::Sink {
 public:
  explicit SparseSink(const std::filesystem::path& file) : out_(file, std::ios::binary) {}

  void write(std::span<const std::byte> bytes) override {
    const std::string_view text = detail::as_text(bytes);
    if (text == zeros_) {
      out_.seekp(std::ssize(text), std::ios::cur);
    } else {
      out_ << text << std::flush;
    }
  }

 private:
  std::ofstream out_;
  std::string zeros_ = std::string(kMiB, '\0');
};

// Zeros, but for a 1 in the last byte.
class MostlyZeros final : public TensorSource {
 public:
  static constexpr std::uint64_t kSize = (std::uint64_t{4} << 30) + kMiB + 3;

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::memset(out.data(), 0, out.size());
    if (offset + out.size() == kSize) out.back() = std::byte{1};
  }
};

TEST(ReaderTest, ATensorAndAFileOverFourGibibytesWork) {
  const TempDir dir;
  const std::shared_ptr<const TensorSource> source = std::make_shared<MostlyZeros>();
  const Nest<Value> state =
      list({Tensor(source, DType::uint8, {MostlyZeros::kSize}), workloads::noise({9}, 1)});
  const SaveOptions options;
  SparseSink sink(dir / "f");
  detail::Writer(state, options).write(sink);

  EXPECT_EQ(open(dir / "f")[1].load(), state[1]);
  const Nest<Value> deferred = open(dir / "f").deferred();
  std::array<std::byte, 2> end{};
  deferred[0].value().as_tensor().read(MostlyZeros::kSize - 2, end);
  EXPECT_THAT(end, testing::ElementsAre(std::byte{0}, std::byte{1}));
  const Nest<Value> mapped = open(dir / "f", {.verify = false}).mapped();
  EXPECT_EQ(mapped[0].value().as_tensor().values<std::uint8_t>().back(), 1);
  EXPECT_EQ(mapped[1], state[1]);
}

TEST(LoadedTensors, ShareMemoryOnlyWithFewOfTheirOwnSize) {
  Builder<Value> builder;
  builder.begin_list();
  for (std::size_t i = 0; i < 3000; ++i) {
    const std::size_t size = i % 1000 == 1 ? 3 * kMiB : (i % 3 == 0 ? 2000 : i % 257);
    const Tensor tensor = Tensor::zeros(DType::uint8, {size});
    std::ranges::fill(tensor.values<std::uint8_t>(), static_cast<std::uint8_t>(i));
    builder.add(tensor);
  }
  builder.end();
  const Nest<Value> state = builder.finish();
  const Nest<Value> loaded = loads(dumps(state));
  EXPECT_EQ(loaded, state);
  std::map<const void*, std::size_t> held;
  for (const Value& leaf : loaded.leaves()) {
    held[leaf.as_tensor().owner().get()] += leaf.as_tensor().byte_size();
  }
  for (const Value& leaf : loaded.leaves()) {
    const std::size_t size = leaf.as_tensor().byte_size();
    const std::size_t most = size <= 256 ? 65 << 10 : (size < kMiB ? 3 : 16) * kMiB;
    ASSERT_LE(held[leaf.as_tensor().owner().get()], most) << size;
  }
}

}  // namespace
}  // namespace nestbuf::test
