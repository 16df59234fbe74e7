#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "interop/elements.hpp"
#include "interop/json_writer.hpp"
#include "interop/losses.hpp"
#include "interop/output.hpp"
#include "nestbuf/interop.hpp"
#include "storage/input.hpp"

namespace nestbuf::detail {

/// Objects become dicts in the order of the text, and arrays become lists.
[[nodiscard]] Nest<Value> import_json(const Input& input, const Limits& limits);

/// Finds all that JSON cannot hold, and output that is sure to pass the budget, without reading
/// any tensor. Paths start with `root`.
void check_json(View<const Value> state, const Path& root, Losses& losses, OutputBudget budget);

/// Writes a state that passed `check_json`, and a line break. The text is safe to print.
void write_json(View<const Value> state, Output& out, const Progress& progress = {});

/// What `write_json` writes.
[[nodiscard]] std::string json_text(View<const Value> state);

/// A scalar or spec, approximated if need be. Throws `LimitError` for too large an integer.
[[nodiscard]] std::string json_scalar(const Value& value);

/// A string as it is, and any other key as its literal.
[[nodiscard]] std::string key_text(KeyView key);

/// Whether valid text holds a surrogate code point, which JSON readers refuse or merge.
[[nodiscard]] bool has_surrogate(std::string_view text) noexcept;

/// A lower bound on the bytes that `write_json_tensor` writes.
[[nodiscard]] std::uint64_t least_json_size(const Tensor& tensor) noexcept;

/// As nested arrays.
void write_json_tensor(const Tensor& tensor, JsonWriter& json, const Advance& advance);

}  // namespace nestbuf::detail
