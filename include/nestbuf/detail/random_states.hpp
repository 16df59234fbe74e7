#pragma once

// Random engines and distributions, as the text that the standard has hold their whole state. They
// are known by their members, so that no user parses <random> for our sake.

#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/scalars.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

template <class Class, class Member>
Class class_of(Member Class::*);

/// Not a class that is derived from one, whose own members would be lost.
template <class T>
concept RandomEngine =
    std::same_as<decltype(detail::class_of(&T::discard)), T> && requires(T& engine) {
      engine.seed();
      engine();
    };

/// Those that hold a table of weights read it back with other roundings.
template <class T>
concept RandomDistribution = std::same_as<decltype(detail::class_of(&T::reset)), T> && requires {
  typename T::param_type;
} && !requires { &T::probabilities; } && !requires { &T::densities; };

template <class T>
std::string random_text(const T& object) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out << object;
  return std::move(out).str();
}

/// A run of numbers in an engine's text.
struct StateWords {
  std::size_t count;
  std::uint64_t lowest;
  std::uint64_t highest;
};

/// Takes these runs off the front of `text`, and tells whether each number is in its range.
[[nodiscard]] NESTBUF_API bool take_words(std::string_view& text,
                                          std::initializer_list<StateWords> runs) noexcept;
[[noreturn]] NESTBUF_API void refuse_random_state(const Value& saved);
[[nodiscard]] NESTBUF_API std::string engine_label(std::uint64_t fingerprint);
/// The text of `saved` after its label. Throws `UsageError` unless it has this one.
[[nodiscard]] NESTBUF_API std::string_view text_after_label(const Value& saved,
                                                            std::string_view label);

/// Only the namespace of `T` can supply this name. Other libraries' engines have the same
/// constants as the standard's, but other texts.
template <class T>
concept FromStd = requires(T& object) { as_const(object); };

/// Tells kinds of engine apart by what they draw from one seed, which the standard fixes for every
/// compiler and library. Files hold the result, so it must never change.
template <class T>
std::uint64_t engine_fingerprint() {
  std::uint64_t print = 0;
  const auto add = [&](auto number) {
    if constexpr (std::is_floating_point_v<decltype(number)>) {
      print ^= std::bit_cast<std::uint64_t>(static_cast<double>(number));
    } else {
      print ^= static_cast<std::uint64_t>(number);
    }
    print = std::rotl(print * 0x9E37'79B9'7F4A'7C15, 32);
  };
  T engine;  // NOLINT(cert-msc32-c, cert-msc51-cpp): it is to draw the same each time.
  // Another library's engine may take its default seed from the system.
  if constexpr (requires { engine.seed(typename T::result_type{1}); }) {
    engine.seed(typename T::result_type{1});  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  }
  for (int draw = 0; draw < 1024; ++draw) add(engine());
  // What an adaptor discards may show only after more draws than these.
  if constexpr (FromStd<T> && requires { engine.base(); }) {
    add(engine_fingerprint<std::remove_cvref_t<decltype(engine.base())>>());
    if constexpr (requires { T::used_block; }) {
      add(T::block_size);
      add(T::used_block);
    }
  }
  return print;
}

/// What comes before the text of a state. A distribution draws other numbers in each standard
/// library, and so has no label.
template <class T>
std::string random_label() {
  if constexpr (RandomEngine<T>) {
    static const std::uint64_t fingerprint = engine_fingerprint<T>();
    return engine_label(fingerprint);
  } else {
    return {};
  }
}

/// The `operator>>` of a standard engine takes any numbers, and the engine then indexes its tables
/// with them, or loops without end. An adaptor's text starts with that of its base.
template <class T>
bool is_sound_engine(const T& engine, std::string_view text) {
  if constexpr (FromStd<T> && RandomEngine<T>) {
    if constexpr (requires { engine.base(); }) {
      const std::string base = random_text(engine.base());
      if (!text.starts_with(base) || !is_sound_engine(engine.base(), base)) return false;
      text.remove_prefix(base.size());
    }
    if constexpr (requires { T::multiplier; }) {
      return take_words(text, {{1, T::min(), T::max()}});
    } else if constexpr (requires { T::state_size; }) {
      return take_words(text, {{T::state_size, 0, T::max()}, {1, 0, T::state_size}});
    } else if constexpr (requires { T::long_lag; }) {
      return take_words(text, {{T::long_lag, 0, T::max()}, {1, 0, 1}, {1, 0, T::long_lag - 1}});
    } else if constexpr (requires { T::used_block; }) {
      return take_words(text, {{1, 0, T::used_block}});
    } else if constexpr (requires { T::table_size; }) {
      return take_words(text, {{T::table_size + 1, T::min(), T::max()}});
    }
  }
  return true;
}

template <class T>
  requires(RandomEngine<T> || RandomDistribution<T>) && std::default_initializable<T> &&
          requires(std::stringstream& stream, T& object) {
            typename T::result_type;
            stream << object;
            stream >> object;
          }
struct Scalar<T> {
  static Value write(const T& object, Arena& scratch) {
    return scratch.copy(random_label<T>() + random_text(object));
  }

  static T read(const Value& saved, bool /*may_cast*/) {
    const std::string_view text = text_after_label(saved, random_label<T>());
    std::istringstream in{std::string(text)};
    in.imbue(std::locale::classic());
    T object;  // NOLINT(cert-msc32-c, cert-msc51-cpp): its state is read next.
    if (!(in >> object) || random_text(object) != text || !is_sound_engine(object, text)) {
      refuse_random_state(saved);
    }
    return object;
  }
};

}  // namespace nestbuf::detail
