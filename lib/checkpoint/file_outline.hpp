#pragma once

#include <memory>

#include "checkpoint/archive.hpp"

namespace nestbuf::detail {

/// Whether a proxy says all that there is to know of the file's tensors. It cannot tell a stored
/// size, a base, or what to prefetch.
[[nodiscard]] bool can_outline(const Archive& archive) noexcept;

/// A subtree of such a file as an outline: see core/outline.hpp.
[[nodiscard]] Nest<Value> outline_of(const std::shared_ptr<const Archive>& archive,
                                     const Place& subtree);

}  // namespace nestbuf::detail
