#pragma once

// Messages: the leaves of a state, flat, for a reader that has its schema. See docs/messages.md.

#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/adapters.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/digest.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf {
namespace detail {
namespace wire {
struct Layout;
}

/// Calls `use` with a nest as a `View<const Value>`, or with any other state as an `Object`.
template <class T, class Use>
decltype(auto) with_state(const T& state, Use use) {
  if constexpr (NestLike<T>) {
    Arena scratch;
    return use(value_view(state, scratch));
  } else {
    return use(object_of(state));
  }
}

}  // namespace detail

/// The structure of a state, and the dtype and dims of each leaf. A state is a nest, a view or an
/// object of your own types. Immutable and thread-safe, and copying it is O(1).
///
/// A state that does not fit throws `StructureError` with its path: nothing is cast. A message that
/// is damaged, cut off or of another schema throws `CorruptError`.
class NESTBUF_API Schema {
 public:
  /// From an example, of which it keeps nothing. A `TensorSpec` stands for tensors, and may leave
  /// dims unknown. Throws `UsageError` for a leaf that no message can hold.
  template <class T>
  explicit Schema(const T& example)
      : layout_(detail::with_state(example, [](auto state) { return compile(state); })) {}
  Schema(const Schema&) = default;
  Schema& operator=(const Schema&) = default;
  ~Schema() = default;

  /// The inverse of `to_bytes`. Throws `CorruptError` or `LimitError`.
  [[nodiscard]] static Schema from_bytes(std::span<const std::byte> bytes,
                                         const Limits& limits = {});
  [[nodiscard]] std::vector<std::byte> to_bytes() const;

  /// Two schemas read each other's messages if their digests are equal, and that is what `==`
  /// tells.
  [[nodiscard]] Digest digest() const noexcept;
  friend bool operator==(const Schema& a, const Schema& b) { return a.digest() == b.digest(); }

  /// The size of every message, unless there are strings, bytes or unknown dims.
  [[nodiscard]] std::optional<std::size_t> size() const noexcept;
  /// The size of the message that a longer buffer starts with.
  [[nodiscard]] static std::size_t size_of(std::span<const std::byte> buffer);

  /// Writes a message at the start of `buffer`, and returns its size. If the buffer is too small it
  /// throws `UsageError`, and writes nothing.
  template <class T>
  std::size_t encode(const T& state, std::span<std::byte> buffer) const {
    return detail::with_state(state, [&](const auto& seen) { return write(seen, buffer); });
  }
  template <class T>
  [[nodiscard]] std::vector<std::byte> encode(const T& state) const {
    return detail::with_state(state, [&](auto seen) { return write(seen); });
  }

  /// Copies exactly one message and then checks the copy, so another process may be writing to it.
  /// The result owns its memory, and its tensors are writable.
  [[nodiscard]] Nest<Value> decode(std::span<const std::byte> message) const;
  /// The same, into an object or a nest. Its tensors are overwritten, and its strings and standard
  /// containers take the size that the message has. If it does not fit, it is left as it was.
  template <class T>
    requires(!std::is_const_v<T>)
  void decode(std::span<const std::byte> message, T& out) const {
    read(message, detail::object_of(out));
  }
  /// Checks the message where it lies. The result's tensors are read-only and borrow from it, so it
  /// must outlive them, stay unchanged, and start at a multiple of 8 for them to be aligned.
  [[nodiscard]] Nest<Value> view(std::span<const std::byte> message) const;

  /// One nest whose tensors stack those of `messages` along a new first axis. A number counts as a
  /// tensor of rank 0, and strings become lists. `messages` is a range of messages, or bytes that
  /// hold them end to end. Throws `StructureError` if unknown dims differ among them.
  template <std::ranges::range R>
  [[nodiscard]] Nest<Value> decode_batch(const R& messages) const {
    return read_range(messages, nullptr);
  }
  /// The same, into the tensors of an earlier batch of this size. On failure none is changed.
  template <std::ranges::range R>
  void decode_batch(const R& messages, const Nest<Value>& out) const {
    static_cast<void>(read_range(messages, &out));
  }
  /// The inverse of `decode_batch`.
  template <NestLike N>
  [[nodiscard]] std::vector<std::vector<std::byte>> encode_batch(const N& batch) const {
    return detail::with_state(batch, [&](View<const Value> seen) { return write_batch(seen); });
  }

 private:
  using Layout = detail::wire::Layout;
  using Messages = std::span<const std::span<const std::byte>>;
  struct FromLayout {};

  Schema(FromLayout /*tag*/, std::shared_ptr<const Layout> layout) : layout_(std::move(layout)) {}
  static std::shared_ptr<const Layout> compile(View<const Value> example);
  static std::shared_ptr<const Layout> compile(detail::Object example);
  [[nodiscard]] std::size_t write(View<const Value> value, std::span<std::byte> buffer) const;
  [[nodiscard]] std::size_t write(const detail::Object& value, std::span<std::byte> buffer) const;
  [[nodiscard]] std::vector<std::byte> write(View<const Value> value) const;
  [[nodiscard]] std::vector<std::byte> write(detail::Object value) const;
  [[nodiscard]] std::vector<std::vector<std::byte>> write_batch(View<const Value> batch) const;
  void read(std::span<const std::byte> message, const detail::Object& out) const;
  Nest<Value> read_batch(Messages messages, const Nest<Value>* out) const;
  Nest<Value> read_batch(std::span<const std::byte> messages, const Nest<Value>* out) const;

  template <class R>
  Nest<Value> read_range(const R& messages, const Nest<Value>* out) const {
    using Item = std::ranges::range_reference_t<const R>;
    if constexpr (std::same_as<std::remove_cvref_t<Item>, std::byte>) {
      return read_batch(std::span<const std::byte>(messages), out);
    } else {
      static_assert(std::ranges::borrowed_range<Item>,
                    "decode_batch needs a range of spans or of stored messages, such as a vector");
      std::vector<std::span<const std::byte>> spans;
      if constexpr (std::ranges::sized_range<const R>) spans.reserve(std::ranges::size(messages));
      for (const auto& message : messages) spans.emplace_back(message);
      return read_batch(Messages(spans), out);
    }
  }

  std::shared_ptr<const Layout> layout_;
};

}  // namespace nestbuf
