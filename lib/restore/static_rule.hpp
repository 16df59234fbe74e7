#pragma once

// Static data, such as a quantized tensor's scale, says what a container's leaves mean. So saved
// leaves fit only a container whose static data agrees with that which they were saved with.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/key.hpp"

namespace nestbuf::detail {

struct StaticFault {
  enum class Sort : std::uint8_t { missing, unexpected, mismatched };

  Sort sort;
  std::optional<Key> field;  // None unless the static data is a record's fields.
  std::string reason = {};   // For a mismatch.
};

/// How the static data of two containers disagrees. A function, which is saved as an unknown value,
/// agrees with anything. So does a container of another type that has no static data: a plain dict
/// fits any record.
[[nodiscard]] std::vector<StaticFault> match_static(const Structure& saved, const Structure& like);

}  // namespace nestbuf::detail
