#pragma once

// What `NESTBUF_STRUCT` expands to, and the types that describe the fields it names.

#include <array>
#include <cstddef>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

// A restore narrows a number into a bit-field, and then checks that it fits.
#define NESTBUF_DETAIL_ALLOW_NARROWING \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wconversion\"")

// Each scan of the text applies the macro to one more argument.
#define NESTBUF_DETAIL_EACH(macro, ...) \
  __VA_OPT__(NESTBUF_DETAIL_SCAN_64(NESTBUF_DETAIL_EACH_STEP(macro, __VA_ARGS__)))
#define NESTBUF_DETAIL_EACH_STEP(macro, first, ...) \
  macro(first) __VA_OPT__(NESTBUF_DETAIL_EACH_AGAIN NESTBUF_DETAIL_PARENTHESES(macro, __VA_ARGS__))
#define NESTBUF_DETAIL_EACH_AGAIN() NESTBUF_DETAIL_EACH_STEP
#define NESTBUF_DETAIL_PARENTHESES ()
#define NESTBUF_DETAIL_SCAN_64(...) \
  NESTBUF_DETAIL_SCAN_16(           \
      NESTBUF_DETAIL_SCAN_16(NESTBUF_DETAIL_SCAN_16(NESTBUF_DETAIL_SCAN_16(__VA_ARGS__))))
#define NESTBUF_DETAIL_SCAN_16(...) \
  NESTBUF_DETAIL_SCAN_4(            \
      NESTBUF_DETAIL_SCAN_4(NESTBUF_DETAIL_SCAN_4(NESTBUF_DETAIL_SCAN_4(__VA_ARGS__))))
#define NESTBUF_DETAIL_SCAN_4(...) \
  NESTBUF_DETAIL_SCAN(NESTBUF_DETAIL_SCAN(NESTBUF_DETAIL_SCAN(NESTBUF_DETAIL_SCAN(__VA_ARGS__))))
#define NESTBUF_DETAIL_SCAN(...) __VA_ARGS__

// A marked member is `(name, .calls())`. Its parentheses call `NESTBUF_DETAIL_IF_MARKED`, which
// shifts the macro that is picked. The parts of any member are its name, a comma, and its calls.
#define NESTBUF_DETAIL_PARTS(member) \
  NESTBUF_DETAIL_PICK(NESTBUF_DETAIL_IF_MARKED member, NESTBUF_DETAIL_BARE, )(member)
#define NESTBUF_DETAIL_IF_MARKED(...) , NESTBUF_DETAIL_MARKED
#define NESTBUF_DETAIL_PICK(...) NESTBUF_DETAIL_SECOND(__VA_ARGS__)
#define NESTBUF_DETAIL_SECOND(first, second, ...) second
#define NESTBUF_DETAIL_MARKED(in_parentheses) NESTBUF_DETAIL_OPEN in_parentheses
#define NESTBUF_DETAIL_OPEN(...) __VA_ARGS__
#define NESTBUF_DETAIL_BARE(member) member,
#define NESTBUF_DETAIL_MEMBER(member) NESTBUF_DETAIL_FIELD_OF(NESTBUF_DETAIL_PARTS(member))
#define NESTBUF_DETAIL_FIELD_OF(...) NESTBUF_DETAIL_FIELD(__VA_ARGS__)

// No reference can be bound to a bit-field, which has no size, or to a member that is not aligned.
#define NESTBUF_DETAIL_FIELD(member, ...)                                            \
  , ::nestbuf::detail::make_field(                                                   \
        #member,                                                                     \
        [](auto& self) -> decltype(auto) {                                           \
          using Member = decltype(self.member);                                      \
          if constexpr (!requires { sizeof(self.member); }) {                        \
            return ::nestbuf::detail::BitField<Member>{self.member};                 \
          } else if constexpr (::nestbuf::detail::is_packed<decltype(self), Member>( \
                                   __alignof__(self.member))) {                      \
            return ::nestbuf::detail::Packed<Member>{&self.member};                  \
          } else {                                                                   \
            auto& reference = self.member;                                           \
            return reference;                                                        \
          }                                                                          \
        },                                                                           \
        [](auto& self, auto value) { self.member = std::move(value); }) __VA_ARGS__

namespace nestbuf::detail {

// Finds a declaration by the exact type: a derived struct does not inherit its base's.
template <class T>
struct Tag {};

template <class T>
concept DeclaredStruct = requires { nestbuf_fields(Tag<T>()); };

template <class Member>
struct BitField {
  using Type = Member;
  Member value;
};

template <class Member>
struct Packed {
  using Type = Member;
  const void* address;
};

template <class Struct, class Member>
constexpr bool is_packed(std::size_t alignment) noexcept {
  if constexpr (std::is_trivially_copyable_v<Member>) {
    return alignment < alignof(Member) || alignof(Struct) < alignof(Member);
  } else {
    return false;
  }
}

template <bool kIsKept, class GetMember, class SetMember, class MakeDefault = void,
          std::size_t kOldNames = 0>
struct Field {
  static constexpr bool kKept = kIsKept;
  static constexpr bool kHasDefault = !std::is_void_v<MakeDefault>;
  static constexpr bool kEvolved = kKept && (kHasDefault || kOldNames > 0);
  using Get = GetMember;  // From the struct to a reference, a `BitField` or a `Packed`.
  using Set = SetMember;
  using Default = MakeDefault;  // From a `std::type_identity` of the member's type.

  std::string_view name;
  std::array<std::string_view, kOldNames> old_names = {};

  [[nodiscard]] constexpr Field<false, Get, Set> skipped() const noexcept { return {name}; }

  template <class Make = void>
  [[nodiscard]] constexpr auto or_else() const noexcept {
    static_assert(!std::is_void_v<Make>,
                  "nestbuf: NESTBUF_DEFAULT needs a value, as in NESTBUF_DEFAULT(drag, 0.1)");
    return *this;
  }
  template <class Make>
  [[nodiscard]] constexpr auto or_else(Make /*make*/) const noexcept {
    return Field<kKept, Get, Set, Make, kOldNames>{name, old_names};
  }

  template <class... Names>
  [[nodiscard]] constexpr auto formerly(Names... names) const noexcept {
    constexpr bool kAreNames = (std::is_same_v<Names, const char*> && ...);
    static_assert(kAreNames && sizeof...(Names) > 0 && kOldNames == 0,
                  "nestbuf: NESTBUF_RENAMED takes all of a member's old names, in quotes");
    if constexpr (kAreNames) {
      return Field<kKept, Get, Set, Default, sizeof...(Names)>{name, {names...}};
    } else {
      return *this;
    }
  }
};

template <class Get, class Set>
constexpr Field<true, Get, Set> make_field(const char* name, Get /*get*/, Set /*set*/) noexcept {
  return {name};
}

template <class... Each>
struct Fields {
  static constexpr bool kEvolved = (Each::kEvolved || ...);

  std::string_view type_name;
  std::tuple<Each...> each;
};

template <class... Each>
constexpr Fields<Each...> make_fields(const char* type_name, Each... each) noexcept {
  return {type_name, {each...}};
}

/// Calls `use(field, member)` for each member that the struct's declaration names, skipped or not.
template <class T, class Use>
void for_each_field(T& object, [[maybe_unused]] Use use) {
  static constexpr auto kFields = nestbuf_fields(Tag<std::remove_const_t<T>>());
  std::apply([&]<class... Each>(Each... each) { (use(each, typename Each::Get()(object)), ...); },
             kFields.each);
}

}  // namespace nestbuf::detail
