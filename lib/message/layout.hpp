#pragma once

// A schema, compiled: what each leaf is, and where its bytes lie in a message.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "message/bindings.hpp"
#include "message/frame.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf::detail::wire {

/// The type of a tensor of rank 0 that stands for a number which no `Value` holds as it is, such as
/// a `float` member of a struct.
inline constexpr LeafType kNumberType = {"number"};

/// One leaf of a schema. Borrows from the signature of its layout.
struct Field {
  /// The kind of `Value` that it is decoded to. A bool, integer, float or complex number is stored
  /// as a tensor of rank 0 is, and either fits the other.
  ValueKind kind = ValueKind::null;
  DType dtype = DType::boolean;
  bool is_variable = false;  // Its size differs from message to message.
  bool has_rank = true;
  std::span<const std::int64_t> dims;
  std::string_view meaning;  // Its type's name, unless that says only which library held it.
  std::uint64_t offset = 0;  // In the message; if variable, its position among those that are.
  std::uint64_t size = 0;    // Unless variable.

  /// The field that an example's leaf, or a spec, calls for. Throws `UsageError` if there is none.
  [[nodiscard]] static Field of(const Value& leaf);

  [[nodiscard]] bool has_elements() const noexcept { return kind != ValueKind::null && !is_text(); }
  /// Whether it is a run of bytes: a string, bytes or a big integer.
  [[nodiscard]] bool is_text() const noexcept {
    return kind == ValueKind::string || kind == ValueKind::bytes || kind == ValueKind::big_integer;
  }
  /// Whether a batch holds it as a list. A number that stands for something else, such as a
  /// duration, is listed too, since a tensor of them would be only numbers.
  [[nodiscard]] bool is_listed() const noexcept {
    return is_text() || (has_elements() && kind != ValueKind::tensor && !meaning.empty());
  }
  /// The field of a tensor that has these dims, and holds this leaf or a stack of it.
  [[nodiscard]] Field as_tensor(std::span<const std::int64_t> its_dims) const noexcept {
    return {.kind = ValueKind::tensor, .dtype = dtype, .dims = its_dims, .meaning = meaning};
  }
  /// Whether a tensor of these dims fits.
  [[nodiscard]] bool covers(std::span<const std::int64_t> found) const noexcept;
};

/// Thread-safe.
struct Layout : std::enable_shared_from_this<Layout> {
  /// Throws `UsageError` or `LimitError`, with the path, for what no message can hold.
  explicit Layout(View<const Value> example);

  /// The inverse of `dump`. Throws `CorruptError` or `LimitError`.
  [[nodiscard]] static std::shared_ptr<const Layout> load(std::span<const std::byte> bytes,
                                                          const Limits& limits);
  [[nodiscard]] std::vector<std::byte> dump() const;
  /// The signature for people to read: a number is a spec too, since its zero would pass for a
  /// value.
  [[nodiscard]] Nest<Value> specs() const;

  [[nodiscard]] bool is_fixed() const noexcept { return variable.empty(); }
  /// Whether a leaf is a scalar, or a tensor that stands for one.
  [[nodiscard]] bool is_scalar(std::size_t leaf) const noexcept {
    return fields[leaf].kind != ValueKind::tensor ||
           signature.leaves()[leaf].type().name == kNumberType.name;
  }
  /// The header of a message by itself, less its checksum.
  [[nodiscard]] FrameHeader lone_header(std::uint64_t size) const noexcept {
    return size == least_header.size ? least_header
                                     : FrameHeader::make(size, FrameKind::lone_message, digest.low);
  }

  Nest<Value> signature;                // Specs, and for each scalar a zero or empty one.
  std::vector<Field> fields;            // In flatten order.
  std::vector<std::uint32_t> fixed;     // The leaves that have bytes at a fixed offset, in order.
  std::vector<std::uint32_t> variable;  // The leaves that follow those, in order.
  std::uint64_t fixed_end = 0;          // Padded. It is the size of a message if `is_fixed`.
  Digest digest = {};
  FrameHeader least_header = {};  // `lone_header(fixed_end)`.
  mutable Bindings bindings;
};

/// The position of the child whose key sorts `nth`. Messages follow this order, so that a struct
/// and a dict agree.
[[nodiscard]] inline std::size_t sorted_position(const Structure& node, std::size_t nth) noexcept {
  if (node.kind() != Kind::record) return nth;
  return Access::table(node).entries[Access::node(node).first_entry + nth].order;
}

}  // namespace nestbuf::detail::wire
