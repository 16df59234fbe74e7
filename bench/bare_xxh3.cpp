#include "bare_xxh3.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#define NESTBUF_TEXT(x) #x
#define NESTBUF_EXPANDED_TEXT(x) NESTBUF_TEXT(x)

namespace nestbuf::bench {

std::uint64_t bare_xxh3(const void* data, std::size_t size) {
  return XXH3_128bits(data, size).low64;
}

std::uint64_t bare_xxh3_64(const void* data, std::size_t size) { return XXH3_64bits(data, size); }

const char* bare_xxh3_version() {
  return "xxHash " NESTBUF_EXPANDED_TEXT(XXH_VERSION_MAJOR.XXH_VERSION_MINOR.XXH_VERSION_RELEASE);
}

}  // namespace nestbuf::bench
