#pragma once

// Copies of a `Tensor` or a `Nest` share their contents. This finds them in an object and gives
// them contents of their own.

#include <atomic>
#include <concepts>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "nestbuf/detail/aggregates.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf::detail {

/// Copies tensors. Those that were the same view of the same elements get one copy.
class NESTBUF_API TensorCopier {
 public:
  /// Contiguous, writable, and the owner of its elements.
  [[nodiscard]] Tensor copy(const Tensor& tensor);
  /// Shares no leaf and no element with `values`.
  [[nodiscard]] Nest<Value> copy(View<const Value> values);

 private:
  std::multimap<const void*, std::pair<Tensor, Tensor>> copies_;  // The original, and its copy.
};

/// Throws `UsageError` if the value borrows text or a tensor, which it could not keep alive.
NESTBUF_API void check_borrows_nothing(const Value& value);

template <class T>
concept Borrows = kIsInstance<T, View> || (std::ranges::view<T> && std::ranges::borrowed_range<T>);

template <class T, int kDepth = 4>
constexpr bool holds_handles() noexcept;

template <class T, int kDepth>
struct NoHandleRule {
  template <class U>
  static constexpr bool kTakes =
      !std::is_base_of_v<U, T> && !holds_handles<std::remove_cv_t<U>, kDepth>();
};

template <class T, int kDepth>
inline constexpr bool kItemsHoldHandles = false;
template <template <class...> class Template, class... Items, int kDepth>
inline constexpr bool kItemsHoldHandles<Template<Items...>, kDepth> =
    (holds_handles<std::remove_cv_t<Items>, kDepth>() || ...);

/// Whether a `Tensor`, a `Nest` or a view is known to lie within a `T`.
template <class T, int kDepth>
constexpr bool holds_handles() noexcept {
  if constexpr (std::same_as<T, Tensor> || kIsInstance<T, Nest> || Borrows<T>) {
    return true;
  } else if constexpr (kDepth == 0 || !std::is_class_v<T> || HasLeafTraits<T>) {
    return false;
  } else if constexpr (kIsPlainSequence<T> || kIsInstance<T, std::optional> || MapLike<T>) {
    return holds_handles<std::remove_cv_t<typename T::value_type>, kDepth - 1>();
  } else if constexpr (TupleLike<T> || kIsInstance<T, std::variant>) {
    return kItemsHoldHandles<T, kDepth - 1>;
  } else if constexpr (std::is_aggregate_v<T>) {
    constexpr std::size_t kCount = most_taken<T, false, 1, 64>();
    return kCount > 0 && !Takes<T, kCount, false, NoHandleRule<T, kDepth - 1>>;
  } else {
    return false;
  }
}

template <class T>
concept TensorLeaf = requires(T& leaf) {
  { LeafTraits<T>::view(leaf) } -> std::convertible_to<Tensor>;
} && std::copyable<T> && !DeclaredStruct<T>;

/// For a class of the user's, which may be a handle whose copies share their elements.
template <bool kStrict, TensorLeaf T>
void unshare_leaf(T& leaf) {
  static std::atomic<bool> copies_are_deep = false;  // Learned from the first that has elements.
  if (copies_are_deep) return;
  const Tensor elements = LeafTraits<T>::view(leaf);
  if (elements.size() == 0 || !elements.is_writable()) return;
  if (T copy = leaf; !elements.is_same(LeafTraits<T>::view(copy))) {
    copies_are_deep = true;
    return;
  }
  if constexpr (requires { LeafTraits<T>::make(elements.dtype(), Dims()); }) {
    if (std::optional<T> made = LeafTraits<T>::make(elements.dtype(), Dims(elements.dims()))) {
      if (const Tensor fresh = LeafTraits<T>::view(*made); fresh.is_contiguous()) {
        elements.read(0, fresh.values<std::byte>());
        leaf = std::move(*made);
        return;
      }
    }
  }
  if (kStrict) {
    throw UsageError(
        "copies of the result share their elements: give its LeafTraits a `make` for contiguous "
        "ones, or call share");
  }
}

template <class T>
concept OwnsStruct = UniquePointer<T> && (DeclaredStruct<typename T::element_type> ||
                                          std::same_as<typename T::element_type, Tensor>);

/// A part that has no copy of its own, such as what a shared pointer leads to, stays shared. With
/// `kStrict`, a tensor or a view that would stay shared is a compile error.
template <bool kStrict, class T>
void unshare(T& object, TensorCopier& copier) {
  [[maybe_unused]] const auto visit = [&](auto& part) { unshare<kStrict>(part, copier); };
  // What a member of reference type refers to is no part of the object.
  [[maybe_unused]] const auto visit_member = [&](auto& member) {
    const void* const address = std::addressof(member);
    const T* const first = std::addressof(object);
    const std::less<const void*> before;
    if (!before(address, first) && before(address, first + 1)) visit(member);
  };
  if constexpr (std::same_as<T, Tensor>) {
    object = copier.copy(object);
  } else if constexpr (std::same_as<T, Nest<Value>>) {
    object = copier.copy(object.view());
  } else if constexpr (std::same_as<T, Value>) {
    if constexpr (kStrict) check_borrows_nothing(object);
  } else if constexpr (kIsInstance<T, Nest>) {
    if constexpr (std::is_copy_constructible_v<typename T::Leaf>) {
      object = T(std::as_const(object).view());
      for (auto& leaf : object.leaves()) visit(leaf);
    }
  } else if constexpr (TensorLeaf<T>) {
    unshare_leaf<kStrict>(object);
  } else if constexpr (DeclaredStruct<T>) {
    for_each_field(object, [&]<class Got>(auto /*field*/, [[maybe_unused]] Got&& member) {
      if constexpr (std::is_lvalue_reference_v<Got>) visit_member(member);
    });
  } else if constexpr (kIsInstance<T, std::optional> || OwnsStruct<T>) {
    if (object) visit(*object);
  } else if constexpr (kIsInstance<T, std::variant>) {
    std::visit(visit, object);
  } else if constexpr (MapLike<T>) {
    for (auto&& [key, item] : object) visit(item);
  } else if constexpr (SequenceLike<T> && !std::ranges::view<T> && !std::is_const_v<T>) {
    if constexpr (!std::is_scalar_v<std::ranges::range_value_t<T>>) {
      for (auto& item : object) visit(item);
    }
  } else if constexpr (kIsInstance<T, std::tuple> || kIsInstance<T, std::pair>) {
    std::apply([&](auto&... items) { (visit_member(items), ...); }, object);
  } else if constexpr (kStrict) {
    static_assert(!holds_handles<std::remove_const_t<T>>(),
                  "nestbuf: this result cannot be copied for each caller, as it holds a view, or a "
                  "tensor that is const or in a struct without NESTBUF_STRUCT: change that, or "
                  "call share");
  }
}

}  // namespace nestbuf::detail
