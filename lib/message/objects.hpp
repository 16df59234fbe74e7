#pragma once

// Between users' own C++ types and messages. A number keeps its own width, so a `float` member is
// float32, where a nest would hold float64.

#include <cstddef>
#include <memory>
#include <span>

#include "message/body.hpp"
#include "message/scratch.hpp"
#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail::wire {

/// One leaf of an object. It borrows from that and from `scratch`.
[[nodiscard]] Value exact_value(Object leaf, Arena& scratch);
/// A whole object, borrowed likewise.
[[nodiscard]] View<const Value> view_exactly(Object root, const Scratch& scratch);

[[nodiscard]] Draft draft_of(const Layout& layout, Object root, const Scratch& scratch);
/// As `Schema::encode` and `Schema::decode`.
[[nodiscard]] std::size_t encode_object(const Layout& layout, const Object& root,
                                        std::span<std::byte> buffer);
void decode_object(const Layout& layout, std::span<const std::byte> message, const Object& out);
/// Decodes a frame that was checked.
void read_object(const Layout& layout, std::span<const std::byte> frame, Object out);

}  // namespace nestbuf::detail::wire
