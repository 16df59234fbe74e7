#pragma once

#include "nestbuf/detail/fields.hpp"

/// Makes a struct a record with these fields, in this order. Write it in the struct's namespace:
///
///     struct Layer { Tensor weight; std::vector<float> bias; Workspace scratch; };
///     NESTBUF_STRUCT(Layer, weight, bias, NESTBUF_SKIP(scratch));
///
/// For a template, or to reach private members, write it inside the class, after `friend`.
/// Using an aggregate that has a member which is not named is a compile error. Up to 80 fields.
#define NESTBUF_STRUCT(Type, ...)                                                          \
  constexpr auto nestbuf_fields [[maybe_unused]] (::nestbuf::detail::Tag<Type>) noexcept { \
    NESTBUF_DETAIL_ALLOW_NARROWING                                                         \
    return ::nestbuf::detail::make_fields(                                                 \
        #Type NESTBUF_DETAIL_EACH(NESTBUF_DETAIL_MEMBER, __VA_ARGS__));                    \
    _Pragma("GCC diagnostic pop")                                                          \
  }                                                                                        \
  static_assert(true)

/// In `NESTBUF_STRUCT`, names a member that is not saved, restored, hashed or part of a cache key.
#define NESTBUF_SKIP(member) (NESTBUF_DETAIL_PARTS(member).skipped())

/// In `NESTBUF_STRUCT`, names a member that a restore sets to this value if it was not saved:
/// `NESTBUF_DEFAULT(drag, 0.1)`.
#define NESTBUF_DEFAULT(member, ...)     \
  (NESTBUF_DETAIL_PARTS(member).or_else( \
      __VA_OPT__([](auto type) -> typename decltype(type)::type { return __VA_ARGS__; })))

/// In `NESTBUF_STRUCT`, names a member that older files hold under other names:
/// `NESTBUF_RENAMED(mass, "weight")`. It may be the first argument of `NESTBUF_DEFAULT`.
#define NESTBUF_RENAMED(member, ...) (NESTBUF_DETAIL_PARTS(member).formerly(__VA_ARGS__))
