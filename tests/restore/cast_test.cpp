#include "restore/cast.hpp"

#include <bit>
#include <chrono>
#include <cmath>
#include <complex>
#include <cstdint>
#include <limits>
#include <optional>

#include "nestbuf/detail/scalars.hpp"
#include "restore/helpers.hpp"
#include "restore/small_float.hpp"

namespace nestbuf::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class To, class From>
std::optional<To> converted(From number, DType to = dtype_of<To>, DType from = dtype_of<From>) {
  To out{};
  if (detail::cast_elements(from, reinterpret_cast<const std::byte*>(&number), to,
                            reinterpret_cast<std::byte*>(&out), 1) == 0) {
    return std::nullopt;
  }
  return out;
}

TEST(Cast, HappensOnlyOnRequestAndIsReported) {
  const Nest<> saved = dict({{"w", row<double>({0.5, 0.1})}, {"n", 3.0}});
  Nest<> state = dict({{"w", row({0, 0})}, {"n", 0}});
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(stored(saved), state); }),
              Says("w: saved float64[2], the template has float32[2] (allow a cast"));
  EXPECT_EQ(to_string(restore(stored(saved), state, {.cast = true})),
            "2 leaves matched\n  cast: w\n  cast: n");
  EXPECT_EQ(state, dict({{"w", row({0.5F, 0.1F})}, {"n", 3}}));
}

TEST(Cast, AnElementThatDoesNotFitStopsAllBeforeAnyChange) {
  const Reader saved = stored(list({row({1}), row({1, 300}), row({0.5})}));
  const auto blank = [] { return list({row({0}), row<std::int8_t>({0, 0}), row<int>({0})}); };
  Nest<> state = blank();
  RestoreOptions options = {.allow_mismatched = true, .cast = true, .verify_first = false};
  const auto lists_both = AllOf(Says("1: saved element 1 does not fit int8"),
                                Says("2: saved element 0 does not fit int32"));
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(saved, state, options); }), lists_both);
  EXPECT_THAT(error_of<RestoreError>([&] { return load_like(saved, state, options); }), lists_both);
  EXPECT_EQ(state, blank());
  options.dry_run = true;
  const RestoreReport report = restore(saved, state, options);
  EXPECT_FALSE(report.ok);
  EXPECT_EQ(report.restored, 1);
  EXPECT_THAT(report.cast, ::testing::IsEmpty());
}

TEST(Cast, IntegersNeverWrapOrRound) {
  using Int = std::numeric_limits<std::int64_t>;
  EXPECT_EQ(converted<std::uint64_t>(Int::max()), Int::max());
  EXPECT_EQ(converted<std::int64_t>(-0x1p63), Int::min());
  EXPECT_EQ(converted<std::int8_t>(-128), -128);
  EXPECT_EQ(converted<bool>(1.0), true);
  EXPECT_FALSE(converted<std::int64_t>(std::uint64_t{1} << 63));
  EXPECT_FALSE(converted<std::int64_t>(0x1p63));
  EXPECT_FALSE(converted<std::uint32_t>(-1));
  EXPECT_FALSE(converted<int>(std::nan("")));
  EXPECT_FALSE(converted<bool>(2));
}

TEST(Cast, FloatsRoundButNeverOverflow) {
  EXPECT_EQ(converted<float>(1e-300), 0);
  EXPECT_EQ(converted<float>(-kInfinity), -kInfinity);
  EXPECT_FALSE(converted<float>(1e300));
  EXPECT_EQ(converted<std::uint16_t>(65519.0, DType::float16), 0x7BFF);
  EXPECT_FALSE(converted<std::uint16_t>(65520.0, DType::float16));
  EXPECT_EQ(converted<std::uint16_t>(3.140625F, DType::bfloat16), 0x4049);
  EXPECT_EQ(converted<std::uint8_t>(448, DType::float8_e4m3fn), 0x7E);
  EXPECT_FALSE(converted<std::uint8_t>(kInfinity, DType::float8_e4m3fn));
  EXPECT_EQ(converted<float>(std::uint8_t{130}, DType::float32, DType::float8_e8m0fnu), 8);
  EXPECT_EQ(converted<std::complex<float>>(std::complex(1.0, 0.1)), std::complex(1.0F, 0.1F));
}

TEST(Cast, ALargeIntegerIsRoundedOnce) {
  // Just above halfway between two bfloat16s, by less than a double can tell.
  const std::int64_t number = (std::int64_t{1} << 60) + (std::int64_t{1} << 52) + 1;
  EXPECT_EQ(converted<std::uint16_t>(number, DType::bfloat16), 0x5D81);
}

TEST(Cast, SomeDtypesHaveNone) {
  const auto fault = [](DType from, DType to) {
    return trial(leaf(Tensor::zeros(from, {4})), leaf(Tensor::zeros(to, {4})), {.cast = true});
  };
  EXPECT_THAT(fault(DType::complex64, DType::float32), HasSubstr("mismatched"));
  EXPECT_THAT(fault(DType::float4_e2m1fn, DType::float32), HasSubstr("mismatched"));
  EXPECT_EQ(fault(DType::float4_e2m1fn, DType::float4_e2m1fn), "1 leaf matched");
}

TEST(Cast, EverySmallFloatRoundsToNearestEven) {
  for (auto dtype = DType::float16; dtype < DType::float6_e2m3fn;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    const auto format = detail::SmallFloat::of(dtype);
    if (!format) continue;
    SCOPED_TRACE(dtype_name(dtype));
    EXPECT_TRUE(std::isnan(format->decode(*format->encode(std::nan("")))));
    for (unsigned bits = 0; bits < format->largest; ++bits) {
      const double high = format->decode(bits + 1);
      const double middle = (format->decode(bits) + high) / 2;
      ASSERT_EQ(format->encode(-high), format->sign | (bits + 1));
      ASSERT_EQ(format->encode(middle), bits + (bits % 2));
      ASSERT_EQ(format->encode(std::nextafter(middle, 0)), bits);
      ASSERT_EQ(format->encode(std::nextafter(middle, kInfinity)), bits + 1);
    }
  }
}

// With the 64 digits of x86's `long double`, the first would pass for exact, and the second would
// lie halfway between two doubles.
TEST(Cast, ATimeIsRoundedOnce) {
  const auto seconds = [](std::int64_t nanoseconds, bool may_cast) {
    static constexpr LeafType kType = {"numpy.timedelta64[ns]"};
    const Value saved = Value(nanoseconds).with_type(kType);
    return detail::Scalar<std::chrono::duration<double>>::read(saved, may_cast).count();
  };
  EXPECT_THAT(error_of([&] { return seconds(1'700'000'000'000'002'861, false); }),
              Says("allow a cast"));
  EXPECT_EQ(seconds(1'700'000'000'000'007'987, true), 0x1.954fc40000021p+30);
  EXPECT_EQ(seconds(-1'700'000'000'000'007'987, true), -0x1.954fc40000021p+30);
  EXPECT_EQ(seconds(1'700'000'000'500'000'000, false), 1'700'000'000.5);
}

TEST(Cast, ACastTensorCanBeReadFromAnyByte) {
  std::vector<std::byte> middle(6);
  detail::cast_tensor(row<std::uint8_t>({1, 2, 3}), DType::int32).read(3, middle);
  EXPECT_THAT(elements_of<std::uint8_t>(Tensor(middle.data(), DType::uint8, {6})),
              ElementsAre(0, 2, 0, 0, 0, 3));
}

}  // namespace
}  // namespace nestbuf::test
