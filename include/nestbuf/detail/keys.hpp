#pragma once

// The keys of users' maps as the format's keys, and back. A key that the format lacks gets the
// substitute that Python gives it: a large integer its hex text, and a `Scalar` its value.

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/scalars.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/key.hpp"

namespace nestbuf::detail {

/// For a number past int64. The result borrows from `scratch`.
[[nodiscard]] NESTBUF_API KeyView large_key(std::uint64_t number, Arena& scratch);
[[nodiscard]] NESTBUF_API std::optional<std::uint64_t> from_large_key(KeyView key);
/// Each result borrows from the argument. A value is null for a key that is no number or text.
[[nodiscard]] NESTBUF_API KeyView key_of_scalar(const Value& value);
[[nodiscard]] NESTBUF_API Value scalar_of_key(KeyView key);

template <class K>
concept Time = Duration<K> || TimePoint<K>;

template <class K>
concept WideUnsigned = std::unsigned_integral<K> && sizeof(K) == 8;

/// Whether `test` holds for each item of a tuple-like type.
template <class K, class Test>
constexpr bool all_items(Test test) noexcept {
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return (test(Tag<std::remove_cvref_t<std::tuple_element_t<kIndex, K>>>()) && ...);
  }(std::make_index_sequence<std::tuple_size_v<K>>());
}

/// A time is no item of a tuple, where nothing would check its unit.
template <class K>
constexpr bool is_key() noexcept {
  if constexpr (TupleLike<K>) {
    return all_items<K>([]<class Item>(Tag<Item>) { return is_key<Item>() && !Time<Item>; });
  } else {
    return std::is_enum_v<K> || std::convertible_to<const K&, KeyView> ||
           (HasScalar<K> && (Time<K> || FileName<K>));
  }
}

/// Whether Python can make the key again from a substitute, which is never a tuple of tuples.
template <class K>
constexpr bool is_flat_key() noexcept {
  if constexpr (TupleLike<K>) {
    return all_items<K>(
        []<class Item>(Tag<Item>) { return !TupleLike<Item> && is_flat_key<Item>(); });
  } else {
    return HasScalar<K> || LeafLike<K>;
  }
}

template <class K>
bool is_substituted(const K& key) noexcept {
  if constexpr (HasScalar<K>) {
    return true;
  } else if constexpr (std::is_enum_v<K>) {
    return is_substituted(enum_number(key));
  } else if constexpr (WideUnsigned<K>) {
    return key >> 63 != 0;
  } else if constexpr (TupleLike<K>) {
    return std::apply([](const auto&... items) { return (is_substituted(items) || ...); }, key);
  } else {
    return false;
  }
}

/// The result borrows from `key` and `scratch`.
template <class K>
KeyView to_key(const K& key, Arena& scratch) {
  if constexpr (HasScalar<K>) {
    return key_of_scalar(Scalar<K>::write(key, scratch));
  } else if constexpr (std::is_enum_v<K>) {
    return to_key(enum_number(key), scratch);
  } else if constexpr (WideUnsigned<K>) {
    return is_substituted(key) ? large_key(key, scratch) : key;
  } else if constexpr (std::convertible_to<const K&, KeyView>) {
    return key;
  } else {
    const auto join = [&](const auto&... items) {
      return Key::tuple({Key(to_key(items, scratch))...});
    };
    return scratch.make<Key>(std::apply(join, key));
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
  if constexpr (HasScalar<K>) {
    try {
      return Scalar<K>::read(scalar_of_key(key), false);
    } catch (const UsageError&) {
      return std::nullopt;
    }
  } else if constexpr (std::same_as<K, Key>) {
    return Key(key);
  } else if constexpr (std::same_as<K, std::string>) {
    if (key.kind() == KeyKind::string) return K(key.as_string());
  } else if constexpr (std::same_as<K, bool>) {
    if (key.kind() == KeyKind::boolean) return key.as_bool();
  } else if constexpr (std::is_enum_v<K>) {
    if (const auto number = from_key<EnumBase<K>>(key)) return static_cast<K>(*number);
  } else if constexpr (std::integral<K>) {
    if constexpr (WideUnsigned<K>) {
      if (key.kind() == KeyKind::string) return from_large_key(key);
    }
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

}  // namespace nestbuf::detail
