#pragma once

// Restoring a delta into the very tensors that are its base.

#include <span>
#include <vector>

#include "nestbuf/tensor.hpp"
#include "restore/sink.hpp"

namespace nestbuf::detail {

/// The `threads` to use on a delta, since each holds a few chunks.
[[nodiscard]] unsigned patch_threads(unsigned threads) noexcept;

/// Tells which deltas can be read while some sinks are being written. A chunk of a delta needs only
/// the same chunk of its base, so it can replace that, but no other write may touch the base.
class PatchGuard {
 public:
  explicit PatchGuard(std::span<const TensorSink* const> sinks);

  /// Whether `saved` must be read before the first write. `own` is its sink, one of the above.
  [[nodiscard]] bool must_read_first(const Tensor& saved, const TensorSink& own) const;

 private:
  struct Run {
    Footprint footprint;
    const TensorSink* only;  // Null if several sinks write here.
  };

  std::vector<Run> runs_;  // Disjoint and ascending.
};

}  // namespace nestbuf::detail
