// Compiled with different instruction sets, and NESTBUF_KERNEL set to the name of the result.
// All else here has internal linkage, so that the linker cannot mix the versions.

#include "hash/kernel.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace nestbuf::detail {
namespace {

static_assert(sizeof(XXH3_state_t) <= sizeof(StreamState));
static_assert(alignof(XXH3_state_t) <= alignof(StreamState));

Digest to_digest(XXH128_hash_t hash) { return {hash.low64, hash.high64}; }

Digest hash_at_once(const void* data, std::size_t size) {
  return to_digest(XXH3_128bits(data, size));
}

std::uint64_t hash_64(const void* data, std::size_t size) { return XXH3_64bits(data, size); }

void start_stream(StreamState& state) {
  XXH3_128bits_reset(reinterpret_cast<XXH3_state_t*>(&state));
}

void update_stream(StreamState& state, const void* data, std::size_t size) {
  XXH3_128bits_update(reinterpret_cast<XXH3_state_t*>(&state), data, size);
}

Digest finish_stream(const StreamState& state) {
  return to_digest(XXH3_128bits_digest(reinterpret_cast<const XXH3_state_t*>(&state)));
}

}  // namespace

constinit const Kernel NESTBUF_KERNEL = {hash_at_once, hash_64, start_stream, update_stream,
                                         finish_stream};

}  // namespace nestbuf::detail
