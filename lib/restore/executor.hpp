#pragma once

// Moves saved tensors into sinks, all or nothing. It knows no template, so whatever can name its
// sources and sinks may use it:
//
//     Executor executor(options);
//     executor.overwrite({&source, &saved, &sink, number});  // For each tensor.
//     if (executor.check().empty()) executor.write();

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/restore.hpp"
#include "nestbuf/tensor.hpp"
#include "restore/patching.hpp"
#include "restore/sink.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {

/// One tensor to move. The executor borrows all that this points to.
struct Transfer {
  const Tensor* source;    // `origin`, or a `cast_tensor` of it.
  const Tensor* origin;    // As it was saved.
  const TensorSink* sink;  // Null to read the source only for its errors.
  std::size_t leaf;        // The caller's number for it.
};

/// Why transfers, by their `leaf`, cannot be made.
using Faults = std::map<std::size_t, std::string>;

/// A contiguous tensor of the model's dtype and dims, which owns elements that are not yet set.
[[nodiscard]] const Tensor& allocate_like(const Tensor& model, Arena& arena);

/// Of the options, which it borrows, it uses `dry_run`, `verify_first`, `threads` and `progress`.
class Executor {
 public:
  explicit Executor(const RestoreOptions& options) noexcept : options_(options) {}

  /// For a sink that nobody sees until the restore has succeeded. It is filled by `check`, so its
  /// source is read once. In a dry run it is not written to, and may be null.
  void create(const Transfer& transfer);
  /// For a sink that holds the caller's state. Only `write` touches it.
  void overwrite(const Transfer& transfer);

  /// Returns the casts that do not fit, and the transfers that want other values in the same
  /// elements. What a damaged source or a cancelling `progress` throws passes through.
  [[nodiscard]] Faults check();

  /// Overwrites the sinks, and then calls `commit` for the changes that go with them. If `progress`
  /// throws meanwhile, the exception is held back until both are done.
  /// Returns faults only if a source has changed since `check`; `commit` is then not called.
  [[nodiscard]] Faults write(const std::function<void()>& commit = {});

 private:
  [[nodiscard]] bool needs_check(const Transfer& transfer) const noexcept;
  void group_overwrites();
  void schedule(std::span<Transfer> group, const PatchGuard& guard);
  [[nodiscard]] bool is_written(const Tensor& tensor) const;
  [[nodiscard]] Faults run(std::span<const Transfer> transfers, unsigned threads,
                           const Progress& progress);

  const RestoreOptions& options_;
  Arena arena_;
  std::vector<Transfer> overwrites_;
  std::vector<Transfer> before_;               // Into new memory, or nowhere.
  std::vector<Transfer> apart_;                // Overwrites that share no element with another.
  std::vector<std::vector<Transfer>> groups_;  // Overwrites that may share elements.
  std::vector<Footprint> written_;             // Of host memory; disjoint and ascending.
  bool has_delta_ = false;
  Prefetch prefetch_;  // Outlives a pass, so that what it holds is not fetched again for the next.
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

}  // namespace nestbuf::detail
