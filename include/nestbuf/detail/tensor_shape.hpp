#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace nestbuf::detail {

// A tensor's dims, and then any strides. A state may have a million tensors, so this holds only as
// many numbers in place as a convolution's weights or a strided matrix need.
class TensorShape {
 public:
  using Numbers = std::span<const std::int64_t>;

  TensorShape() = default;
  // There are at most `kMaxRank` dims, and as many strides or none.
  TensorShape(Numbers dims, Numbers strides)
      : rank_(static_cast<std::uint8_t>(dims.size())),
        size_(static_cast<std::uint8_t>(dims.size() + strides.size())) {
    if (is_large()) numbers_.large = new std::int64_t[size_];
    std::int64_t* const out = is_large() ? numbers_.large : numbers_.small.data();
    std::ranges::copy(strides, std::ranges::copy(dims, out).out);
  }
  TensorShape(const TensorShape& other)
      : numbers_(other.numbers_), rank_(other.rank_), size_(other.size_) {
    if (!is_large()) return;
    numbers_.large = new std::int64_t[size_];
    std::copy_n(other.numbers_.large, size_, numbers_.large);
  }
  TensorShape(TensorShape&& other) noexcept
      : numbers_(other.numbers_), rank_(other.rank_), size_(other.size_) {
    if (is_large()) other.rank_ = other.size_ = 0;
  }
  TensorShape& operator=(TensorShape other) noexcept {
    std::swap(numbers_, other.numbers_);
    std::swap(rank_, other.rank_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~TensorShape() {
    if (is_large()) delete[] numbers_.large;
  }

  [[nodiscard]] Numbers dims() const noexcept { return {data(), rank_}; }
  [[nodiscard]] Numbers strides() const noexcept { return {data() + rank_, data() + size_}; }
  [[nodiscard]] bool has_strides() const noexcept { return size_ > rank_; }

 private:
  static constexpr std::size_t kInPlace = 4;

  union Storage {
    std::array<std::int64_t, kInPlace> small;
    std::int64_t* large;
  };

  [[nodiscard]] bool is_large() const noexcept { return size_ > kInPlace; }
  [[nodiscard]] const std::int64_t* data() const noexcept {
    return is_large() ? numbers_.large : numbers_.small.data();
  }

  Storage numbers_ = {};
  std::uint8_t rank_ = 0;
  std::uint8_t size_ = 0;
};

}  // namespace nestbuf::detail
