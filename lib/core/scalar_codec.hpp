#pragma once

// A stored scalar is its kind and `Value::scalar_bytes`. The leaves of static data are stored end
// to end, each as a kind byte and three length-prefixed fields: type name, attributes and bytes.

#include <optional>
#include <string>
#include <string_view>

#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// Why these are not the bytes of a scalar of this kind, or null if they are.
[[nodiscard]] const char* scalar_fault(ValueKind kind, std::string_view bytes) noexcept;

/// Why this cannot be stored as a type name or as attributes, or null if it can.
[[nodiscard]] const char* name_fault(std::string_view name) noexcept;

/// Throws `UsageError` with `fault`, unless that is null.
void refuse_if(const char* fault);

/// `bytes` must be valid, and the result may borrow from them.
[[nodiscard]] Value decode_scalar(ValueKind kind, std::string_view bytes) noexcept;

struct StaticLeaf {
  ValueKind kind;
  LeafType type;
  std::string_view bytes;
};

/// Throws `UsageError` for a value that is no scalar or cannot be stored.
void append_static_leaf(std::string& out, const Value& value);

/// Removes one leaf from the front of `rest`, if a whole one is there. It is not validated.
[[nodiscard]] std::optional<StaticLeaf> take_static_leaf(std::string_view& rest) noexcept;

/// Static leaves as digests and equality see them. The result borrows from one of the arguments.
[[nodiscard]] std::string_view without_notes(std::string_view leaves, std::string& room);

}  // namespace nestbuf::detail
