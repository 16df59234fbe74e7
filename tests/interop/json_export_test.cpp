#include <complex>
#include <limits>

#include "fixture.hpp"
#include "interop/json.hpp"
#include "support/model.hpp"

namespace nestbuf::test {
namespace {

using JsonExport = InteropTest;

TEST_F(JsonExport, WritesReadableTextThatIsSafeToPrint) {
  EXPECT_THAT(
      exported("out.json",
               {dict({{"z", list({1, 1.0, -0.0, 1e300, nullptr})},
                      {"\x1B[0m", list({dict(), dict({{"\u00e9", "\u202E\u202C\"\\"}})})}})}),
      IsEmpty());
  EXPECT_EQ(read_file("out.json"), R"({
  "z": [1, 1.0, -0.0, 1e+300, null],
  "\u001b[0m": [
    {},
    {
      "é": "\u202e\u202c\"\\"
    }
  ]
}
)");
}

TEST_F(JsonExport, WhatWouldNotComeBackIsRefusedOrReported) {
  struct Case {
    Nest<Value> item;
    const char* fault;
    Nest<Value> lossy;
  };
  const LeafType path_type = {"pathlib.Path"};
  const std::vector<Case> cases = {
      {tuple({1}), "no tuples", list({1})},
      {record("Point", {{"y", 1}, {"x", 2}}), "no records", dict({{"y", 1}, {"x", 2}})},
      {ordered_dict({{"a", 1}}), "no named container", dict({{"a", 1}})},
      {composite("Box", list({1})), "no composites", list({1})},
      {leaf(floats({0.1F})), "no tensors", list({0.1})},
      {leaf(-std::numeric_limits<double>::infinity()), "no NaN or infinity", leaf("-Infinity")},
      {leaf(std::complex(1.0, 2.0)), "no complex", list({1.0, 2.0})},
      {leaf(Value::bytes("\xFF\x01")), "no bytes", leaf("ff01")},
      {leaf(Value("/a").with_type(path_type)), "no named scalar", leaf("/a")},
      {leaf(TensorSpec{}), "no tensor specs", leaf("TensorSpec(float32[...])")},
  };
  for (const auto& [item, fault, lossy] : cases) {
    const Document document = {dict({{"a", list({0, item})}})};
    write_file("out.json", "old");
    EXPECT_THAT(error_of([&] { return exported("out.json", document); }),
                AllOf(HasCode(ErrorCode::unsupported), IsAt("a/1"), Says(fault), Says("--lossy")));
    EXPECT_EQ(read_file("out.json"), "old");
    EXPECT_THAT(exported("out.json", document, {.lossy = true}),
                ElementsAre(AllOf(HasSubstr(fault), HasSubstr("at a/1"))));
    EXPECT_PRED2(identical, import_file("out.json").state, dict({{"a", list({0, lossy})}}));
  }
}

TEST_F(JsonExport, KeysThatAreNoStringsNeverMergeWithOthers) {
  EXPECT_THAT(error_of([] { return exported("out.json", {dict({{"m", dict({{30, 1}})}})}); }),
              AllOf(IsAt("m/30"), Says("keys are strings")));
  EXPECT_THAT(
      error_of([] { return exported("out.json", {dict({{1, 1}, {"1", 2}})}, {.lossy = true}); }),
      AllOf(IsAt("1"), Says("collides")));
}

TEST_F(JsonExport, MetadataAndBadTextAreRefused) {
  EXPECT_THAT(error_of([] { return exported("out.json", {list(), {{"k", "v"}}}); }),
              Says("metadata"));
  EXPECT_THAT(error_of([] { return exported("out.json", {list({"\xED\xA0\x80"})}); }),
              Says("surrogate"));
  EXPECT_THAT(error_of([] { return exported("out.json", {list({"\xFF"})}, {.lossy = true}); }),
              AllOf(IsAt("0"), Says("not UTF-8")));
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST_F(JsonExport, AnyNestComesBackIdenticalOrIsRefused) {
  int accepted = 0;
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    Random random(seed);
    const Nest<Value> nest = to_nest(TreeGenerator(random).tree(2));
    const Caught refusal = error_of([&] { return exported("out.json", {nest}); });
    if (refusal.error) {
      EXPECT_THAT(refusal, HasCode(ErrorCode::unsupported));
    } else {
      ++accepted;
      EXPECT_PRED2(identical, import_file("out.json").state, nest);
    }
  }
  EXPECT_GT(accepted, 20);
}

std::string tensor_as_json(DType dtype, Dims dims, std::string_view bytes) {
  const Nest<Value> nest = leaf(Tensor(bytes.data(), dtype, dims));
  return detail::json_text(nest);
}

TEST_F(JsonExport, TensorsBecomeNestedArrays) {
  EXPECT_EQ(tensor_as_json(DType::int8, {}, "\xFF"), "-1\n");
  EXPECT_EQ(tensor_as_json(DType::uint8, {2, 1, 2}, "\1\2\3\4"),
            "[\n  [\n    [1, 2]\n  ],\n  [\n    [3, 4]\n  ]\n]\n");
  EXPECT_EQ(tensor_as_json(DType::uint8, {0, 5}, ""), "[]\n");
  EXPECT_EQ(tensor_as_json(DType::uint8, {2, 0, 5}, ""), "[[], []]\n");
}

TEST_F(JsonExport, NarrowFloatsAreDecoded) {
  using namespace std::string_view_literals;
  EXPECT_EQ(tensor_as_json(DType::float16, {3}, "\xFF\x7B\x00\xFC\x01\x7C"sv),
            "[65504.0, \"-Infinity\", \"NaN\"]\n");
  EXPECT_EQ(tensor_as_json(DType::bfloat16, {2}, "\xC0\x3F\x00\x80"sv), "[1.5, -0.0]\n");
  EXPECT_EQ(tensor_as_json(DType::float8_e4m3fn, {3}, "\x7E\x7F\x01"),
            "[448.0, \"NaN\", 0.001953125]\n");
  EXPECT_EQ(tensor_as_json(DType::float8_e4m3fnuz, {2}, "\x7F\x80"), "[240.0, \"NaN\"]\n");
  EXPECT_EQ(tensor_as_json(DType::float8_e5m2, {2}, "\x7B\x7C"), "[57344.0, \"Infinity\"]\n");
  EXPECT_EQ(tensor_as_json(DType::float8_e8m0fnu, {2}, "\x7E\xFF"), "[0.5, \"NaN\"]\n");
  EXPECT_EQ(tensor_as_json(DType::float4_e2m1fn, {2}, "\xF1"), "[0.5, -6.0]\n");
  // From the lowest bit: 0x01, 0x1F, 0x28 and 0x0C.
  EXPECT_EQ(tensor_as_json(DType::float6_e2m3fn, {4}, "\xC1\x87\x32"), "[0.125, 7.5, -1.0, 1.5]\n");
  EXPECT_EQ(tensor_as_json(DType::float6_e3m2fn, {4}, "\xC1\x87\x32"),
            "[0.0625, 28.0, -0.5, 1.0]\n");
}

TEST_F(JsonExport, WhatASmallFileInflatesToMeetsTheBudgetFirst) {
  const std::string text(1 << 20, 'x');
  const auto refusal = [](const Nest<Value>& nest, std::optional<std::uint64_t> limit = {}) {
    saved("small.nestbuf", nest);
    return error_of([&] {
      return exported("out.json", import_file("small.nestbuf"),
                      {.lossy = true, .max_output = limit});
    });
  };
  EXPECT_THAT(refusal(list({Tensor::zeros(DType::float32, {1LL << 40, 0})})),
              AllOf(HasCode(ErrorCode::limit_exceeded), IsAt("0"), Says("--max-output")));
  EXPECT_THAT(refusal(aliases(Value::bytes(text), 1000)), Says("--max-output"));
  EXPECT_THAT(refusal(aliases(text, 1000), 2'000'000), AllOf(IsAt("1"), Says("--max-output")));
  EXPECT_THAT(refusal(list({Value::integer(text)})), AllOf(IsAt("0"), Says("4300 decimal digits")));
  // Longer than the least that the check beforehand counts on.
  EXPECT_THAT(refusal(list({123456789}), 8), Says("--max-output"));
  EXPECT_THAT(folder.names(), ElementsAre("small.nestbuf"));
}

}  // namespace
}  // namespace nestbuf::test
