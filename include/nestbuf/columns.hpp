#pragma once

#include "nestbuf/struct.hpp"

/// Makes a vector, array or span of this struct a record with one tensor for each field, in place
/// of a list with one record for each item. Write it right after the struct's `NESTBUF_STRUCT`:
///
///     struct Body { Vec3 at; double mass; };
///     NESTBUF_STRUCT(Body, at, mass);
///     NESTBUF_COLUMNS(Body);
///
/// Every field needs a fixed number of elements: see docs/columns.md. The tensors are views of the
/// items, so nothing is copied. Such a container is also restored from a list of records.
#define NESTBUF_COLUMNS(Type)                                                               \
  constexpr bool nestbuf_columns [[maybe_unused]] (::nestbuf::detail::Tag<Type>) noexcept { \
    return true;                                                                            \
  }                                                                                         \
  static_assert(true)
