#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <utility>

#include "checkpoint/archive.hpp"
#include "nestbuf/hash.hpp"
#include "restore/helpers.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {
namespace {

using workloads::noise;

constexpr std::int64_t kChunk = detail::kChunkSize;

class CountingInput final : public detail::Input {
 public:
  explicit CountingInput(std::vector<std::byte> file)
      : Input("counted", file.size()), bytes(std::move(file)) {}

  std::vector<std::byte> bytes;
  mutable std::atomic<std::uint64_t> bytes_read = 0;

 private:
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const override {
    std::memcpy(out.data(), bytes.data() + offset, out.size());
    bytes_read += out.size();
    return out.size();
  }
};

class Transfers : public ::testing::Test {
 protected:
  static Nest<> make(std::uint64_t seed) {
    return dict({{"a", noise({1024}, seed)}, {"b", noise({3, kChunk / 4}, seed + 1)}, {"n", seed}});
  }

  template <class F>
  std::uint64_t bytes_read_by(F work) {
    input->bytes_read = 0;
    static_cast<void>(work());
    return input->bytes_read;
  }

  Nest<> saved = make(1);
  Nest<> state = make(3);
  std::shared_ptr<CountingInput> input = std::make_shared<CountingInput>(dumps(saved));
  Reader file = detail::open_reader(input, {});
};

TEST_F(Transfers, ReadOnlyWhatIsNeeded) {
  const Nest<> only_a = dict({{"a", noise({1024}, 9)}});
  const auto reads = [&](const Nest<>& like, const RestoreOptions& options) {
    return bytes_read_by([&] { return load_like(file, like, options); });
  };
  EXPECT_EQ(reads(only_a, {.allow_unexpected = true}), 4096);
  EXPECT_EQ(reads(leaf(nullptr), {.subtree = {"a"}}), 4096);
  EXPECT_EQ(reads(only_a, {.dry_run = true}), 0);
  EXPECT_EQ(reads(state, {.dry_run = true, .verify_first = false}), 0);

  const Nest<> b = file["b"].deferred();
  std::vector<std::byte> second_row(kChunk);
  EXPECT_EQ(bytes_read_by([&] { b.value().as_tensor().read(kChunk, second_row); }), kChunk);
}

TEST_F(Transfers, GoStraightIntoTheTemplatesMemory) {
  const void* const memory = state["b"].value().as_tensor().data();
  const std::uint64_t payload = (3 * kChunk) + 4096;
  EXPECT_EQ(bytes_read_by([&] { return restore(file, state, {.verify_first = false}); }), payload);
  EXPECT_EQ(state["b"].value().as_tensor().data(), memory);
  EXPECT_EQ(state, saved);
  EXPECT_EQ(bytes_read_by([&] { return restore(file, state); }), 2 * payload);
}

TEST_F(Transfers, DamageIsFoundBeforeAnyChange) {
  input->bytes[3 * kChunk] ^= std::byte{1};
  EXPECT_THAT(error_of<CorruptError>([&] { return restore(file, state); }), IsAt("b"));
  EXPECT_EQ(state, make(3));
  for (const RestoreOptions& options : {RestoreOptions{.dry_run = true}, {.verify_first = false}}) {
    EXPECT_THAT(error_of<CorruptError>([&] { return restore(file, state, options); }), IsAt("b"));
    EXPECT_THAT(error_of<CorruptError>([&] { return load_like(file, state, options); }), IsAt("b"));
  }
}

TEST_F(Transfers, ReportProgressAndCanBeCancelled) {
  const Progress cancel = [](std::uint64_t, std::uint64_t) { throw std::runtime_error("stop"); };
  EXPECT_THROW(restore(file, state, {.progress = cancel}), std::runtime_error);
  EXPECT_EQ(state, make(3));

  std::vector<std::uint64_t> left;
  restore(file, state, {.progress = [&](auto done, auto total) { left.push_back(total - done); }});
  EXPECT_TRUE(std::ranges::is_sorted(left, std::greater()));
  EXPECT_EQ(left.at(left.size() - 1), 0);
}

TEST_F(Transfers, LeaveTheStateWhollyOldOrWhollyNewWheneverTheyAreCancelled) {
  int calls = 0;
  restore(file, state, {.threads = 1, .progress = [&](auto, auto) { ++calls; }});
  for (int last = 1; last <= calls; ++last) {
    state = make(3);
    const Progress cancel = [left = last](std::uint64_t, std::uint64_t) mutable {
      if (--left == 0) throw std::runtime_error("stop");
    };
    EXPECT_THROW(restore(file, state, {.threads = 1, .progress = cancel}), std::runtime_error);
    EXPECT_TRUE(state == make(3) || state == saved) << last;
  }
  EXPECT_EQ(state, saved);
}

TEST_F(Transfers, FillAnyLayoutAcrossChunks) {
  std::vector<double> memory(3 * kChunk / 4);
  const Tensor columns(memory.data(), DType::float64, {3, kChunk / 4}, {8, 24});
  restore(file["b"], Tensor(columns), {.cast = true});
  const std::vector<float> expected = elements_of(saved["b"].value().as_tensor());
  EXPECT_TRUE(std::ranges::equal(elements_of<double>(columns), expected));
}

TEST(Layouts, ElementsBetweenTheTemplatesStayAsTheyAre) {
  std::vector<float> memory(5, 9);
  Nest<> state = list({Tensor(&memory[4], DType::float32, {2}, {-16}),
                       Tensor(&memory[1], DType::float32, {2}, {8})});
  restore(stored(list({row({1, 2}), row({3, 4})})), state);
  EXPECT_THAT(memory, ElementsAre(2, 3, 9, 4, 1));
}

TEST(Layouts, AReadOnlyTemplateIsRefused) {
  const std::vector<float> memory = {0};
  Nest<> state = list({Tensor(memory, {1})});
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(list({row({1})}), state); }),
              Says("0: the template is read-only"));
}

TEST(Ties, SavedOnesComeBackAndEachResultOwnsItsElements) {
  const Tensor tied = row({1, 2});
  const Nest<> like = list({row({0, 0}), row({0, 0}), list()});
  const Nest<> saved = list({tied, tied, list({tied})});
  for (const RestoreSource& source : {RestoreSource(saved), RestoreSource(stored(saved))}) {
    const Nest<> state = load_like(source, like).state;
    EXPECT_EQ(state, saved);
    const Tensor& first = state.leaves()[0].as_tensor();
    EXPECT_TRUE(first.is_same(state.leaves()[1].as_tensor()));
    EXPECT_TRUE(first.is_same(state.leaves()[2].as_tensor()));
    EXPECT_FALSE(first.is_same(tied));
  }
  EXPECT_THAT(elements_of(like.leaves()[0].as_tensor()), ElementsAre(0, 0));
}

TEST(Ties, InTheTemplateNeedSavedValuesThatAgree) {
  const Tensor tied = row({0, 0});
  Nest<> state = list({tied, tied});
  EXPECT_THAT(error_of<RestoreError>(
                  [&] { return restore(stored(list({row({1, 2}), row({1, 3})})), state); }),
              Says("the template's elements are shared"));
  EXPECT_THAT(elements_of(tied), ElementsAre(0, 0));
  restore(stored(list({row({1, 2}), row({1, 2})})), state);
  EXPECT_THAT(elements_of(tied), ElementsAre(1, 2));

  float one = 0;
  Tensor broadcast(&one, DType::float32, {2}, {0});
  EXPECT_THROW(restore(leaf(row({1, 2})), broadcast), RestoreError);
  restore(leaf(row({4, 4})), broadcast);
  EXPECT_EQ(one, 4);
}

TEST(Ties, ANestCanBeRestoredFromItself) {
  Nest<> state = list({row({1}), row({2}), 3, 4});
  restore(state, state, {.renames = {{{0}, {1}}, {{1}, {0}}, {{2}, {3}}, {{3}, {2}}}});
  EXPECT_EQ(state, list({row({2}), row({1}), 4, 3}));
}

}  // namespace
}  // namespace nestbuf::test
