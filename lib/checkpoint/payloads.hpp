#pragma once

// The ways to get at the tensors of an open file. Payloads are given by number, in rising order,
// and each function that returns tensors returns one for each, in `arena`.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>

#include "checkpoint/archive.hpp"

namespace nestbuf::detail {

using PayloadIds = std::span<const std::uint32_t>;

/// Where `payload` is among `payloads`. O(1) if they have no gaps, as those of a whole file do.
[[nodiscard]] inline std::size_t position_of(PayloadIds payloads, std::uint64_t payload) noexcept {
  const std::size_t guess = payload - payloads.front();
  if (guess < payloads.size() && payloads[guess] == payload) return guess;
  return static_cast<std::size_t>(std::ranges::lower_bound(payloads, payload) - payloads.begin());
}

void verify_payloads(const Archive& archive, PayloadIds payloads);

[[nodiscard]] std::span<const Tensor> load_payloads(const Archive& archive, PayloadIds payloads,
                                                    Arena& arena);
[[nodiscard]] std::span<const Tensor> map_payloads(const Archive& archive, PayloadIds payloads,
                                                   Arena& arena);
[[nodiscard]] std::span<const Tensor> defer_payloads(const std::shared_ptr<const Archive>& archive,
                                                     PayloadIds payloads, Arena& arena);

/// Borrows the archive.
[[nodiscard]] std::shared_ptr<const TensorSource> payload_source(const Archive& archive,
                                                                 std::uint32_t payload);

/// One deferred tensor.
[[nodiscard]] Tensor defer_payload(const std::shared_ptr<const Archive>& archive,
                                   std::uint32_t payload);

}  // namespace nestbuf::detail
