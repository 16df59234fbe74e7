#pragma once

// Values and containers in a few words. All are safe to print, and quick whatever the size.

#include <cstddef>
#include <string>
#include <string_view>

#include "interop/json_writer.hpp"
#include "nestbuf/value.hpp"
#include "nestbuf/view.hpp"

namespace nestbuf::command {

/// `float32[2,3]`, `0.5`, `"the start of a text..."`.
[[nodiscard]] std::string summarize(const Value& value);
/// The same for a leaf, and else `dict of 3`.
[[nodiscard]] std::string contents_of(View<const Value> node);
/// To six digits.
[[nodiscard]] std::string format_rounded(double number);

/// Of a leaf or container. Empty if it has none, and not yet safe to print.
[[nodiscard]] std::string_view type_name_of(View<const Value> node);
/// The size of a key, without the work of spelling it.
[[nodiscard]] std::size_t least_size(const KeyView& key) noexcept;

/// Adds the members that describe a leaf or container to the open object. Returns `json`.
detail::JsonWriter& write_members(View<const Value> node, detail::JsonWriter& json);

}  // namespace nestbuf::command
