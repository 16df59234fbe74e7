#pragma once

// What can be learned about an aggregate's members from the initializers that it accepts. A member
// that cannot be probed makes every answer false, so a true one is certain.

#include <array>
#include <cstddef>
#include <cstdlib>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nestbuf/struct.hpp"

namespace nestbuf::detail {

/// Converts to each type for which `Rule::kTakes` holds. Another aggregate, or an array, takes one
/// probe for each of its own elements. Nothing calls the conversions, but compilers may instantiate
/// them.
template <class Rule>
struct Probe {
  template <class U>
    requires(Rule::template kTakes<U>)
  operator U() const&& {
    std::abort();
  }
  template <class U>
    requires(Rule::template kTakes<U>)
  operator U&() const& {
    std::abort();
  }
};

template <class T>
struct MemberRule {
  template <class U>
  static constexpr bool kTakes = !std::is_base_of_v<U, T>;
};

template <class T>
struct EmptyBaseRule {
  template <class U>
  static constexpr bool kTakes = std::is_base_of_v<U, T> && std::is_empty_v<U>;
};

template <class Rule, std::size_t>
Probe<Rule> probe() noexcept {
  return {};
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
#pragma GCC diagnostic ignored "-Wconversion"

/// With `kBraced`, each probe stands for a whole member or base, even if that is an array.
template <class T, class Rule, bool kBraced, std::size_t... kBase, std::size_t... kNth>
constexpr bool takes(std::index_sequence<kBase...> /*empty_bases*/,
                     std::index_sequence<kNth...> /*members*/) noexcept {
  if constexpr (kBraced) {
    return requires { T{probe<EmptyBaseRule<T>, kBase>()..., {probe<Rule, kNth>()}...}; };
  } else {
    return requires { T{probe<EmptyBaseRule<T>, kBase>()..., probe<Rule, kNth>()...}; };
  }
}

#pragma GCC diagnostic pop

/// Whether `T` takes this many probes, after up to two empty bases.
template <class T, std::size_t kCount, bool kBraced = false, class Rule = MemberRule<T>,
          class Members = std::make_index_sequence<kCount>>
concept Takes = takes<T, Rule, kBraced>(std::index_sequence<>(), Members()) ||
                takes<T, Rule, kBraced>(std::index_sequence<0>(), Members()) ||
                takes<T, Rule, kBraced>(std::index_sequence<0, 1>(), Members());

/// The most probes that `T` takes, from `kCount` to `kLast`, or 0. It refuses too few if a later
/// member has no default.
template <class T, bool kBraced, std::size_t kCount, std::size_t kLast>
constexpr std::size_t most_taken() noexcept {
  if constexpr (kCount == kLast) {
    return Takes<T, kCount, kBraced> ? kCount : 0;
  } else if constexpr (Takes<T, kCount, kBraced> && !Takes<T, kCount + 1, kBraced>) {
    return kCount;
  } else {
    return most_taken<T, kBraced, kCount + 1, kLast>();
  }
}

/// The type of the member that a `Field` gets, given what it returns.
template <class Got>
struct MemberType {
  using Type = typename Got::Type;
};
template <class Member>
struct MemberType<Member&> {
  using Type = Member;
};

template <class Member>
constexpr std::size_t element_count() noexcept {
  if constexpr (std::is_array_v<Member>) {
    return std::extent_v<Member> * element_count<std::remove_extent_t<Member>>();
  } else {
    return 1;
  }
}

template <class T, class... Members>
constexpr bool has_more_members_than() noexcept {
  constexpr std::size_t kMaxElements = 256;  // Probing each element of a long array is slow.
  constexpr std::size_t kMaxLeftOut = 16;
  if constexpr (!std::is_aggregate_v<T> ||
                (std::is_base_of_v<std::remove_all_extents_t<Members>, T> || ...)) {
    return false;
  } else {
    constexpr std::size_t kElements = (element_count<Members>() + ... + 0);
    constexpr bool kBraced = kElements > kMaxElements;
    constexpr std::size_t kNamed = kBraced ? sizeof...(Members) : kElements;
    if constexpr (Takes<T, kNamed + 1, kBraced>) {
      return true;
    } else {
      return most_taken<T, kBraced, kNamed, kNamed + kMaxLeftOut>() > kNamed;
    }
  }
}

template <class... Each>
constexpr bool repeats_a_name(const Each&... fields) noexcept {
  const std::array<std::string_view, sizeof...(fields)> names = {fields.name...};
  for (std::size_t later = 1; later < names.size(); ++later) {
    for (std::size_t i = 0; i < later; ++i) {
      if (names[i] == names[later]) return true;
    }
  }
  return false;
}

template <class T, class... Each>
void check_all_members_named(const Fields<Each...>& /*fields*/) {
  static_assert(!std::apply(repeats_a_name<Each...>, nestbuf_fields(Tag<T>()).each),
                "nestbuf: NESTBUF_STRUCT names a member twice");
  static_assert(
      !has_more_members_than<
          T, typename MemberType<std::invoke_result_t<typename Each::Get, T&>>::Type...>(),
      "nestbuf: NESTBUF_STRUCT leaves out a member of this struct or of its base: name it, or "
      "write NESTBUF_SKIP(member) to leave it out on purpose");
}

}  // namespace nestbuf::detail
