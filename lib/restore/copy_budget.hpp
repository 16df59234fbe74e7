#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <unordered_set>

#include "nestbuf/error.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// Containers cannot share elements, so each that is made for a tied tensor is one more copy of it.
/// This keeps a small file from asking for any number of those.
class CopyBudget {
 public:
  /// Counts a container of `made` bytes, which is to hold the leaves `saved`. It may be far larger
  /// than they are, as structs are than one of their columns. Throws `LimitError`, at `path()`,
  /// once the copies are out of proportion.
  template <class F>
  void count(std::span<const Value> saved, std::uint64_t made, F path) {
    double fresh = 0;
    double tied = 0;
    for (const Value& value : saved) {
      if (!value.is_tensor()) continue;
      const Tensor& tensor = value.as_tensor();
      const void* const origin = tensor.source() != nullptr ? tensor.source() : tensor.data();
      (seen_.insert(origin).second ? fresh : tied) += static_cast<double>(tensor.byte_size());
    }
    distinct_ += fresh;
    if (tied > 0) repeated_ += std::max(tied, static_cast<double>(made) * tied / (fresh + tied));
    if (repeated_ <= kFreeBytes + (kCopiesPerByte * distinct_)) return;
    throw LimitError(
        "copies of tied tensors are past the fixed limit of 64 MiB plus 256 times their size: give "
        "the containers their sizes first, or use load_like",
        path());
  }

 private:
  static constexpr double kFreeBytes = 64 << 20;
  static constexpr double kCopiesPerByte = 256;

  std::unordered_set<const void*> seen_;
  double distinct_ = 0;  // In bytes, as is the next.
  double repeated_ = 0;
};

}  // namespace nestbuf::detail
