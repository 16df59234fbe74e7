#include "nestbuf/tensor.hpp"

#include <numeric>

#include "support/errors.hpp"
#include "support/model.hpp"

namespace nestbuf::test {
namespace {

using testing::ElementsAre;

std::vector<int> ints_of(const Tensor& tensor) {
  std::vector<int> numbers(tensor.size());
  tensor.read(0, std::as_writable_bytes(std::span(numbers)));
  return numbers;
}

// Byte `i` is `i`.
class CountingSource : public TensorSource {
 public:
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    for (std::byte& byte : out) byte = static_cast<std::byte>(offset++);
  }
};

TEST(Tensor, BorrowsANamedVectorAndOwnsAMovedOne) {
  std::vector<int> numbers = {1, 2, 3, 4, 5, 6};
  const Tensor borrowed(numbers, {2, 3});
  borrowed.values<int>()[0] = 9;
  EXPECT_EQ(numbers[0], 9);
  EXPECT_FALSE(borrowed.owner());
  EXPECT_EQ(borrowed.byte_size(), 24U);
  EXPECT_FALSE(Tensor(std::as_const(numbers), {6}).is_writable());
  const Tensor owning(std::vector<int>{7}, {});
  EXPECT_THAT(ints_of(owning), ElementsAre(7));
}

TEST(Tensor, StridesGiveLogicalValues) {
  const std::array numbers = {0, 1, 2, 3, 4, 5};
  const auto view = [&](std::size_t first, Dims dims, Dims strides) {
    return Tensor(&numbers[first], DType::int32, dims, strides);
  };
  EXPECT_THAT(ints_of(view(0, {3, 2}, {4, 12})), ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(ints_of(view(5, {3}, {-8})), ElementsAre(5, 3, 1));
  EXPECT_THAT(ints_of(view(1, {2, 2}, {0, 4})), ElementsAre(1, 2, 1, 2));
  EXPECT_TRUE(view(0, {2, 1, 3}, {12, 999, 4}).is_same(view(0, {2, 1, 3}, {})));
  EXPECT_TRUE(view(0, {0, 3}, {4, 8}).is_contiguous());
  EXPECT_FALSE(view(0, {2, 2}, {4, 8}).is_same(view(0, {2, 2}, {})));
}

TEST(Tensor, ReadsAnyByteRangeOfAnyLayout) {
  Random random(2);
  for (int round = 0; round < 300; ++round) {
    const DType dtype = random.pick(
        std::array{DType::uint8, DType::int16, DType::float32, DType::int64, DType::complex128});
    std::vector<std::int64_t> dims(1 + random.below(6));
    std::size_t size = dtype_bits(dtype) / 8;
    for (std::int64_t& dim : dims) {
      const std::size_t length = 1 + random.below(dims.size() <= 2 ? 40 : 3);
      dim = static_cast<std::int64_t>(length);
      size *= length;
    }
    std::string content(size, '\0');
    for (char& byte : content) byte = static_cast<char>(random.byte());
    const Tensor tensor = lay_out(dtype, dims, content, random);
    const std::size_t offset = random.below(size);
    std::string part(random.below(size - offset + 1), '\0');
    tensor.read(offset, std::as_writable_bytes(std::span(part)));
    ASSERT_EQ(part, content.substr(offset, part.size())) << "round " << round;
    const Tensor plain(content.data(), dtype, dims);
    const Tensor copy = tensor.clone();
    ASSERT_EQ(Value(copy), Value(plain));
    ASSERT_EQ(Value(tensor), Value(plain));
  }
}

TEST(Tensor, KeepsAShapeOfAnyLengthThroughCopiesAndMoves) {
  const std::array<int, 1> one = {7};
  Tensor assigned;
  for (const std::size_t rank : {1U, 2U, 3U, 9U, 2U}) {
    const std::vector<std::int64_t> dims(rank, 2);
    const std::vector<std::int64_t> strides(rank, 0);
    const Tensor original(one.data(), DType::int32, dims, strides);
    assigned = original;
    Tensor moved = std::move(assigned);
    assigned = std::move(moved);
    EXPECT_TRUE(std::ranges::equal(assigned.dims(), dims));
    EXPECT_TRUE(std::ranges::equal(assigned.strides(), strides));
    EXPECT_TRUE(assigned.is_same(original));
    EXPECT_EQ(assigned.clone().values<int>().back(), 7);
  }
}

TEST(Tensor, ADeferredOneAsksItsSource) {
  const Tensor tensor(std::make_shared<CountingSource>(), DType::uint8, {2, 2});
  EXPECT_EQ(tensor.data(), nullptr);
  EXPECT_FALSE(tensor.is_contiguous());
  const Tensor copy = tensor.clone();
  EXPECT_TRUE(std::ranges::equal(copy.values<std::uint8_t>(), std::array{0, 1, 2, 3}));
}

TEST(Tensor, PackedElementsFillWholeBytes) {
  EXPECT_EQ(Tensor::zeros(DType::float4_e2m1fn, {3, 2}).byte_size(), 3U);
  EXPECT_EQ(Tensor::zeros(DType::float6_e2m3fn, {12}).byte_size(), 9U);
  EXPECT_THAT(error_of([] { return Tensor::zeros(DType::float4_e2m1fn, {3}); }),
              Says("whole bytes"));
}

TEST(Tensor, RefusesBadDims) {
  const std::array<int, 4> numbers{};
  const auto fault = [&](Dims dims, Dims strides = {}) {
    return error_of([&] { return Tensor(numbers.data(), DType::int32, dims, strides); });
  };
  EXPECT_THAT(fault({-1}), Says("a dim is negative"));
  EXPECT_THAT(fault({1LL << 32, 1LL << 32}), Says("overflow"));
  EXPECT_THAT(fault({0, 1LL << 62}), Says("overflow"));
  EXPECT_THAT(fault({2, 2}, {4}), Says("one stride per dim"));
  EXPECT_FALSE(fault(std::vector<std::int64_t>(kMaxRank, 1)).error);
  EXPECT_THAT(fault(std::vector<std::int64_t>(kMaxRank + 1, 1)),
              HasCode(ErrorCode::limit_exceeded));
  EXPECT_THAT(error_of([&] { return Tensor(numbers, {2, 3}); }), Says("need 6 elements, not 4"));
}

TEST(Tensor, RefusesAccessThatWouldBeWrong) {
  const std::array<int, 4> numbers{};
  const Tensor tensor(numbers, {4});
  const Tensor strided(numbers.data(), DType::int32, {2}, {8});
  const Tensor misaligned(std::as_bytes(std::span(numbers)).data() + 1, DType::int32, {2});
  EXPECT_THAT(error_of([&] { return tensor.values<const float>(); }), Says("int32, not float32"));
  EXPECT_THAT(error_of([&] { return tensor.values<int>(); }), Says("read-only"));
  EXPECT_THAT(error_of([&] { return strided.values<const int>(); }), Says("clone()"));
  EXPECT_THAT(error_of([&] { return misaligned.values<const int>(); }), Says("clone()"));
  std::array<std::byte, 2> out{};
  EXPECT_THAT(error_of([&] { tensor.read(15, out); }), Says("past the end"));
  EXPECT_THAT(error_of([&] { tensor.read(UINT64_MAX, out); }), Says("past the end"));
}

}  // namespace
}  // namespace nestbuf::test
