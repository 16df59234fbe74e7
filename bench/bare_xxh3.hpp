#pragma once

#include <cstddef>
#include <cstdint>

namespace nestbuf::bench {

/// Half of the XXH3-128 of the bytes.
[[nodiscard]] std::uint64_t bare_xxh3(const void* data, std::size_t size);
[[nodiscard]] std::uint64_t bare_xxh3_64(const void* data, std::size_t size);
/// Such as "xxHash 0.8.1".
[[nodiscard]] const char* bare_xxh3_version();

}  // namespace nestbuf::bench
