#pragma once

// Between leaves and the bytes of one message.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "message/fit.hpp"
#include "message/layout.hpp"

namespace nestbuf::detail::wire {

/// The bytes of one leaf, borrowed.
struct Piece {
  const std::byte* data = nullptr;
  std::uint64_t size = 0;
  std::span<const std::int64_t> dims = {};
  /// Only for writing: if set, the bytes are those of this tensor from `offset` on.
  const Tensor* tensor = nullptr;
  std::uint64_t offset = 0;
};

/// A value that is known to fit, and is yet to be written. It borrows the value and `scratch`.
class Draft {
 public:
  /// Throws `StructureError` unless the value fits.
  Draft(const Layout& layout, View<const Value> value, Arena& scratch,
        Classes classes = Classes::same);
  /// From a piece for each field, which fits.
  Draft(const Layout& layout, std::span<const Piece> pieces, Arena& scratch);

  /// Of the whole message.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  /// Writes all but the header into `size()` bytes, which the value may point into.
  void write_body(std::span<std::byte> frame) const;
  /// Writes a message that stands by itself, and returns its size. Throws `UsageError`, with
  /// nothing written, if the buffer is too small.
  [[nodiscard]] std::size_t write(std::span<std::byte> buffer) const;
  [[nodiscard]] std::vector<std::byte> to_bytes() const;

 private:
  void write_apart(std::span<std::byte> frame) const;

  const Layout* layout_;
  std::span<const Piece> pieces_;
  Arena* scratch_;
  std::uint64_t size_;
};

/// The piece of `value` for one field. Throws `StructureError` unless it fits.
[[nodiscard]] Piece piece_of(const Layout& layout, std::size_t leaf, const Value& value);

[[noreturn]] void throw_buffer_too_small(std::uint64_t needed, std::size_t size);

/// Throws `CorruptError` unless `message` is whole, undamaged and of this schema.
void check_message(const Layout& layout, std::span<const std::byte> message);
/// The part of that which looks only at the header, and so bounds what is worth copying.
void check_header(const Layout& layout, std::span<const std::byte> message);

/// Where the leaves of a message lie. It borrows the message and `scratch`. Each size is read once,
/// so the pieces stay within the message even if another process changes it.
class Body {
 public:
  /// Throws `CorruptError` for sizes that do not add up. The header is not looked at.
  Body(const Layout& layout, std::span<const std::byte> frame, Arena& scratch)
      : layout_(&layout), start_(frame.data()) {
    if (!layout.is_fixed() || frame.size() != layout.fixed_end) locate(frame, scratch);
  }

  [[nodiscard]] const Layout& layout() const noexcept { return *layout_; }
  [[nodiscard]] Piece operator[](std::size_t leaf) const noexcept {
    const Field& field = layout_->fields[leaf];
    if (field.is_variable) return variable_[field.offset];
    return {start_ + field.offset, field.size, field.dims};
  }

  /// A leaf that is no tensor, without its type. It may borrow from the message.
  [[nodiscard]] Value scalar(std::size_t leaf) const noexcept;
  /// Leaves with their types. They borrow from the message, the layout and `arena`. Tensors keep
  /// `owner` alive.
  [[nodiscard]] View<const Value> view(Arena& arena, const std::shared_ptr<const void>& owner = {},
                                       bool writable = false) const;
  /// The same, borrowing nothing but the elements of tensors. Those are writable if owned.
  [[nodiscard]] Nest<Value> nest(const std::shared_ptr<const void>& owner) const;

 private:
  void locate(std::span<const std::byte> frame, Arena& scratch);

  const Layout* layout_;
  const std::byte* start_;
  const Piece* variable_ = nullptr;
};

/// `value` with the type of a field, which it borrows from the layout.
[[nodiscard]] inline Value with_type_of(const Layout& layout, std::size_t leaf,
                                        const Value& value) noexcept {
  const LeafType* const type = ValueAccess::type(layout.signature.leaves()[leaf]);
  return type != nullptr ? value.with_type(*type) : value;
}

}  // namespace nestbuf::detail::wire
