#pragma once

// Zstandard frames, one for each compressed plane.

#include <cstddef>
#include <memory>
#include <optional>
#include <span>

#include "codec/literal_frame.hpp"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace nestbuf::detail {

/// Holds zstd's contexts, which are made when first needed. Not thread-safe.
class FrameCoder {
 public:
  /// Returns the size of the frame, or nothing if `out` is too short. Without `find_matches` the
  /// frame has only Huffman-coded literals, which is several times faster.
  [[nodiscard]] std::optional<std::size_t> write(std::span<const std::byte> bytes,
                                                 bool find_matches, std::span<std::byte> out);

  /// Removes a frame from the front of `rest`. Throws `CorruptError` unless it just fills `bytes`.
  void read(std::span<const std::byte>& rest, std::span<std::byte> bytes);

 private:
  struct Free {
    void operator()(ZSTD_CCtx_s* context) const noexcept;
    void operator()(ZSTD_DCtx_s* context) const noexcept;
  };

  LiteralFrameWriter literals_;
  std::unique_ptr<ZSTD_CCtx_s, Free> writer_;
  std::unique_ptr<ZSTD_DCtx_s, Free> reader_;
};

/// Throws the `CorruptError` of a stored chunk that does not decode.
[[noreturn]] void refuse_chunk(const char* reason);

}  // namespace nestbuf::detail
