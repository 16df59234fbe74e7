#pragma once

// What a fuzz target needs. Any exception that it lets out is a finding.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>

#include "nestbuf/error.hpp"
#include "nestbuf/limits.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace nestbuf::fuzz {

/// Low, so that inputs reach them and what is accepted is quick to walk.
inline constexpr Limits kLimits = {
    .max_depth = 40, .max_leaves = 2000, .max_nodes = 500, .max_expansion = 1 << 16};

inline void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

/// Whether a message could move a terminal's cursor.
[[nodiscard]] inline bool has_control_bytes(std::string_view text) {
  return std::ranges::any_of(text,
                             [](unsigned char c) { return (c < ' ' && c != '\n') || c == 0x7F; });
}

/// The result of `read`, or nothing if it refused its input in the proper way.
template <class F>
[[nodiscard]] auto attempt(F read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const Error& error) {
    require(!has_control_bytes(error.what()), "an error is safe to print");
    return std::nullopt;
  }
}

}  // namespace nestbuf::fuzz
