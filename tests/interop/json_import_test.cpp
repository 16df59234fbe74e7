#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "fixture.hpp"

namespace nestbuf::test {
namespace {

class JsonImport : public InteropTest {
 protected:
  static Nest<Value> parse(std::string_view text, const Limits& limits = {}) {
    return imported("in.json", text, limits).state;
  }
  static Caught refusal(std::string_view text, const Limits& limits = {}) {
    return error_of([&] { return parse(text, limits); });
  }
};

TEST_F(JsonImport, KeepsKindsOrderAndEmptyContainers) {
  EXPECT_PRED2(
      identical,
      parse(R"({"z": [1, 1.0, 1e0, true, null], "0": {}, "": [[]], "a": "\u0000\ud83d\ude00"})"),
      dict({{"z", list({1, 1.0, 1.0, true, nullptr})},
            {"0", dict()},
            {"", list({list()})},
            {"a", std::string_view("\0\U0001F600", 5)}}));
}

TEST_F(JsonImport, TheRootMayBeAScalar) {
  EXPECT_PRED2(identical, parse(" 42\n"), leaf(42));
  EXPECT_PRED2(identical, parse(R"("text")"), leaf("text"));
}

TEST_F(JsonImport, IntegersOfAnySizeAreExact) {
  for (const std::string& digits :
       {std::string("-9223372036854775808"), std::string("-9223372036854775809"),
        std::string("9007199254740993"), std::string("18446744073709551615"),
        std::string("1267650600228229401496703205376"), std::string(4300, '9')}) {
    const Nest<Value> number = parse(digits);
    EXPECT_EQ(to_string(number.value()), digits);
  }
}

TEST_F(JsonImport, FloatsAreRoundedOnce) {
  // The last lies just above halfway between two doubles, but on it as a long double.
  EXPECT_PRED2(identical,
               parse("[-0.0, 5e-324, 1.7976931348623157E308, 9007199254740993.0000000001]"),
               list({-0.0, std::numeric_limits<double>::denorm_min(),
                     std::numeric_limits<double>::max(), 9007199254740994.0}));
}

TEST_F(JsonImport, NumbersThatWouldChangeAreRefused) {
  for (const std::string& text :
       {std::string("1e400"), std::string("1e-400"), std::string("1e99999"), std::string(4301, '9'),
        std::string(100'000, '9')}) {
    EXPECT_THAT(refusal(text), AllOf(HasCode(ErrorCode::limit_exceeded), Says("past the limits")));
  }
}

TEST_F(JsonImport, ADuplicateKeyIsRefusedWithItsPath) {
  EXPECT_THAT(refusal(R"({"a": [0, {"k": 1, "j": 2, "\u006b": 3}]})"),
              AllOf(HasCode(ErrorCode::corrupt), IsAt("a/1"),
                    Says(R"(in.json: at a/1: duplicate key "k")")));
}

TEST_F(JsonImport, AByteOrderMarkAndCrlfChangeNothing) {
  EXPECT_PRED2(identical, parse("\xEF\xBB\xBF{\r\n\t\"a\": 1\r\n}\r\n"), dict({{"a", 1}}));
}

TEST_F(JsonImport, FaultsAreNamed) {
  using namespace std::string_view_literals;
  EXPECT_THAT(refusal("{\n\"a\": 1,}"),
              AllOf(HasCode(ErrorCode::corrupt), Says("line 2"), Says("(byte 9)")));
  for (const char* text : {"[NaN.5]", "[NInf]", "[Infinit]", "[01]", "[-001]", "[1.]", "[12e]"}) {
    EXPECT_THAT(refusal(text), AllOf(HasCode(ErrorCode::corrupt), Says("not valid JSON"))) << text;
  }
  EXPECT_THAT(refusal("[1, // one\n 2]"), Says("no comments"));
  EXPECT_THAT(refusal("{}\n{}"), Says("JSON Lines"));
  EXPECT_THAT(refusal("[1,\n]"), Says("no trailing commas"));
  EXPECT_THAT(refusal("{\"a\": 1,\n}"), Says("no trailing commas"));
  EXPECT_THAT(refusal("{'a': 1}"), Says("double quotes"));
  EXPECT_THAT(refusal("```json\n{}\n```"), Says("Markdown"));
  EXPECT_THAT(refusal("{}\0{\"lost\": 1}"sv), Says("zero byte"));
  EXPECT_THAT(refusal("\xFF\xFE{\0}\0"sv), Says("UTF-16"));
  EXPECT_THAT(refusal("[\"caf\xE9\"]"), Says("UTF-8"));
}

TEST_F(JsonImport, ALoneSurrogateIsNoDamage) {
  for (const char* text : {R"(["\ud800"])", R"(["\udc80"])", R"({"\udc80": 1})"}) {
    EXPECT_THAT(refusal(text), AllOf(HasCode(ErrorCode::unsupported), Says("surrogate"))) << text;
  }
}

TEST_F(JsonImport, NanAndInfinityAreReadAsPythonWritesThem) {
  using Double = std::numeric_limits<double>;
  EXPECT_PRED2(identical, parse(R"({"loss": NaN, "range": [-Infinity,Infinity], "s": "NaN"})"),
               dict({{"loss", Double::quiet_NaN()},
                     {"range", list({-Double::infinity(), Double::infinity()})},
                     {"s", "NaN"}}));
}

TEST_F(JsonImport, DigitsInStringsAreNoNumbers) {
  EXPECT_PRED2(identical, parse(R"({"\\":123456,"\"123456":[-0,0e999,100e-002,"123456\\",7890]})"),
               dict({{"\\", 123456}, {"\"123456", list({0, 0.0, 1.0, "123456\\", 7890})}}));
}

TEST_F(JsonImport, RandomNumbersComeBackBitForBit) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the test must repeat.
  Builder<> builder;
  builder.begin_list();
  for (int i = 0; i < 10'000; ++i) {  // Their text crosses several blocks of the reader.
    const std::uint64_t bits = random();
    builder.add(bits);
    if (std::isfinite(std::bit_cast<double>(bits))) builder.add(std::bit_cast<double>(bits));
  }
  const Nest<Value> numbers = builder.end().finish();
  exported("out.json", {numbers});
  EXPECT_TRUE(identical(import_file("out.json").state, numbers));
}

TEST_F(JsonImport, DepthNeedsNoStackAndLittleText) {
  constexpr std::uint32_t kDepth = 100'000;
  const std::string deep = std::string(kDepth, '[') + std::string(kDepth, ']');
  exported("deep.json", {parse(deep, {.max_depth = kDepth})});
  EXPECT_LT(read_file("deep.json").size(), 3 * deep.size());
}

TEST_F(JsonImport, EveryTruncationIsCalledCutOff) {
  const std::string text = R"({"a": [1.5, true, "text"]})";
  for (std::size_t size = 1; size < text.size(); ++size) {
    EXPECT_THAT(refusal(text.substr(0, size)), Says("cut off")) << size;
  }
}

TEST_F(JsonImport, LimitsApplyAndCanBeRaised) {
  const std::string deep = std::string(1001, '[') + std::string(1001, ']');
  EXPECT_THAT(refusal(deep), Says("--max-depth"));
  exported("deep.json", {parse(deep, {.max_depth = 1001})});
  EXPECT_EQ(import_file("deep.json", {.limits = {.max_depth = 1001}}).state.size(), 1);
  EXPECT_THAT(refusal("[1, 2, 3]", {.max_leaves = 2}), Says("--max-leaves"));
  EXPECT_EQ(parse("[1, 2, 3]", {.max_leaves = 3}).leaf_count(), 3);
}

}  // namespace
}  // namespace nestbuf::test
