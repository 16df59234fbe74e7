#pragma once

// Types that are saved as one scalar, which a restore has to check: enums by name, times and paths.
// Standard types are known by their members, so that no user parses <chrono> for our sake.

#include <concepts>
#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/typed_adapter.hpp"
#include "nestbuf/enum.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// A specialization has these, and each throws `UsageError` to refuse:
///
///     static Value write(const T& object, Arena& scratch);  // Borrows from both.
///     static T read(const Value& saved, bool may_cast);
template <class T>
struct Scalar {};

template <class T>
concept HasScalar = !HasLeafTraits<T> && requires { &Scalar<std::remove_const_t<T>>::write; };

struct EnumNames {
  std::string_view type_name;  // As it was written, perhaps with a scope.
  std::span<const EnumMember> members;
  bool is_signed;
};

[[nodiscard]] NESTBUF_API Value write_enum(const EnumNames& names, std::uint64_t bits,
                                           Arena& scratch);
[[nodiscard]] NESTBUF_API std::uint64_t read_enum(const EnumNames& names, const Value& saved);

template <DeclaredEnum T>
struct Scalar<T> {
  static constexpr auto kMembers = nestbuf_members(Tag<T>());
  static constexpr EnumNames kNames = {kMembers.type_name, kMembers.each,
                                       std::is_signed_v<EnumBase<T>>};

  static Value write(T member, Arena& scratch) {
    return write_enum(kNames, enum_bits(member), scratch);
  }
  static T read(const Value& saved, bool /*may_cast*/) {
    return static_cast<T>(read_enum(kNames, saved));
  }
};

/// What a time's count means, and which numbers it can be.
struct TimeUnit {
  std::int64_t num;  // Seconds.
  std::int64_t den;
  bool is_date;  // Counted from 1970.
  DType dtype;
  long double lowest;
  long double highest;
};

[[nodiscard]] NESTBUF_API bool is_time_type(std::string_view name) noexcept;
/// The result lives as long as the process.
[[nodiscard]] NESTBUF_API const LeafType& time_type(const TimeUnit& unit);
/// The count in `unit`, within its range.
[[nodiscard]] NESTBUF_API long double read_time(const TimeUnit& unit, const Value& saved,
                                                bool may_cast);

template <class T>
concept Duration =
    Number<typename T::rep> && std::is_arithmetic_v<typename T::rep> && requires(T span) {
      T::period::den;
      span.count();
      { ++span } -> std::same_as<T&>;
    };

template <class T>
concept TimePoint = Duration<typename T::duration> && requires(T point, typename T::duration span) {
  typename T::clock;
  point.time_since_epoch();
  { point += span } -> std::same_as<T&>;
};

template <class T, bool kIsDate>
struct TimeScalar {
  using Rep = typename T::rep;
  static constexpr TimeUnit kUnit = {T::period::num,
                                     T::period::den,
                                     kIsDate,
                                     dtype_of<Rep>,
                                     static_cast<long double>(std::numeric_limits<Rep>::lowest()),
                                     static_cast<long double>(std::numeric_limits<Rep>::max())};

  static Value write(T span, Arena& /*scratch*/) {
    static const LeafType& type = time_type(kUnit);
    return Value(span.count()).with_type(type);
  }
  static T read(const Value& saved, bool may_cast) {
    return T(static_cast<Rep>(read_time(kUnit, saved, may_cast)));
  }
};

template <Duration T>
struct Scalar<T> : TimeScalar<T, false> {};

template <TimePoint T>
struct Scalar<T> {
  static constexpr bool kIsDate = requires { &T::clock::to_time_t; };
  using Span = TimeScalar<typename T::duration, kIsDate>;

  static Value write(T point, Arena& scratch) {
    return Span::write(point.time_since_epoch(), scratch);
  }
  static T read(const Value& saved, bool may_cast) { return T(Span::read(saved, may_cast)); }
};

[[nodiscard]] NESTBUF_API Value write_file_name(std::string_view name);
[[nodiscard]] NESTBUF_API std::string read_file_name(const Value& saved);

template <class T>
concept FileName = requires(const T& path) {
  T::preferred_separator;
  { path.native() } -> std::same_as<const std::string&>;
  { path.parent_path() } -> std::same_as<T>;
};

template <FileName T>
struct Scalar<T> {
  static Value write(const T& path, Arena& /*scratch*/) { return write_file_name(path.native()); }
  static T read(const Value& saved, bool /*may_cast*/) { return T(read_file_name(saved)); }
};

template <class T>
class ScalarAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using Plain = std::remove_const_t<T>;

 public:
  constexpr ScalarAdapter() noexcept : TypedAdapter<T>(Form::leaf) {
    this->is_parsed = this->writable;
    if constexpr (DeclaredEnum<Plain>) this->enum_names = &Scalar<Plain>::kNames;
  }

  Value value(void* self, Arena& scratch) const override {
    return Scalar<Plain>::write(get(self), scratch);
  }

  // What is there may be no member of its enum, and so must not be written out.
  Value target(void* self, Arena& scratch) const override {
    return this->writable ? Value(false) : value(self, scratch);
  }

  void* parse(const Value& saved, bool may_cast, Arena& scratch) const override {
    return &scratch.make<Plain>(Scalar<Plain>::read(saved, may_cast));
  }

  void commit(void* self, void* staged) const override {
    if constexpr (!std::is_const_v<T>) get(self) = std::move(get(staged));
  }
};

}  // namespace nestbuf::detail
