#pragma once

#include <array>
#include <bit>
#include <complex>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "nestbuf/detail/export.hpp"
#include "nestbuf/tensor.hpp"

namespace nestbuf {

/// The numbers are part of the file format and of digests.
enum class ValueKind : std::uint8_t {
  null = 0,
  boolean = 1,
  integer = 2,      ///< Fits int64.
  big_integer = 3,  ///< Does not fit int64.
  floating = 4,
  complex = 5,
  string = 6,
  bytes = 7,
  tensor = 8,
  spec = 9,
  unknown = 10,  ///< In a signature, an argument that is neither scalar nor tensor.
};

/// What a leaf was in the program that made it. Each part is UTF-8 of at most 1,024 bytes,
/// and borrowed.
struct LeafType {
  std::string_view name = {};        ///< Such as "torch.Tensor". Counts with `check_types`.
  std::string_view attributes = {};  ///< Such as a device. Counts in cache keys only.
  /// What is known beyond the value, such as a tensor's layout: see docs/format.md. It is saved and
  /// loaded (in static data only for an enum), and is no part of any digest, key or equality.
  std::string_view note = {};

  friend bool operator==(const LeafType& a, const LeafType& b) noexcept {
    return a.name == b.name && a.attributes == b.attributes;
  }
};

namespace detail {

struct ValueAccess;

// Long text is passed from nest to nest by reference count, so that copying a leaf is cheap.
struct SharedText {
  static constexpr std::size_t kMinSize = 257;

  std::string_view text;
  std::shared_ptr<const void> owner;
};

}  // namespace detail

/// The dynamic leaf: a scalar, a tensor or a tensor spec. Small and trivially copyable.
///
/// Like `std::string_view`, it borrows: its text, `Tensor`, `TensorSpec` and `LeafType` must
/// outlive it. A builder, a literal and `map_structure` copy those into the nest's arena, so a
/// value taken from a nest is valid while that nest lives. Tensor elements are never copied.
///
/// An `as_` call for another kind throws `UsageError`; nothing is converted.
class NESTBUF_API Value {
 public:
  Value() = default;
  Value(std::nullptr_t) noexcept {}
  template <std::integral I>
    requires(!std::same_as<I, char> && sizeof(I) <= 8)
  Value(I number) noexcept
      : kind_(std::same_as<I, bool> ? ValueKind::boolean : ValueKind::integer),
        words_{static_cast<std::uint64_t>(number), 0} {
    if (std::is_unsigned_v<I> && words_[0] >> 63 != 0) kind_ = ValueKind::big_integer;
  }
  template <std::floating_point F>
    requires(sizeof(F) <= 8)
  Value(F number) noexcept
      : kind_(ValueKind::floating),
        words_{std::bit_cast<std::uint64_t>(static_cast<double>(number)), 0} {}
  template <std::floating_point F>
    requires(sizeof(F) <= 8)
  Value(std::complex<F> number) noexcept
      : kind_(ValueKind::complex),
        words_{Value(number.real()).words_[0], Value(number.imag()).words_[0]} {}
  /// UTF-8 text; saving refuses anything else.
  Value(std::string_view text) noexcept : Value(ValueKind::string, text.data(), text.size()) {}
  Value(const char* text) noexcept : Value(text != nullptr ? std::string_view(text) : Value()) {}
  Value(const std::string& text) noexcept : Value(std::string_view(text)) {}
  Value(const Tensor& tensor) noexcept : Value(ValueKind::tensor, &tensor, 0) {}
  Value(const TensorSpec& spec) noexcept : Value(ValueKind::spec, &spec, 0) {}
  // These would dangle at once. Use `OwnedValue`, or hand the object itself to the builder.
  Value(const std::string&&) = delete;
  Value(const Tensor&&) = delete;
  Value(const TensorSpec&&) = delete;

  [[nodiscard]] static Value bytes(std::string_view data) noexcept {
    return {ValueKind::bytes, data.data(), data.size()};
  }
  /// An integer of any size, from little-endian two's complement.
  [[nodiscard]] static Value integer(std::string_view twos_complement) noexcept;
  [[nodiscard]] static Value unknown() noexcept {
    Value value;
    value.kind_ = ValueKind::unknown;
    return value;
  }

  /// This value, marked with the type that it came from.
  [[nodiscard]] Value with_type(const LeafType& type) const noexcept {
    Value value = *this;
    value.type_ = type == LeafType{} && type.note.empty() ? nullptr : &type;
    return value;
  }
  Value with_type(const LeafType&&) const = delete;

  [[nodiscard]] ValueKind kind() const noexcept { return kind_; }
  [[nodiscard]] LeafType type() const noexcept { return type_ != nullptr ? *type_ : LeafType{}; }
  [[nodiscard]] bool is_null() const noexcept { return kind_ == ValueKind::null; }
  [[nodiscard]] bool is_tensor() const noexcept { return kind_ == ValueKind::tensor; }

  [[nodiscard]] bool as_bool() const { return checked(ValueKind::boolean).words_[0] != 0; }
  [[nodiscard]] std::int64_t as_int() const {
    return static_cast<std::int64_t>(checked(ValueKind::integer).words_[0]);
  }
  /// Any integer from 0 to 2^64 - 1, big or not.
  [[nodiscard]] std::uint64_t as_uint() const;
  [[nodiscard]] double as_float() const {
    return std::bit_cast<double>(checked(ValueKind::floating).words_[0]);
  }
  [[nodiscard]] std::complex<double> as_complex() const {
    return {std::bit_cast<double>(checked(ValueKind::complex).words_[0]),
            std::bit_cast<double>(words_[1])};
  }
  [[nodiscard]] std::string_view as_string() const { return checked(ValueKind::string).text(); }
  [[nodiscard]] std::string_view as_bytes() const { return checked(ValueKind::bytes).text(); }
  [[nodiscard]] const Tensor& as_tensor() const {
    return *static_cast<const Tensor*>(checked(ValueKind::tensor).borrowed_.address);
  }
  [[nodiscard]] const TensorSpec& as_spec() const {
    return *static_cast<const TensorSpec*>(checked(ValueKind::spec).borrowed_.address);
  }

  /// A scalar's bytes, little-endian: two's complement for integers of any size, IEEE 754 for
  /// floats. Empty for null, unknown, tensors and specs. May point into this very object.
  [[nodiscard]] std::string_view scalar_bytes() const noexcept {
    // By kind. An inline big integer is a uint64 and the zero byte of its sign.
    constexpr std::array<std::uint8_t, 11> kInlineSize = {0, 1, 8, 9, 8, 16};
    if (borrows_) return text();
    return {reinterpret_cast<const char*>(&words_), kInlineSize[static_cast<std::size_t>(kind_)]};
  }

 private:
  friend struct detail::ValueAccess;
  struct Borrowed {
    const void* address;
    std::size_t size;
  };

  Value(ValueKind kind, const void* address, std::size_t size) noexcept
      : kind_(kind), borrows_(true), borrowed_{address, size} {}
  [[nodiscard]] std::string_view text() const noexcept {
    if (shared_) return static_cast<const detail::SharedText*>(borrowed_.address)->text;
    return {static_cast<const char*>(borrowed_.address), borrowed_.size};
  }
  [[nodiscard]] const Value& checked(ValueKind wanted) const {
    if (kind_ != wanted) throw_wrong_kind(wanted);
    return *this;
  }
  [[noreturn]] void throw_wrong_kind(ValueKind wanted) const;

  ValueKind kind_ = ValueKind::null;
  bool borrows_ = false;
  bool shared_ = false;         // What it borrows is a `SharedText`.
  bool borrowed_copy_ = false;  // `borrow` copied it, so a restore would not reach the original.
  // With no padding, a value is stored in whole words, and values with the same bytes are equal.
  std::uint32_t zero_word_ = 0;
  const LeafType* type_ = nullptr;
  union {
    std::array<std::uint64_t, 2> words_{};
    Borrowed borrowed_;
  };
};

static_assert(std::is_trivially_copyable_v<Value> && sizeof(Value) == 32);
static_assert(std::endian::native == std::endian::little, "nestbuf needs a little-endian machine");

/// Equality of content: the same kind and bits (so 1 and 1.0 differ, and a NaN equals itself), or
/// for tensors the same dtype, dims and row-major bytes. `type()` does not count.
[[nodiscard]] NESTBUF_API bool operator==(const Value& a, const Value& b);

/// A scalar as a literal, a tensor as `float32[2,3]`. Safe to print; long text is cut.
[[nodiscard]] NESTBUF_API std::string to_string(const Value& value);
NESTBUF_API std::ostream& operator<<(std::ostream& out, const Value& value);

}  // namespace nestbuf
