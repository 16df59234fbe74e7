#pragma once

// A descriptor on its way into and out of a manifest.

#include "checkpoint/codec.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/limits.hpp"

namespace nestbuf::detail {

/// `encode`, with the structure in its canonical numbering, the reader's limits applied, and the
/// padding that they call for. The result may borrow from the structure too.
[[nodiscard]] Encoded encode_checked(const Structure& structure, const Manifest* manifest,
                                     const Limits& limits, Arena& arena);

/// `decode`, with the descriptor validated. `arena` holds the checker's bytes, and is shared.
[[nodiscard]] Descriptor decode_checked(const Checker& check, Manifest* manifest,
                                        const Limits& limits, Arena& arena);

}  // namespace nestbuf::detail
