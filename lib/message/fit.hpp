#pragma once

// Whether a value fits a schema. A misfit throws `StructureError`, with its path.

#include <cstdint>
#include <span>
#include <string>

#include "core/describe.hpp"
#include "message/layout.hpp"

namespace nestbuf::detail::wire {

/// Whether a record must have the class of the schema's record. A C++ struct need not, since a peer
/// in another language may know it by another name.
enum class Classes : std::uint8_t { any, same };

/// For each leaf of `schema` in flatten order, what `found` has at its path. A dict and a record
/// fit each other, as do a list and a tuple. The result lies in `scratch`.
[[nodiscard]] std::span<const Place> match_paths(const Structure& schema, const Structure& found,
                                                 Arena& scratch, Classes classes = Classes::any);

/// The index of the leaf at `place`, which stands for `leaf` of the schema.
[[nodiscard]] std::size_t leaf_at(const Place& place, const Layout& layout, std::size_t leaf);

/// Whether the value that `found` describes can be stored in `field` as it is.
[[nodiscard]] bool fits(const Field& field, const Field& found) noexcept;

using detail::describe;
/// "float32[2,?]", "a string".
[[nodiscard]] std::string describe(const Field& field);
[[nodiscard]] std::string describe(const Value& value);

/// `found` and `wanted` are phrases such as `describe` gives.
[[noreturn]] void throw_misfit(const Layout& layout, std::size_t leaf, const std::string& found,
                               const std::string& wanted);

}  // namespace nestbuf::detail::wire
