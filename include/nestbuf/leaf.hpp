#pragma once

// How leaves of other types become `Value`s, for hashing, saving and printing.

#include <concepts>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/tensor.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf {

/// Specialize this to make your own class a leaf. `view` returns a `Tensor` or a `Value` that
/// borrows from its argument:
///
///     template <> struct nestbuf::LeafTraits<Matrix> {
///       static Tensor view(auto& m) { return {m.elements, {m.rows, m.columns}}; }
///     };
template <class T>
struct LeafTraits {};

namespace detail {
template <class T>
concept HasLeafTraits = requires(const T& leaf) { LeafTraits<std::remove_const_t<T>>::view(leaf); };
}  // namespace detail

/// A type whose leaves can be hashed and saved: one that has `LeafTraits`, or else makes a `Value`.
template <class T>
concept ValueLike = detail::HasLeafTraits<T> || std::constructible_from<Value, const T&>;

/// What a function given to `map_structure` returns when some results are new tensors or strings
/// and others are existing values. The result is a `Nest<Value>`.
class OwnedValue {
 public:
  template <class V>
    requires std::convertible_to<const V&, Value>
  OwnedValue(const V& value) : held_(std::in_place_type<Value>, value) {}
  OwnedValue(Tensor tensor) : held_(std::move(tensor)) {}
  OwnedValue(TensorSpec spec) : held_(std::move(spec)) {}
  OwnedValue(std::string text) : held_(std::move(text)) {}

  /// Borrows from this object.
  [[nodiscard]] Value view() const {
    return std::visit([](const auto& held) { return Value(held); }, held_);
  }

 private:
  std::variant<Value, Tensor, TensorSpec, std::string> held_;
};

template <>
struct LeafTraits<OwnedValue> {
  static Value view(const OwnedValue& leaf) { return leaf.view(); }
};

namespace detail {

struct ValueAccess {
  static bool borrows(const Value& value) noexcept { return value.borrows_; }
  static const LeafType* type(const Value& value) noexcept { return value.type_; }
  /// The first 8 bytes of a value that does not borrow.
  static std::uint64_t word(const Value& value) noexcept { return value.words_[0]; }
  static Value make(ValueKind kind, std::uint64_t word, const LeafType* type) noexcept {
    Value value;
    value.kind_ = kind;
    value.type_ = type;
    value.words_[0] = word;
    return value;
  }
  static Value make(ValueKind kind, const SharedText& text) noexcept {
    Value value(kind, &text, 0);
    value.shared_ = true;
    return value;
  }
  static const SharedText* shared_text(const Value& value) noexcept {
    return value.shared_ ? static_cast<const SharedText*>(value.borrowed_.address) : nullptr;
  }
  static bool is_borrowed_copy(const Value& value) noexcept { return value.borrowed_copy_; }
  static void mark_borrowed_copy(Value& value) noexcept { value.borrowed_copy_ = true; }
  static void repoint(Value& value, const void* address) noexcept {
    value.borrowed_.address = address;
  }
};

/// The result borrows from `leaf` and `scratch`.
template <ValueLike T>
Value to_value(const T& leaf, Arena& scratch) {
  if constexpr (!HasLeafTraits<T>) {
    return Value(leaf);
  } else if constexpr (std::same_as<decltype(LeafTraits<T>::view(leaf)), Value>) {
    return LeafTraits<T>::view(leaf);
  } else {
    using View = std::remove_cvref_t<decltype(LeafTraits<T>::view(leaf))>;
    return Value(scratch.make<View>(LeafTraits<T>::view(leaf)));
  }
}

/// Values come back as they are; other leaves are converted into `scratch`.
template <ValueLike T>
std::span<const Value> to_values(std::span<T> leaves, Arena& scratch) {
  if constexpr (std::same_as<const T, const Value>) {
    return leaves;
  } else {
    return scratch.generate<Value>(leaves.size(),
                                   [&](std::size_t i) { return to_value(leaves[i], scratch); });
  }
}

/// Copies what values borrow into an arena.
class NESTBUF_API ValueKeeper {
 public:
  explicit ValueKeeper(Arena& arena) noexcept : arena_(&arena) {}

  template <ValueLike T>
  [[nodiscard]] Value keep(const T& leaf) {
    if constexpr (std::is_arithmetic_v<T> && !HasLeafTraits<T>) {
      return Value(leaf);  // Made in place: a number borrows nothing.
    } else if constexpr (!HasLeafTraits<T>) {
      const Value value(leaf);
      return ValueAccess::borrows(value) || ValueAccess::type(value) != nullptr ? copy(value)
                                                                                : value;
    } else {
      const auto& view = LeafTraits<T>::view(leaf);
      return keep(view);
    }
  }

  /// `kept`, but a tensor that borrows its elements gets this owner.
  [[nodiscard]] Value with_owner(const Value& kept, const std::shared_ptr<const void>& owner);

 private:
  [[nodiscard]] Value copy(Value value);
  [[nodiscard]] Value copy_contents(Value value);

  Arena* arena_;
  const LeafType* last_type_ = nullptr;
};

}  // namespace detail
}  // namespace nestbuf
