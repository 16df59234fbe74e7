#pragma once

// Where restored bytes go, as a `TensorSource` says where saved ones come from.

#include <cstddef>
#include <cstdint>
#include <span>

#include "nestbuf/tensor.hpp"

namespace nestbuf::detail {

class Prefetch;

/// Takes the elements of one tensor.
class TensorSink {
 public:
  /// A range of row-major bytes that holds whole elements.
  struct Piece {
    std::uint64_t offset;
    std::uint64_t size;
    std::byte* staging;  // Has room for the piece, if the sink's memory is not contiguous.
  };

  virtual ~TensorSink() = default;

  /// The host memory that the sink writes to. Such a sink gets a chunk at a time, from several
  /// threads at once. Any other, such as a device's, gets the whole tensor as one piece on the
  /// thread that called the restore, and reads it in portions of its own choosing. They
  /// end where chunks do, since what it overwrites may be the base of what it reads.
  [[nodiscard]] virtual const Tensor* memory() const noexcept { return nullptr; }

  /// For sinks without `memory`: equal if they write to the same elements.
  [[nodiscard]] virtual const void* identity() const noexcept { return this; }

  /// The tensor whose elements it overwrites, if there is one.
  [[nodiscard]] virtual const Tensor* target() const noexcept { return memory(); }

  /// For a sink that reads only some of a saved tensor: adds that to the plan, and returns true.
  virtual bool plan_reads(const Tensor& /*saved*/, Prefetch& /*plan*/) const { return false; }

  /// Reads the piece of `source`, which has the sink's dtype and dims, into its place. Throws
  /// `StructureError` for a cast that does not fit.
  virtual void write(const Tensor& source, const Piece& piece) const = 0;
};

/// Writes to a writable tensor of any layout, which it borrows.
class MemorySink final : public TensorSink {
 public:
  explicit MemorySink(const Tensor& tensor) noexcept : tensor_(&tensor) {}

  [[nodiscard]] const Tensor* memory() const noexcept override { return tensor_; }
  void write(const Tensor& source, const Piece& piece) const override;

 private:
  const Tensor* tensor_;
};

/// The addresses from a tensor's lowest byte to just past its highest.
struct Footprint {
  std::uintptr_t begin;
  std::uintptr_t end;

  friend bool operator==(const Footprint&, const Footprint&) = default;
};

/// Where the elements of a tensor are.
struct Region {
  Footprint footprint;
  std::uint64_t view;  // A hash of how they lie there.
  bool overlaps_itself = false;

  friend bool operator==(const Region&, const Region&) = default;
};

/// Elements that a sink may overwrite, but which are not in host memory as a `Tensor` knows it.
class LiveSource : public TensorSource {
 public:
  /// The addresses of several devices may collide, which only costs a copy.
  [[nodiscard]] virtual Region region() const noexcept = 0;
};

/// For a tensor in memory that has elements.
[[nodiscard]] Footprint footprint_of(const Tensor& tensor) noexcept;

/// False only if no two elements share a byte. True for a broadcast, for one.
[[nodiscard]] bool may_overlap_itself(const Tensor& tensor);

/// Whether the tensors have one stride from row to row and no two elements share a byte, as with
/// the columns of an array of structs. It takes the time of one row.
[[nodiscard]] bool are_lanes(std::span<const Tensor* const> tensors);

}  // namespace nestbuf::detail
