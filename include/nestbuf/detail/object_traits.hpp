#pragma once

// Which C++ types are which parts of a nest, and how their keys and blank objects are made.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <tuple>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "nestbuf/conversion.hpp"
#include "nestbuf/dtype.hpp"
#include "nestbuf/key.hpp"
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

/// Another class that makes a `Value`, being derived from one of these or convertible to one, would
/// lose what it adds.
template <class T>
concept PlainValue =
    ValueLike<T> && (!std::is_class_v<T> || std::same_as<T, Value> || std::same_as<T, Tensor> ||
                     std::same_as<T, TensorSpec> || kIsInstance<T, std::basic_string> ||
                     std::same_as<T, std::string_view> || kIsInstance<T, std::complex>);

template <class T>
concept LeafLike = HasLeafTraits<T> || std::is_enum_v<T> || PlainValue<std::remove_const_t<T>>;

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
    std::ranges::contiguous_range<T> &&
    ((Number<Item> && !std::same_as<Item, bool>) || std::same_as<Item, std::byte>);

template <class T>
constexpr DType number_dtype() noexcept {
  if constexpr (std::is_enum_v<T>) {
    return dtype_of<std::underlying_type_t<T>>;
  } else {
    return dtype_of<T>;
  }
}

/// Widened, since an enum may be based on `char` or `bool`.
template <class E>
constexpr auto enum_number(E value) noexcept {
  using Wide =
      std::conditional_t<std::is_signed_v<std::underlying_type_t<E>>, std::int64_t, std::uint64_t>;
  return static_cast<Wide>(value);
}

/// The result borrows from `key` and `scratch`.
template <class K>
KeyView to_key(const K& key, Arena& scratch) {
  if constexpr (std::is_enum_v<K>) {
    return enum_number(key);
  } else if constexpr (std::convertible_to<const K&, KeyView>) {
    return key;
  } else if constexpr (TupleLike<K>) {
    const auto join = [&](const auto&... items) {
      return Key::tuple({Key(to_key(items, scratch))...});
    };
    return scratch.make<Key>(std::apply(join, key));
  } else {
    static_assert(TupleLike<K>,
                  "nestbuf: a map's key must be a string, number, enum, or a tuple of those");
    return {};
  }
}

template <class K>
std::optional<K> from_key(KeyView key);

template <class K, std::size_t... kIndex>
std::optional<K> from_tuple_key(KeyView key, std::index_sequence<kIndex...>) {
  if (key.kind() != KeyKind::tuple) return std::nullopt;
  const std::vector<KeyView> items = key.as_tuple();
  if (items.size() != sizeof...(kIndex)) return std::nullopt;
  const auto parts = std::make_tuple(from_key<std::tuple_element_t<kIndex, K>>(items[kIndex])...);
  if (!(std::get<kIndex>(parts) && ...)) return std::nullopt;
  return K{*std::get<kIndex>(parts)...};
}

/// None unless a `K` can hold exactly this key, and own it.
template <class K>
std::optional<K> from_key(KeyView key) {
  if constexpr (std::same_as<K, Key>) {
    return Key(key);
  } else if constexpr (std::same_as<K, std::string>) {
    if (key.kind() == KeyKind::string) return K(key.as_string());
  } else if constexpr (std::same_as<K, bool>) {
    if (key.kind() == KeyKind::boolean) return key.as_bool();
  } else if constexpr (std::is_enum_v<K>) {
    if (const auto number = from_key<std::underlying_type_t<K>>(key))
      return static_cast<K>(*number);
  } else if constexpr (std::integral<K>) {
    if (key.kind() != KeyKind::integer || (std::is_unsigned_v<K> && key.as_int() < 0)) return {};
    const auto number = static_cast<K>(key.as_int());
    if (static_cast<std::int64_t>(number) == key.as_int()) return number;
  } else if constexpr (std::floating_point<K>) {
    if (key.kind() != KeyKind::floating) return std::nullopt;
    const auto number = static_cast<K>(key.as_float());
    if (number == key.as_float()) return number;
  } else if constexpr (TupleLike<K>) {
    return from_tuple_key<K>(key, std::make_index_sequence<std::tuple_size_v<K>>());
  }
  return std::nullopt;
}

/// `Blank<T>::make()`, where it exists, gives an object that a restore can fill.
template <class T>
struct Blank {};

template <class T>
concept HasBlank = requires { Blank<T>::make(); };

template <std::default_initializable T>
struct Blank<T> {
  static T make() { return T(); }
};

template <HasConversion T>
  requires(!std::default_initializable<T>) && HasBlank<StateOf<T>>
struct Blank<T> {
  static T make() { return Conversion<T>::from_state(Blank<StateOf<T>>::make()); }
};

}  // namespace nestbuf::detail
