#include "interop/json_events.hpp"

#include <algorithm>
#include <charconv>
#include <span>
#include <string>
#include <utility>

#include "core/big_integer.hpp"
#include "core/text.hpp"
#include "interop/json.hpp"
#include "interop/rapidjson.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the members of streams and handlers.

// Part of an input, as a RapidJSON stream.
//
// RapidJSON refuses a number past the range of a double, even an integer that it is asked to pass
// on as text. So it sees only the first two digits of each run, which is enough to check the
// grammar, and `token` has the whole number.
class JsonStream {
 public:
  using Ch = char;

  JsonStream(const Input& input, std::uint64_t begin, std::uint64_t end)
      : input_(&input), start_(begin), end_(end) {
    refill();
    if (block_.starts_with("\xEF\xBB\xBF")) {
      for (int i = 0; i < 3; ++i) advance();
    }
  }

  // A string ends in a zero, which is how RapidJSON wants the end marked.
  [[nodiscard]] char Peek() const { return block_[at_]; }
  [[nodiscard]] std::size_t Tell() const { return start_ + at_; }

  char Take() {
    const char letter = advance();
    if (in_string_) {
      in_string_ = escaped_ || letter != '"';
      escaped_ = !escaped_ && letter == '\\';
    } else if (letter <= ' ' || letter == ',' || letter == ':' || letter == '[' || letter == '"') {
      token_.clear();
      in_string_ = letter == '"';
      if (letter == '\n') ++line_;
    } else {
      const bool second_digit = is_digit(letter) && !token_.empty() && is_digit(token_.back());
      token_ += letter;
      while (second_digit && is_digit(Peek())) token_ += advance();
    }
    if (letter > ' ') last_ = letter;
    return letter;
  }

  // Only parsing in place would write.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*letter*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

  // The number that was just taken.
  [[nodiscard]] const std::string& token() const { return token_; }
  // The last character taken that is not white space.
  [[nodiscard]] char last() const { return last_; }
  [[nodiscard]] std::uint64_t line() const { return line_; }

 private:
  static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

  char advance() {
    const char letter = Peek();
    if (!block_.empty() && ++at_ == block_.size()) refill();
    return letter;
  }

  void refill() {
    start_ += std::exchange(at_, 0);
    block_.resize(std::min<std::uint64_t>(end_ - start_, 1 << 16));
    input_->read(start_, std::as_writable_bytes(std::span(block_)));
    // The parser would take one for the end of the text, and ignore the rest.
    if (const std::size_t at = block_.find('\0'); at != std::string::npos) {
      throw CorruptError("not valid JSON: a zero byte, so it is damaged or not UTF-8", start_ + at);
    }
  }

  const Input* input_;
  std::uint64_t start_;  // Of `block_`.
  std::uint64_t end_;
  std::string block_;
  std::size_t at_ = 0;
  std::string token_;
  std::uint64_t line_ = 1;
  char last_ = '\0';
  bool in_string_ = false;
  bool escaped_ = false;
};

[[noreturn]] void throw_lone_surrogate(const JsonStream& stream) {
  throw UsageError(ErrorCode::unsupported, "a string in line " + std::to_string(stream.line()) +
                                               " has a lone surrogate, which is no Unicode text");
}

class JsonHandler : public rapid::BaseReaderHandler<rapid::UTF8<>, JsonHandler> {
 public:
  JsonHandler(const JsonStream& stream, JsonEvents& events) : stream_(&stream), events_(&events) {}

  bool Null() { return emit(nullptr); }
  bool Bool(bool value) { return emit(value); }
  bool String(const char* text, std::size_t size, bool /*copy*/) {
    return emit(checked({text, size}));
  }
  bool StartObject() { return open(Kind::dict); }
  bool StartArray() { return open(Kind::list); }
  bool EndObject(std::size_t size) { return EndArray(size); }

  bool EndArray(std::size_t /*size*/) {
    events_->end();
    return true;
  }

  bool Key(const char* name, std::size_t size, bool /*copy*/) {
    events_->key(checked({name, size}));
    return true;
  }

  bool RawNumber(const char* /*abridged*/, std::size_t /*size*/, bool /*copy*/) {
    const std::string& token = stream_->token();
    const char* const last = token.data() + token.size();
    if (token.find_first_not_of("-0123456789") == std::string::npos) {
      std::int64_t small = 0;
      if (std::from_chars(token.data(), last, small).ec == std::errc()) return emit(small);
      if (const auto bytes = from_decimal(token)) return emit(Value::integer(*bytes));
    } else {
      double number = 0;
      const auto [stop, error] = std::from_chars(token.data(), last, number);
      if (stop != last) return false;  // The parser lets such forms as `NaN.5` through.
      if (error == std::errc()) return emit(number);
    }
    throw LimitError("the number " + shorten(token, 30) +
                     " is past the limits of float64, and of integers of " +
                     std::to_string(kMaxDecimalDigits) + " digits");
  }

 private:
  // The parser itself refuses only the first half of a pair.
  [[nodiscard]] std::string_view checked(std::string_view text) const {
    if (has_surrogate(text)) throw_lone_surrogate(*stream_);
    return text;
  }

  bool emit(const Value& value) {
    events_->scalar(value);
    return true;
  }

  bool open(Kind kind) {
    events_->begin(kind);
    return true;
  }

  const JsonStream* stream_;
  JsonEvents* events_;
};

// NOLINTEND(readability-identifier-naming)

// Names what people write and JSON forbids, by the character at which the parser stopped.
std::string_view json_fault(rapid::ParseErrorCode code, const JsonStream& stream) {
  if (code == rapid::kParseErrorTermination) return "a malformed number";
  if (code == rapid::kParseErrorStringInvalidEncoding) return "a string is not UTF-8";
  if (code == rapid::kParseErrorStringEscapeInvalid) {
    return "a string has an unknown escape, or a control character without one";
  }
  const char next = stream.Peek();
  if (next == '/' || next == '#') return "JSON has no comments";
  if (next == '`') return "a Markdown fence is no part of JSON";
  if (next == '\'') return "JSON strings take double quotes";
  if ((next == ']' || next == '}') && stream.last() == ',') return "JSON has no trailing commas";
  if (code == rapid::kParseErrorDocumentRootNotSingular) {
    return "text follows the value, and a file holds only one, so JSON Lines is not read";
  }
  return rapid::GetParseError_En(code);
}

}  // namespace

void parse_json(const Input& input, std::uint64_t begin, std::uint64_t end, JsonEvents& events) {
  constexpr unsigned kFlags = rapid::kParseIterativeFlag | rapid::kParseValidateEncodingFlag |
                              rapid::kParseNumbersAsStringsFlag | rapid::kParseNanAndInfFlag;
  JsonStream stream(input, begin, end);
  JsonHandler handler(stream, events);
  rapid::GenericReader<rapid::UTF8<>, rapid::UTF8<>, JsonAllocator> reader;
  const rapid::ParseResult result = reader.Parse<kFlags>(stream, handler);
  if (!result.IsError()) return;
  const std::string line = " in line " + std::to_string(stream.line());
  // A byte that is not UTF-8 makes the parser take the next few too, which may be the last.
  const bool bad_text = result.Code() == rapid::kParseErrorStringInvalidEncoding;
  if (stream.Tell() == end && (!bad_text || stream.last() != '"') &&
      result.Code() != rapid::kParseErrorTermination) {
    throw CorruptError("the JSON text is cut off" + line + (bad_text ? ", or is not UTF-8" : ""),
                       end);
  }
  if (result.Code() == rapid::kParseErrorStringUnicodeSurrogateInvalid) {
    throw_lone_surrogate(stream);
  }
  throw CorruptError(
      "not valid JSON" + line + ": " + std::string(json_fault(result.Code(), stream)),
      result.Offset());
}

}  // namespace nestbuf::detail
