#pragma once

#include <bit>
#include <complex>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

#include "nestbuf/detail/export.hpp"

namespace nestbuf {

/// Element types. The numbers are part of the file format and of digests.
enum class DType : std::uint8_t {
  boolean = 0,
  int8 = 1,
  int16 = 2,
  int32 = 3,
  int64 = 4,
  uint8 = 5,
  uint16 = 6,
  uint32 = 7,
  uint64 = 8,
  float16 = 9,
  bfloat16 = 10,
  float32 = 11,
  float64 = 12,
  complex64 = 13,
  complex128 = 14,
  float8_e4m3fn = 15,
  float8_e4m3fnuz = 16,
  float8_e5m2 = 17,
  float8_e5m2fnuz = 18,
  float8_e8m0fnu = 19,
  float8_e4m3 = 20,
  float8_e3m4 = 21,
  float8_e4m3b11fnuz = 22,
  // Packed: a tensor of these is contiguous and fills whole bytes.
  float6_e2m3fn = 23,
  float6_e3m2fn = 24,
  float4_e2m1fn = 25,
};

/// The name that NumPy and ml_dtypes use, such as "bool" or "bfloat16". Empty for no dtype.
[[nodiscard]] NESTBUF_API std::string_view dtype_name(DType dtype) noexcept;
[[nodiscard]] NESTBUF_API std::optional<DType> parse_dtype(std::string_view name) noexcept;
/// The bits of one element. Zero for a number that is no dtype.
[[nodiscard]] NESTBUF_API unsigned dtype_bits(DType dtype) noexcept;

/// A C++ type that has a dtype.
template <class T, class U = std::remove_const_t<T>>
concept Element =
    (std::integral<U> && sizeof(U) <= 8) || std::same_as<U, float> || std::same_as<U, double> ||
    std::same_as<U, std::complex<float>> || std::same_as<U, std::complex<double>>;

/// `char` and `wchar_t` count as signed, also on Arm, so that all machines store them alike.
template <Element T>
inline constexpr DType dtype_of = [] {
  if constexpr (std::same_as<const T, const bool>) {
    return DType::boolean;
  } else if constexpr (std::integral<T>) {
    const bool is_signed = std::is_signed_v<T> || std::same_as<const T, const char> ||
                           std::same_as<const T, const wchar_t>;
    const auto first = static_cast<int>(is_signed ? DType::int8 : DType::uint8);
    return static_cast<DType>(first + std::countr_zero(sizeof(T)));
  } else if constexpr (std::floating_point<T>) {
    return sizeof(T) == 4 ? DType::float32 : DType::float64;
  } else {
    return sizeof(T) == 8 ? DType::complex64 : DType::complex128;
  }
}();

}  // namespace nestbuf
