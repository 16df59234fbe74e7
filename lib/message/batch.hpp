#pragma once

// Between many messages and one nest of stacked tensors. A field that `is_listed` is a list in a
// batch, and a null stays null.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "message/body.hpp"

namespace nestbuf::detail::wire {

using Frames = std::span<const std::span<const std::byte>>;

/// The messages that lie end to end in `bytes`, unchecked.
[[nodiscard]] Frames split_messages(const Layout& layout, std::span<const std::byte> bytes,
                                    Arena& scratch);

/// Messages of one schema, seen as columns. It borrows the layout, the messages and `scratch`.
class Batch {
 public:
  /// From checked messages. Throws `StructureError` if their dims differ.
  Batch(const Layout& layout, std::span<const Body> rows, Arena& scratch);
  /// Copies messages into `scratch`, and then checks them.
  [[nodiscard]] static Batch copy_of(const Layout& layout, Frames messages, Arena& scratch);

  [[nodiscard]] const Layout& layout() const noexcept { return *layout_; }
  [[nodiscard]] std::span<const Body> rows() const noexcept { return rows_; }
  /// Of the column of a leaf that has elements. The first is the number of messages.
  [[nodiscard]] std::span<const std::int64_t> dims(std::size_t leaf) const;
  /// Writes the row-major bytes of that column.
  void gather(std::size_t leaf, std::byte* out) const noexcept;

  [[nodiscard]] Nest<Value> nest() const;
  /// Overwrites the tensors of a batch of this size. Throws, with nothing changed, if one does not
  /// fit or is read-only.
  void write_into(View<const Value> out) const;

 private:
  const Layout* layout_;
  std::span<const Body> rows_;
  Arena* scratch_;
};

/// A draft of each message of a batch. They borrow from `batch` and `scratch`.
[[nodiscard]] std::span<const Draft> split_batch(const Layout& layout, View<const Value> batch,
                                                 Arena& scratch);

}  // namespace nestbuf::detail::wire
