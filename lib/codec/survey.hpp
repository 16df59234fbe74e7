#pragma once

// Judges from a sample how each plane of a chunk is best stored. A wrong guess costs only space or
// time.

#include <array>
#include <cstdint>

#include "codec/kernel.hpp"

namespace nestbuf::detail {

enum class Packing : std::uint8_t {
  raw,
  literals,  ///< Some bytes are more common than others.
  matches,   ///< There may be runs or repeats too.
};

struct Survey {
  std::array<Packing, kMaxPlanes> planes{};
  /// The chance that two words are equal, were their planes independent. More is smaller to store.
  double likeness = 1;
  bool mostly_zero = false;  ///< Set only for differences.

  [[nodiscard]] bool is_noise() const noexcept { return planes == decltype(planes){}; }
};

/// Surveys at least one word. With `expect_patterns`, as of counters and indices, all planes are
/// searched for matches unless the whole is noise.
[[nodiscard]] Survey survey(Words words, Transform transform, bool expect_patterns = false);

}  // namespace nestbuf::detail
