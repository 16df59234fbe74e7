#pragma once

// Readers of what is not in a file as such, but follows from it.

#include <functional>
#include <string>

#include "nestbuf/reader.hpp"

namespace nestbuf::detail {

/// `reader.at(path)`, which also takes a prefix of dotted names. `file` is for messages.
[[nodiscard]] Reader reader_by_prefix(const Reader& reader, const Path& path, std::string file,
                                      const LoadOptions& options);

/// Gives the floating-point tensors that `wanted` picks as `dtype`, converted chunk by chunk.
/// Reading an element that is out of its range throws `StructureError`.
[[nodiscard]] Reader reader_as(const Reader& reader, DType dtype,
                               const std::function<bool(const LeafType&)>& wanted, std::string file,
                               const LoadOptions& options);

}  // namespace nestbuf::detail
