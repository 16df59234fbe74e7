#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "checkpoint/archive.hpp"
#include "manager/index.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

/// The parts of a step. Each is opened on first use, and checked against the index. Thread-safe.
class StepParts {
 public:
  /// This many local parts stay open, so that deleting the step takes nothing from its readers. Of
  /// the rest, which only a large sharded job has, the manifest is kept but not the file.
  static constexpr std::size_t kOpenParts = 256;

  /// Borrows its arguments.
  StepParts(const Location& folder, const StepIndex& index, const LoadOptions& options);

  /// Throws what `open` throws; `CorruptError` for a part that is missing or is not this step's.
  [[nodiscard]] std::shared_ptr<const Archive> get(std::size_t number) const;
  /// What is stored for a slice, deferred.
  [[nodiscard]] Tensor stored(const Slice& slice) const;

 private:
  [[nodiscard]] std::shared_ptr<Archive> open(std::size_t number, bool stays_open) const;
  /// Returns the leaf of the state for each of the part's payloads.
  [[nodiscard]] std::vector<std::size_t> check_slices(const Archive& part,
                                                      std::span<const Slice* const> slices) const;

  const Location* folder_;
  const StepIndex* index_;
  const LoadOptions* options_;
  std::vector<std::vector<const Slice*>> slices_;  // By part.

  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Archive>> parts_;
  mutable std::size_t open_count_ = 0;
};

/// Throws `CorruptError` if a save has not finished or the index is lost, and `IoError` if there is
/// no such step.
[[nodiscard]] std::shared_ptr<const Input> open_index(const Location& step);

/// Of a slice that is in this part.
[[nodiscard]] inline std::uint32_t payload_of(const Archive& part, const Slice& slice) noexcept {
  return static_cast<std::uint32_t>(part.manifest().leaves[slice.part_leaf].data);
}

/// Checks every tensor in a part, whether a step uses it or not.
void verify_part(const Archive& part);

}  // namespace nestbuf::detail
