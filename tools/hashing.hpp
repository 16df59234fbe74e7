#pragma once

#include "command.hpp"
#include "nestbuf/hash.hpp"

namespace nestbuf::command {

/// `structural_hash`, with a progress bar. It reads each tensor once, and so throws `CorruptError`
/// for one that fails its checksums.
[[nodiscard]] Digest hash_by_reading(const Nest<Value>& state, const HashOptions& options,
                                     const Console& console);

/// The same digest, if nothing is damaged. Tensors that have stored checksums are not read.
[[nodiscard]] Digest hash_by_checksums(const Nest<Value>& state, const HashOptions& options);

}  // namespace nestbuf::command
