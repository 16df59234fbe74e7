#include "restore/cast.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "core/buffer.hpp"
#include "nestbuf/error.hpp"
#include "restore/small_float.hpp"

namespace nestbuf::detail {
namespace {

// Calls `f` with a value of the C++ type that stores a real element.
template <class F>
auto with_storage(DType dtype, F f) {
  switch (dtype) {
    case DType::int8: return f(std::int8_t{});
    case DType::int16: return f(std::int16_t{});
    case DType::int32: return f(std::int32_t{});
    case DType::int64: return f(std::int64_t{});
    case DType::uint32: return f(std::uint32_t{});
    case DType::uint64: return f(std::uint64_t{});
    case DType::float32: return f(float{});
    case DType::float64: return f(double{});
    default: return dtype_bits(dtype) == 16 ? f(std::uint16_t{}) : f(std::uint8_t{});
  }
}

template <class Wide>
void widen(DType dtype, const std::byte* in, std::span<Wide> out) {
  with_storage(dtype, [&]<class T>(T stored) {
    const auto each = [&](auto decode) {
      for (std::size_t i = 0; i < out.size(); ++i) {
        std::memcpy(&stored, in + (i * sizeof stored), sizeof stored);
        out[i] = static_cast<Wide>(decode(stored));
      }
    };
    if constexpr (std::is_unsigned_v<T> && sizeof(T) <= 2) {
      if (const auto format = SmallFloat::of(dtype)) {
        return each([small = *format](T bits) { return small.decode(bits); });
      }
      if (dtype == DType::boolean) return each([](T byte) { return byte != 0; });
      if (dtype == DType::float8_e8m0fnu) {
        return each(
            [](T bits) { return bits == 0xFF ? std::nan("") : std::ldexp(1.0, bits - 127); });
      }
    }
    each([](T number) { return number; });
  });
}

// Keeps a trace of the digits that it drops, so that rounding again is as good as rounding once.
template <class Wide>
double round_to_odd(Wide number) {
  const auto nearest = static_cast<double>(number);
  if constexpr (!std::is_same_v<Wide, double>) {
    if (nearest != number && std::bit_cast<std::uint64_t>(nearest) % 2 == 0) {
      return std::nexttoward(nearest, number);
    }
  }
  return nearest;
}

template <class Wide>
std::size_t narrow_to(DType dtype, std::span<Wide> in, std::byte* out) {
  return with_storage(dtype, [&]<class T>(T stored) {
    const auto each = [&](auto encode) {
      std::size_t i = 0;
      for (; i < in.size() && encode(in[i]); ++i) {
        std::memcpy(out + (i * sizeof stored), &stored, sizeof stored);
      }
      return i;
    };
    if constexpr (std::is_floating_point_v<T>) {
      return each([&](Wide number) {
        stored = static_cast<T>(number);
        return !std::isinf(stored) || std::isinf(number);
      });
    } else {
      if constexpr (std::is_unsigned_v<T> && sizeof(T) <= 2) {
        if (const auto format = SmallFloat::of(dtype)) {
          return each([&, small = *format](Wide number) {
            const auto bits = small.encode(round_to_odd(number));
            stored = static_cast<T>(bits.value_or(0));
            return bits.has_value();
          });
        }
      }
      using Range = std::numeric_limits<T>;
      const Wide end = std::ldexp(Wide{1}, dtype == DType::boolean ? 1 : Range::digits);
      return each([&](Wide number) {
        if (!(number >= static_cast<Wide>(Range::min()) && number < end)) return false;
        stored = static_cast<T>(number);
        return static_cast<Wide>(stored) == number;
      });
    }
  });
}

// `Wide` holds every value of `from` exactly.
template <class Wide>
std::size_t cast_through(DType from, const std::byte* in, DType to, std::byte* out,
                         std::size_t count) {
  std::array<Wide, 256> buffer;
  for (std::size_t done = 0; done < count; done += buffer.size()) {
    const std::span<Wide> block(buffer.data(), std::min(buffer.size(), count - done));
    widen(from, in + (done * dtype_bits(from) / 8), block);
    const std::size_t fitted = narrow_to(to, block, out + (done * dtype_bits(to) / 8));
    if (fitted < block.size()) return done + fitted;
  }
  return count;
}

class CastSource final : public TensorSource {
 public:
  CastSource(Tensor tensor, DType to) : tensor_(std::move(tensor)), to_(to) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const std::size_t in_size = dtype_bits(tensor_.dtype()) / 8;
    const std::size_t out_size = dtype_bits(to_) / 8;
    const std::size_t skipped = offset % out_size;
    const std::size_t count = (skipped + out.size() + out_size - 1) / out_size;
    if (count * out_size != out.size()) {  // The range starts or ends inside an element.
      const auto whole = allocate_buffer(count * out_size);
      read(offset - skipped, {whole.get(), count * out_size});
      std::copy_n(whole.get() + skipped, out.size(), out.begin());
      return;
    }
    const std::uint64_t first = offset / out_size;
    const auto in = allocate_buffer(count * in_size);
    tensor_.read(first * in_size, {in.get(), count * in_size});
    const std::size_t fitted = cast_elements(tensor_.dtype(), in.get(), to_, out.data(), count);
    if (fitted == count) return;
    throw StructureError(ErrorCode::type_mismatch,
                         "saved element " + std::to_string(first + fitted) + " does not fit " +
                             std::string(dtype_name(to_)));
  }

  [[nodiscard]] const Tensor& tensor() const noexcept { return tensor_; }

 private:
  Tensor tensor_;
  DType to_;
};

}  // namespace

ValueKind element_kind(DType dtype) noexcept {
  if (dtype == DType::boolean) return ValueKind::boolean;
  if (dtype <= DType::uint64) return ValueKind::integer;
  const bool complex = dtype == DType::complex64 || dtype == DType::complex128;
  return complex ? ValueKind::complex : ValueKind::floating;
}

bool can_cast(DType from, DType to) noexcept {
  return dtype_bits(from) >= 8 && dtype_bits(to) >= 8 && to != DType::float8_e8m0fnu &&
         (element_kind(from) == ValueKind::complex) == (element_kind(to) == ValueKind::complex);
}

std::size_t cast_elements(DType from, const std::byte* in, DType to, std::byte* out,
                          std::size_t count) {
  if (element_kind(from) == ValueKind::complex) {
    const auto part = [](DType dtype) {
      return dtype == DType::complex64 ? DType::float32 : DType::float64;
    };
    return cast_through<double>(part(from), in, part(to), out, count * 2) / 2;
  }
  const bool wide = from == DType::int64 || from == DType::uint64;
  return (wide ? cast_through<long double> : cast_through<double>)(from, in, to, out, count);
}

Tensor cast_tensor(const Tensor& tensor, DType to) {
  return {std::make_shared<CastSource>(tensor, to), to, tensor.dims()};
}

const Tensor* uncast(const Tensor& tensor) noexcept {
  const auto* const cast = dynamic_cast<const CastSource*>(tensor.source());
  return cast != nullptr ? &cast->tensor() : nullptr;
}

}  // namespace nestbuf::detail
