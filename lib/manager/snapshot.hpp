#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stop_token>

#include "nestbuf/checkpoint.hpp"

namespace nestbuf::detail {

/// The bytes of a `SnapshotBuffer` that a copy of `state` takes.
[[nodiscard]] std::uint64_t snapshot_size(View<const Value> state);

/// Copies states into one buffer that it reuses: fresh pages would cost more than the copy.
/// A forked child finds the buffer empty, and must not use a copy that its parent made.
class SnapshotBuffer {
 public:
  /// A copy that shares nothing which the caller could change, and keeps tied tensors tied. Its
  /// tensors borrow from this buffer, and are valid until the next call of any method. Of the
  /// options, `threads` and `progress` apply.
  [[nodiscard]] Nest<Value> copy(View<const Value> state, const SaveOptions& options);

  /// Makes room for `size` bytes, and keeps the pages that it has. Throws `std::bad_alloc`.
  void grow(std::size_t size);
  /// Has the system supply the pages of all that it was grown to, unless it is stopped.
  void touch(const std::stop_token& stop = {}) noexcept;

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::byte* bytes) const noexcept;
  };

  std::unique_ptr<std::byte, Unmap> bytes_ = {nullptr, Unmap{0}};
  std::size_t wanted_ = 0;
};

}  // namespace nestbuf::detail
