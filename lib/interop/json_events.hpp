#pragma once

#include <cstdint>
#include <string_view>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/value.hpp"
#include "storage/input.hpp"

namespace nestbuf::detail {

/// Told the parts of a JSON text in order. Arguments are valid only during a call.
class JsonEvents {
 public:
  virtual ~JsonEvents() = default;

  /// `Kind::dict` or `Kind::list`.
  virtual void begin(Kind kind) = 0;
  virtual void key(std::string_view name) = 0;
  /// A number with a fraction or exponent is the nearest float64, as are the `NaN` and `Infinity`
  /// that Python writes. Any other is an exact integer.
  virtual void scalar(const Value& value) = 0;
  virtual void end() = 0;
};

/// Streams the JSON text that fills bytes `begin` to `end` of `input`, without recursion.
/// Throws `CorruptError` with the offset of a fault, `LimitError` for a number out of range, or
/// `UsageError` for a lone surrogate.
void parse_json(const Input& input, std::uint64_t begin, std::uint64_t end, JsonEvents& events);

}  // namespace nestbuf::detail
