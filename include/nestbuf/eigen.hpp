#pragma once

// Eigen's dense types as tensors, read and written where they lie, in any storage order. No other
// header of nestbuf includes this one. It needs Eigen 3.4 or later.

#include <Eigen/Core>
#include <concepts>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>

#include "nestbuf/dtype.hpp"
#include "nestbuf/leaf.hpp"
#include "nestbuf/tensor.hpp"

namespace nestbuf {
namespace detail {

template <class Derived>
Derived eigen_dense(const Eigen::DenseBase<Derived>&);

/// Not a class that adds members to one.
template <class T>
concept EigenDense = sizeof(detail::eigen_dense(std::declval<const T&>())) == sizeof(T);

template <class Scalar>
constexpr DType eigen_dtype() noexcept {
  if constexpr (std::same_as<Scalar, Eigen::half>) {
    return DType::float16;
  } else if constexpr (std::same_as<Scalar, Eigen::bfloat16>) {
    return DType::bfloat16;
  } else if constexpr (Element<Scalar>) {
    return dtype_of<Scalar>;
  } else {
    static_assert(Element<Scalar>, "nestbuf: this Eigen type's scalar has no dtype");
    return {};
  }
}

constexpr bool fits_eigen(std::int64_t size, int fixed, int most) noexcept {
  return (fixed == Eigen::Dynamic || size == fixed) && (most == Eigen::Dynamic || size <= most);
}

}  // namespace detail

/// A `Matrix`, an `Array`, or a `Map`, `Ref` or block of one. What is a vector at compile time has
/// rank 1, and all else rank 2.
template <detail::EigenDense T>
struct LeafTraits<T> {
  static Tensor view(auto& dense) {
    if constexpr ((T::Flags & Eigen::DirectAccessBit) == 0) {
      static_assert((T::Flags & Eigen::DirectAccessBit) != 0,
                    "nestbuf: this Eigen expression has no elements in memory: call eval()");
      return {};
    } else {
      constexpr DType kDType = detail::eigen_dtype<typename T::Scalar>();
      constexpr Eigen::Index kItem = sizeof(typename T::Scalar);
      if constexpr (T::IsVectorAtCompileTime) {
        return {dense.data(), kDType, {dense.size()}, {dense.innerStride() * kItem}};
      } else {
        return {dense.data(),
                kDType,
                {dense.rows(), dense.cols()},
                {dense.rowStride() * kItem, dense.colStride() * kItem}};
      }
    }
  }

  static std::optional<T> make(DType /*dtype*/, Dims dims)
    requires std::derived_from<T, Eigen::PlainObjectBase<T>>
  {
    if (dims.size() != (T::IsVectorAtCompileTime ? 1 : 2)) return std::nullopt;
    const std::int64_t rows = T::RowsAtCompileTime == 1 ? 1 : dims.front();
    const std::int64_t columns =
        T::ColsAtCompileTime == 1 && T::RowsAtCompileTime != 1 ? 1 : dims.back();
    if (!detail::fits_eigen(rows, T::RowsAtCompileTime, T::MaxRowsAtCompileTime) ||
        !detail::fits_eigen(columns, T::ColsAtCompileTime, T::MaxColsAtCompileTime)) {
      return std::nullopt;
    }
    return T(T::Zero(rows, columns));
  }
};

/// Its coefficients: x, y, z and w.
template <class Scalar, int kOptions>
struct LeafTraits<Eigen::Quaternion<Scalar, kOptions>> {
  static Tensor view(auto& rotation) {
    return {rotation.coeffs().data(), detail::eigen_dtype<Scalar>(), {4}};
  }
};

/// Its matrix.
template <class Scalar, int kDim, int kMode, int kOptions>
struct LeafTraits<Eigen::Transform<Scalar, kDim, kMode, kOptions>> {
  static Tensor view(auto& transform) {
    return LeafTraits<std::remove_cvref_t<decltype(transform.matrix())>>::view(transform.matrix());
  }
};

}  // namespace nestbuf
