#include "interop/json_writer.hpp"

#include <string>
#include <vector>

#include "core/describe.hpp"
#include "core/text.hpp"
#include "interop/json.hpp"
#include "interop/rapidjson.hpp"

namespace nestbuf::detail {

// An output, as a RapidJSON stream.
// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the members.
struct JsonOutput {
  using Ch = char;

  void Put(char letter) {
    if (letter == '\n' && joins_lines) {
      if (last != ',') return;
      letter = ' ';
    }
    pending += last = letter;
    if (pending.size() >= 4096) Flush();
  }
  void Flush() {
    *out << pending;
    pending.clear();
  }

  Output* out;
  std::string pending = {};
  char last = '\0';
  bool joins_lines = false;  // Strings have their line breaks escaped, so this affects only layout.
};
// NOLINTEND(readability-identifier-naming)

struct JsonWriter::State {
  State(Output& out, Style chosen) : style(chosen), stream{&out} {}

  template <class F>
  void write(F call) {
    stream.joins_lines = !open.empty() && open.back().one_line;
    indented.SetIndent(' ', stream.joins_lines ? 0 : 2);
    static_cast<void>(style == Style::compact ? call(compact) : call(indented));
  }

  void begin(bool is_object, bool one_line) {
    // Past this depth all is on one line, or the text would grow with the square of the depth.
    constexpr std::size_t kMaxIndentedDepth = 24;
    write([&](auto& writer) { return is_object ? writer.StartObject() : writer.StartArray(); });
    open.push_back({is_object, one_line || stream.joins_lines || open.size() >= kMaxIndentedDepth});
  }

  struct Container {
    bool is_object;
    bool one_line;
  };

  Style style;
  JsonOutput stream;
  rapid::Writer<JsonOutput, rapid::UTF8<>, rapid::UTF8<>, JsonAllocator> compact{stream};
  rapid::PrettyWriter<JsonOutput, rapid::UTF8<>, rapid::UTF8<>, JsonAllocator> indented{stream};
  std::vector<Container> open;
};

JsonWriter::JsonWriter(Output& out, Style style) : state_(std::make_unique<State>(out, style)) {}
JsonWriter::~JsonWriter() = default;

JsonWriter& JsonWriter::begin_object(Lines lines) {
  state_->begin(true, lines == Lines::one);
  return *this;
}

JsonWriter& JsonWriter::begin_array(Lines lines) {
  state_->begin(false, lines == Lines::one);
  return *this;
}

JsonWriter& JsonWriter::end() {
  const bool is_object = state_->open.back().is_object;
  state_->write([&](auto& writer) { return is_object ? writer.EndObject() : writer.EndArray(); });
  state_->open.pop_back();
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) { return spelled(quote(name)); }
JsonWriter& JsonWriter::scalar(const Value& value) { return spelled(json_scalar(value)); }

// RapidJSON's own spelling leaves some of a terminal's control characters in strings, has no big
// integers, and does not always give a float its fewest digits. The type matters only for keys.
JsonWriter& JsonWriter::spelled(std::string_view text) {
  state_->write(
      [&](auto& writer) { return writer.RawValue(text.data(), text.size(), rapid::kStringType); });
  return *this;
}

JsonWriter& JsonWriter::dims(std::span<const std::int64_t> dims) {
  begin_array(Lines::one);
  for (const std::int64_t dim : dims) scalar(dim);
  return end();
}

JsonWriter& JsonWriter::metadata(const Metadata& metadata) {
  begin_object(Lines::one);
  for (const auto& [name, value] : metadata) {
    if (!is_utf8(name) || !is_utf8(value)) {
      throw UsageError("the metadata " + describe(KeyView(name)) + " is not UTF-8");
    }
    member(name, value);
  }
  return end();
}

void JsonWriter::finish() {
  if (state_->style == Style::indented) state_->stream.pending += '\n';
  state_->stream.Flush();
}

}  // namespace nestbuf::detail
