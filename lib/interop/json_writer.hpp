#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "interop/output.hpp"
#include "nestbuf/checkpoint.hpp"

namespace nestbuf::detail {

/// Whether a container of indented text has a line for each item, or one for all that it holds.
enum class Lines : std::uint8_t { many, one };

/// Writes one JSON text that is safe to print. Borrows its output.
class JsonWriter {
 public:
  /// Indented text ends in a line break. Compact text has no white space.
  enum class Style : std::uint8_t { indented, compact };

  explicit JsonWriter(Output& out, Style style = Style::indented);
  JsonWriter(const JsonWriter&) = delete;
  JsonWriter& operator=(const JsonWriter&) = delete;
  ~JsonWriter();

  JsonWriter& begin_object(Lines lines = Lines::many);
  JsonWriter& begin_array(Lines lines = Lines::many);
  JsonWriter& end();

  JsonWriter& key(std::string_view name);
  /// As `json_scalar` spells it.
  JsonWriter& scalar(const Value& value);
  /// What `json_scalar` has returned.
  JsonWriter& spelled(std::string_view text);
  JsonWriter& member(std::string_view name, const Value& value) { return key(name).scalar(value); }
  JsonWriter& dims(std::span<const std::int64_t> dims);
  /// As an object. Throws `UsageError` for text that is not UTF-8.
  JsonWriter& metadata(const Metadata& metadata);

  /// Hands the rest of the text to the output, which its owner still has to flush.
  void finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nestbuf::detail
