#pragma once

#include <type_traits>
#include <utility>

namespace nestbuf {

/// Specialize this to have a type of yours saved, hashed and restored as another, its state:
///
///     template <> struct nestbuf::Conversion<Duration> {
///       static double to_state(const Duration& time) { return time.seconds(); }
///       static Duration from_state(double seconds) { return Duration(seconds); }
///     };
///
/// The state is any supported type that owns its contents. `from_state` may throw to refuse a
/// state, and then the restore changes nothing. Its result is move-assigned to the object.
template <class T>
struct Conversion {};

namespace detail {

template <class T>
concept HasConversion =
    requires(const T& object) { Conversion<std::remove_const_t<T>>::to_state(object); };

template <HasConversion T>
using StateOf = std::remove_cvref_t<decltype(Conversion<std::remove_const_t<T>>::to_state(
    std::declval<const T&>()))>;

}  // namespace detail
}  // namespace nestbuf
