#pragma once

// XXH3-128, and XXH3-64 for messages, compiled once for each vector unit. All give the same
// digests.

#include <cstddef>
#include <cstdint>

#include "nestbuf/digest.hpp"

namespace nestbuf::detail {

/// Room for the state of a streaming hash.
struct alignas(64) StreamState {
  std::byte bytes[640];  // NOLINT(*-c-arrays): a kernel must not instantiate shared templates.
};

struct Kernel {
  Digest (*hash)(const void* data, std::size_t size);
  std::uint64_t (*hash_64)(const void* data, std::size_t size);
  void (*start)(StreamState& state);
  void (*update)(StreamState& state, const void* data, std::size_t size);
  Digest (*finish)(const StreamState& state);
};

extern const Kernel kBaselineKernel;
#ifdef __x86_64__
extern const Kernel kAvx2Kernel;
extern const Kernel kAvx512Kernel;
#endif

/// The widest that this processor runs.
[[nodiscard]] const Kernel& best_kernel() noexcept;

}  // namespace nestbuf::detail
