#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/tensor_shape.hpp"
#include "nestbuf/digest.hpp"
#include "nestbuf/dtype.hpp"

namespace nestbuf {

/// Dims or strides as an argument: `{2, 3}` or any contiguous range of int64. Borrows.
class Dims : public std::span<const std::int64_t> {
 public:
  /// Lets a braced list mix integer types.
  struct Dim {
    template <std::integral I>
    Dim(I dim) noexcept : value(static_cast<std::int64_t>(dim)) {}
    std::int64_t value;
  };

  Dims() = default;
  Dims(std::initializer_list<Dim> dims) noexcept
      : span(reinterpret_cast<const std::int64_t*>(dims.begin()), dims.size()) {}
  template <std::ranges::contiguous_range R>
    requires std::same_as<std::ranges::range_value_t<R>, std::int64_t>
  Dims(const R& dims) noexcept : span(std::ranges::data(dims), std::ranges::size(dims)) {}
};

/// Supplies the bytes of a tensor that is not in memory: one in a file or on a device, say.
/// Saving and hashing pull them a chunk at a time, from several threads at once.
class NESTBUF_API TensorSource {
 public:
  virtual ~TensorSource();

  /// Fills `out` with the row-major bytes from `offset` on, or throws. The range is in bounds.
  virtual void read(std::uint64_t offset, std::span<std::byte> out) const = 0;

  /// The digest of the bytes (docs/format.md), if it is known without reading them.
  [[nodiscard]] virtual std::optional<Digest> digest() const { return std::nullopt; }
};

/// A handle to an n-dimensional array. It owns its dims; copies share the elements.
///
/// With an `owner`, the elements live as long as any copy of the handle, in a nest or not.
/// Without one they are borrowed, and the caller keeps them alive.
/// Const calls are thread-safe. Bad dims, a wrong element type or layout throw `UsageError`;
/// more than `kMaxRank` dims throw `LimitError`.
class NESTBUF_API Tensor {
 public:
  /// Has no elements: its dtype is float32 and its dims are `{0}`.
  Tensor() : Tensor(static_cast<void*>(nullptr), DType::float32, {0}) {}
  /// Over raw memory. `strides` are in bytes, may be zero or negative, and default to row-major.
  Tensor(const void* data, DType dtype, Dims dims, Dims strides = {},
         std::shared_ptr<const void> owner = {});
  /// The same, and writable.
  Tensor(void* data, DType dtype, Dims dims, Dims strides = {},
         std::shared_ptr<const void> owner = {});
  /// Borrows a vector, array or span, whose size must match `dims`.
  template <std::ranges::contiguous_range R>
    requires std::ranges::borrowed_range<R> && Element<std::ranges::range_value_t<R>>
  Tensor(R&& elements, Dims dims)
      : Tensor(std::ranges::data(elements), dtype_of<std::ranges::range_value_t<R>>, dims) {
    check_size(std::ranges::size(elements));
  }
  /// Takes over a vector, whose size must match `dims`.
  template <Element T>
  Tensor(std::vector<T>&& elements, Dims dims) : Tensor(elements, dims) {
    owner_ = std::make_shared<std::vector<T>>(std::move(elements));
  }
  /// A deferred tensor: it has no `data()`, and `read` asks the source, which it keeps alive.
  Tensor(std::shared_ptr<const TensorSource> source, DType dtype, Dims dims);

  /// A new tensor that owns its elements.
  [[nodiscard]] static Tensor zeros(DType dtype, Dims dims);
  /// A contiguous, writable copy that owns its elements.
  [[nodiscard]] Tensor clone() const;

  [[nodiscard]] DType dtype() const noexcept { return dtype_; }
  [[nodiscard]] std::span<const std::int64_t> dims() const noexcept { return shape_.dims(); }
  /// In bytes. Empty if the layout is row-major.
  [[nodiscard]] std::span<const std::int64_t> strides() const noexcept { return shape_.strides(); }
  /// The number of elements.
  [[nodiscard]] std::uint64_t size() const noexcept;
  [[nodiscard]] std::uint64_t byte_size() const noexcept { return byte_size_; }
  /// Whether `data()` holds the row-major bytes.
  [[nodiscard]] bool is_contiguous() const noexcept { return !shape_.has_strides() && !deferred_; }
  [[nodiscard]] bool is_writable() const noexcept { return writable_; }
  /// The first element. Null if deferred.
  [[nodiscard]] const void* data() const noexcept { return deferred_ ? nullptr : address_; }
  /// Null unless deferred.
  [[nodiscard]] const TensorSource* source() const noexcept {
    return deferred_ ? static_cast<const TensorSource*>(address_) : nullptr;
  }
  /// Null if the elements are borrowed.
  [[nodiscard]] const std::shared_ptr<const void>& owner() const noexcept { return owner_; }

  /// The elements of a contiguous, aligned tensor. A non-const `T` needs a writable one.
  /// `T` matches the dtype, or is `std::byte` for any dtype.
  template <class T>
    requires Element<T> || std::same_as<const T, const std::byte>
  [[nodiscard]] std::span<T> values() const {
    DType wanted = dtype_;
    if constexpr (Element<T>) wanted = dtype_of<T>;
    return {static_cast<T*>(checked_data(wanted, alignof(T), !std::is_const_v<T>)),
            byte_size_ / sizeof(T)};
  }

  /// Copies row-major bytes from `offset` on, whatever the layout. A source's errors pass through.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  /// Whether both are the same view of the same elements: address, dtype, dims and strides.
  [[nodiscard]] bool is_same(const Tensor& other) const noexcept;

 private:
  void check_size(std::size_t elements) const;
  [[nodiscard]] void* checked_data(DType wanted, std::size_t alignment, bool write) const;

  const void* address_;
  std::uint64_t byte_size_;
  std::shared_ptr<const void> owner_;
  [[no_unique_address]] detail::TensorShape shape_;  // The members below lie in its padding.
  DType dtype_;
  bool deferred_ = false;
  bool writable_ = false;
};

/// A dim of a `TensorSpec` that may have any size.
inline constexpr std::int64_t kUnknownDim = -1;

/// Describes tensors without holding one.
struct TensorSpec {
  DType dtype = DType::float32;
  std::optional<std::vector<std::int64_t>> dims = std::nullopt;  ///< None for an unknown rank.
  std::string name = {};

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;
};

}  // namespace nestbuf
