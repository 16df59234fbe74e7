#pragma once

// A block of planes: words split into their bytes, with each plane raw or a zstd frame.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "codec/frames.hpp"
#include "codec/kernel.hpp"
#include "codec/survey.hpp"

namespace nestbuf::detail {

/// Uninitialized memory that grows when asked for more, and then forgets what it held.
class Workspace {
 public:
  [[nodiscard]] std::span<std::byte> take(std::size_t size);

 private:
  std::shared_ptr<std::byte> memory_;
  std::size_t size_ = 0;
};

/// Not thread-safe.
class PlaneCoder {
 public:
  /// Returns the size of the block, or nothing if `out` is too short.
  [[nodiscard]] std::optional<std::size_t> write(Words words, Transform transform,
                                                 const Survey& plan, std::span<std::byte> out);

  /// The width of the block that starts `rest`. Throws `CorruptError` unless it divides `size`.
  [[nodiscard]] static std::size_t width(std::span<const std::byte> rest, std::size_t size);

  /// Removes a block from the front of `rest`. Throws `CorruptError` unless it just fills `words`.
  void read(std::span<const std::byte>& rest, Transform transform, std::span<std::byte> words);

 private:
  std::optional<std::size_t> write_plane(std::span<const std::byte> plane, Packing packing,
                                         std::span<std::byte> out);

  FrameCoder frames_;
  Workspace planes_;
  Workspace second_try_;
};

}  // namespace nestbuf::detail
