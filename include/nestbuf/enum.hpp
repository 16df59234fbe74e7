#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "nestbuf/detail/fields.hpp"

/// Has an enum saved by the names of its members, as Python's enums are. Write it in the enum's
/// namespace, or in its class after `friend`:
///
///     enum class Phase { solid, liquid };
///     NESTBUF_ENUM(Phase, solid, liquid);
///
/// A value that is none of these is refused, in a save and in a restore. Up to 80 members.
#define NESTBUF_ENUM(Type, ...)                                                             \
  constexpr auto nestbuf_members [[maybe_unused]] (::nestbuf::detail::Tag<Type>) noexcept { \
    static_assert(::std::is_enum_v<Type>, "nestbuf: NESTBUF_ENUM needs an enum");           \
    using NestbufEnum = Type;                                                               \
    return ::nestbuf::detail::make_members(                                                 \
        #Type NESTBUF_DETAIL_EACH(NESTBUF_DETAIL_ENUM_MEMBER, __VA_ARGS__));                \
  }                                                                                         \
  static_assert(true)

#define NESTBUF_DETAIL_ENUM_MEMBER(member) \
  , ::nestbuf::detail::EnumMember { #member, ::nestbuf::detail::enum_bits(NestbufEnum::member) }

namespace nestbuf::detail {

template <class T>
concept DeclaredEnum = requires { nestbuf_members(Tag<T>()); };

/// An enum's underlying type, with `char` signed on every machine as it is for `dtype_of`.
template <class E, class Base = std::underlying_type_t<E>>
using EnumBase = std::conditional_t<std::same_as<Base, char>, signed char, Base>;

/// Widened, since an enum may be based on `char` or `bool`.
template <class E>
constexpr auto enum_number(E value) noexcept {
  using Wide = std::conditional_t<std::is_signed_v<EnumBase<E>>, std::int64_t, std::uint64_t>;
  return static_cast<Wide>(static_cast<EnumBase<E>>(value));
}

template <class E>
constexpr std::uint64_t enum_bits([[maybe_unused]] E value) noexcept {
  if constexpr (std::is_enum_v<E>) {
    return static_cast<std::uint64_t>(enum_number(value));
  } else {
    return 0;  // `NESTBUF_ENUM` has said what is wrong, and needs no errors after that one.
  }
}

struct EnumMember {
  std::string_view name;
  std::uint64_t bits;
};

template <std::size_t kCount>
struct EnumMembers {
  std::string_view type_name;
  std::array<EnumMember, kCount> each;
};

template <class... Each>
constexpr EnumMembers<sizeof...(Each)> make_members(const char* type_name, Each... each) noexcept {
  return {type_name, {each...}};
}

}  // namespace nestbuf::detail
