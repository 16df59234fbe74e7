#pragma once

// A tensor of a step is stored as slices: boxes that are tensors in its parts.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "nestbuf/checkpoint.hpp"
#include "nestbuf/tensor.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {

struct Slice {
  std::size_t leaf;  // Of the state.
  std::size_t part;
  std::size_t part_leaf;
  Dims offsets;  // These two belong to the index.
  Dims dims;
};

/// Gives the tensor that is stored for a slice. Any thread may call it.
using StoredSlice = std::function<Tensor(const Slice&)>;

/// Whether a box has the rank of `whole` and lies within it.
[[nodiscard]] bool lies_within(Dims offsets, Dims dims, Dims whole) noexcept;
/// Whether each row of a box starts and ends on a byte, which only a packed dtype can fail.
[[nodiscard]] bool has_whole_bytes(DType dtype, Dims offsets, Dims dims) noexcept;
/// Whether slices that lie within `dims` cover each element exactly once. Takes linear time.
[[nodiscard]] bool tile_exactly(std::span<const Slice> slices, std::span<const std::int64_t> dims);

/// A box of the tensor that some slices tile, and the contiguous tensor that is to hold it.
/// If that is not writable, only its dtype and dims count: the box is read for its errors alone.
struct Box {
  std::span<const Slice> slices;
  Dims offsets;
  const Tensor* out;
};

/// Adds what `fill_boxes` would read to a plan.
void plan_boxes(std::span<const Box> boxes, const StoredSlice& stored, Prefetch& plan);

/// Fills the boxes on several threads, from just the chunks that they meet. Adjacent chunks are
/// asked for together, up to `piece_size` bytes.
void fill_boxes(std::span<const Box> boxes, const StoredSlice& stored, std::size_t piece_size,
                const LoadOptions& options);

/// Reads the tensor that several slices tile, a range at a time. Thread-safe.
///
/// A short range of a tensor that is split by columns needs a little of one chunk from every slice.
/// A chunk is therefore kept until all of it was used, at most two for a slice.
class SliceJoiner {
 public:
  /// Borrows the spec and the slices.
  SliceJoiner(const TensorSpec& whole, std::span<const Slice> slices, StoredSlice stored)
      : whole_(&whole), slices_(slices), stored_(std::move(stored)) {}

  /// Fills `out` with the row-major bytes from `offset` on.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  /// As `LocatedSource::locate`.
  void locate(std::uint64_t offset, std::uint64_t size, std::vector<InputRange>& out) const;

 private:
  struct Kept {
    std::uint64_t start = 0;
    std::size_t unused = 0;
    std::shared_ptr<const std::byte> bytes;
  };

  /// The `size` bytes at `start` of a slice, of which the caller will use `used`.
  [[nodiscard]] std::shared_ptr<const std::byte> take(std::size_t slice, std::uint64_t start,
                                                      std::size_t size, std::size_t used) const;

  const TensorSpec* whole_;
  std::span<const Slice> slices_;
  StoredSlice stored_;
  mutable std::mutex mutex_;
  mutable std::vector<std::array<Kept, 2>> kept_;  // By slice, while `kept_count_` is not 0.
  mutable std::size_t kept_count_ = 0;
};

}  // namespace nestbuf::detail
