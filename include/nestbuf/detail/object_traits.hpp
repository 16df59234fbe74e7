#pragma once

// Which C++ types are which parts of a nest, and how blank objects are made.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <variant>
#include <vector>

#include "nestbuf/conversion.hpp"
#include "nestbuf/dtype.hpp"
#include "nestbuf/enum.hpp"
#include "nestbuf/leaf.hpp"
#include "nestbuf/struct.hpp"
#include "nestbuf/tensor.hpp"

namespace nestbuf::detail {

template <class T, template <class...> class Template>
inline constexpr bool kIsInstance = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIsInstance<Template<Args...>, Template> = true;

/// Plain `char` is signed on some machines only, so it has no one dtype.
template <class T>
concept Number = Element<T> && !std::same_as<T, char> && (!std::integral<T> || sizeof(T) <= 8);

/// An item of a `std::vector<bool>` or a `std::bitset`, in a copy where it has an address. A saved
/// tensor may give it any byte.
enum class Bit : std::uint8_t {};

/// Another class that makes a `Value`, being derived from one of these or convertible to one, would
/// lose what it adds.
template <class T>
concept PlainValue =
    ValueLike<T> && (!std::is_class_v<T> || std::same_as<T, Value> || std::same_as<T, Tensor> ||
                     std::same_as<T, TensorSpec> || kIsInstance<T, std::basic_string> ||
                     std::same_as<T, std::string_view> || kIsInstance<T, std::complex>);

template <class T>
concept LeafLike = HasLeafTraits<T> || std::is_enum_v<T> || PlainValue<std::remove_const_t<T>>;

/// It owns one object, which `new` made.
template <class T>
concept UniquePointer = std::same_as<T, std::unique_ptr<typename T::element_type>>;

template <class T>
concept OptionalLike = kIsInstance<T, std::optional> || UniquePointer<T>;

template <class T>
using ContentOf = std::remove_reference_t<decltype(*std::declval<std::remove_const_t<T>&>())>;

template <class T>
concept TupleLike = requires { std::tuple_size<T>::value; };

template <class... Args>
std::map<Args...> standard_map(const std::map<Args...>&);
template <class... Args>
std::unordered_map<Args...> standard_map(const std::unordered_map<Args...>&);

/// Derived from a standard map, with members that files and cache keys would lose.
template <class T>
concept ExtendsMap = sizeof(detail::standard_map(std::declval<T&>())) < sizeof(T);

template <class T>
concept MapLike =
    std::ranges::forward_range<T> && !ExtendsMap<T> && requires(T& map, typename T::key_type key) {
      typename T::mapped_type;
      map.at(key);
    };

/// Known to be no more than its items. Another class with `begin` and `end`, a matrix say, may hold
/// state that files and cache keys would lose.
template <class T>
inline constexpr bool kIsPlainSequence =
    std::is_array_v<T> || std::ranges::enable_view<T> || kIsInstance<T, std::vector> ||
    kIsInstance<T, std::deque> || kIsInstance<T, std::list>;
template <class Item, std::size_t kSize>
inline constexpr bool kIsPlainSequence<std::array<Item, kSize>> = true;

/// Its items have addresses, which rules out `std::vector<bool>` and computed ranges.
template <class T>
concept SequenceLike =
    kIsPlainSequence<std::remove_const_t<T>> && std::ranges::forward_range<T> &&
    std::ranges::sized_range<T> && std::is_lvalue_reference_v<std::ranges::range_reference_t<T>>;

template <class T, class Item = std::ranges::range_value_t<T>>
concept ContiguousNumbers =
    std::ranges::contiguous_range<T> && ((Number<Item> && !std::same_as<Item, bool>) ||
                                         std::same_as<Item, std::byte> || std::same_as<Item, Bit>);

template <class T>
constexpr DType number_dtype() noexcept {
  if constexpr (std::same_as<const T, const Bit>) {
    return DType::boolean;
  } else if constexpr (std::is_enum_v<T>) {
    return dtype_of<std::underlying_type_t<T>>;
  } else {
    return dtype_of<T>;
  }
}

/// A map or set with no items, which orders and allocates them as `model` does.
template <class T>
auto empty_like(const T& model) {
  if constexpr (requires { T(model.key_comp(), model.get_allocator()); }) {
    return T(model.key_comp(), model.get_allocator());
  } else if constexpr (requires {
                         T(0, model.hash_function(), model.key_eq(), model.get_allocator());
                       }) {
    return T(0, model.hash_function(), model.key_eq(), model.get_allocator());
  } else if constexpr (requires { T(model.key_comp()); }) {
    return T(model.key_comp());
  } else {
    return T();
  }
}

/// Gives a standard map or set the items of one that `empty_like` made for it.
template <class T>
void take_items(T& self, T& staged) {
  if constexpr (
      requires { requires std::swappable<typename T::key_compare>; } ||
      requires {
        requires std::swappable<typename T::hasher> && std::swappable<typename T::key_equal>;
      }) {
    self.swap(staged);
  } else {
    self.clear();
    self.merge(staged);
  }
}

/// Empty unless `T` is saved as a record.
template <class T>
constexpr std::string_view struct_name() noexcept {
  if constexpr (DeclaredStruct<T> && !HasConversion<T>) {
    return nestbuf_fields(Tag<T>()).type_name;
  } else {
    return {};
  }
}

/// `Blank<T>::make()`, where it exists, gives an object that a restore can fill.
template <class T>
struct Blank {};

template <class T>
concept HasBlank = requires { Blank<T>::make(); };

// Not `std::default_initializable`, which an aggregate is not if a member's constructor is
// explicit.
template <std::constructible_from T>
struct Blank<T> {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): a restore then overwrites it.
  static T make() { return T(); }
};

template <HasConversion T>
  requires(!std::constructible_from<T>) && HasBlank<StateOf<T>>
struct Blank<T> {
  static T make() { return Conversion<T>::from_state(Blank<StateOf<T>>::make()); }
};

}  // namespace nestbuf::detail
