#include "core/describe.hpp"
#include "fixture.hpp"

namespace nestbuf::test {
namespace {

class Safetensors : public InteropTest {
 protected:
  static Caught refusal(std::string_view header, std::string_view data = {}) {
    return error_of([&] { return imported("in.safetensors", safetensors_bytes(header, data)); });
  }
  static Caught export_refusal(const Nest<Value>& state, const ExportOptions& options = {}) {
    return error_of([&] { return exported("out.safetensors", {state}, options); });
  }
  static std::string entry(const std::string& shape, const std::string& offsets) {
    return R"({"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets + '}';
  }
};

TEST_F(Safetensors, WritesTheWidestElementsFirstAndPadsTheHeader) {
  const Nest<Value> state =
      dict({{"b", Tensor("x", DType::uint8, {})}, {"a", Tensor("wide", DType::int16, {1, 2})}});
  exported("out.safetensors", {state, {{"format", "pt"}}});
  EXPECT_EQ(read_file("out.safetensors"),
            safetensors_bytes(R"({"__metadata__":{"format":"pt"},)"
                              R"("b":{"dtype":"U8","shape":[],"data_offsets":[4,5]},)"
                              R"("a":{"dtype":"I16","shape":[1,2],"data_offsets":[0,4]}}      )",
                              "widex"));
  const Document document = import_file("out.safetensors");
  EXPECT_TRUE(structural_equal(document.state, state));
  EXPECT_EQ(document.state.key(document.state.inserted(0)), KeyView("b"));
  EXPECT_EQ(document.state["a"].value().type().name, "torch.Tensor");
  EXPECT_EQ(document.metadata, (Metadata{{"format", "pt"}}));
}

TEST_F(Safetensors, EveryDTypeComesBackOrIsRefused) {
  const std::string bytes = std::string(32, '\x81') + std::string(32, '\x7E');
  std::vector<std::string_view> refused;
  for (auto dtype = DType::boolean; dtype_bits(dtype) != 0;
       dtype = static_cast<DType>(static_cast<int>(dtype) + 1)) {
    const Nest<Value> state =
        dict({{"t", Tensor(bytes.data(), dtype, {1, 4})}, {"none", Tensor::zeros(dtype, {3, 0})}});
    if (const Caught caught = export_refusal(state, {.lossy = true}); caught.error) {
      EXPECT_THAT(caught, AllOf(IsAt("t"), Says("no dtype")));
      refused.push_back(dtype_name(dtype));
    } else {
      EXPECT_PRED2(identical, import_file("out.safetensors").state, state);
    }
  }
  EXPECT_THAT(refused,
              ElementsAre("complex128", "float8_e4m3", "float8_e3m4", "float8_e4m3b11fnuz"));
}

TEST_F(Safetensors, NestedKeysBecomeDottedNames) {
  const std::vector<float> matrix = {0, 1, 2, 3};
  const Tensor transposed(matrix.data(), DType::float32, {2, 2}, {4, 8});
  EXPECT_THAT(exported("out.safetensors", {dict({{"h", tuple({record("L", {{"w", transposed}})})},
                                                 {"", dict({{7, floats({1})}})}})}),
              IsEmpty());
  EXPECT_PRED2(identical, import_file("out.safetensors").state,
               dict({{"h.0.w", transposed.clone()}, {".7", floats({1})}}));
}

TEST_F(Safetensors, CollidingAndImpossibleNamesAreRefusedEvenIfLossy) {
  const Tensor t = floats({1});
  EXPECT_THAT(export_refusal(dict({{"a.b", t}, {"a", dict({{"b", t}})}}), {.lossy = true}),
              AllOf(IsAt("a/b"), Says(R"("a.b" collides with that of a.b)")));
  EXPECT_THAT(export_refusal(dict({{0, t}, {"0", t}})), Says("collides"));
  EXPECT_THAT(export_refusal(dict({{"__metadata__", t}})), Says("reserves"));
  EXPECT_THAT(export_refusal(dict({{"\xED\xA0\x80", t}})), Says("surrogate"));
  EXPECT_THAT(export_refusal(leaf(t)), Says("needs a name"));
  const std::string long_key(40'000, 'k');
  EXPECT_THAT(export_refusal(dict({{long_key, dict({{long_key, t}})}})), Says("64 KiB"));
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST_F(Safetensors, WhatIsNoTensorIsRefusedOrReported) {
  EXPECT_THAT(export_refusal(dict({{"step", 1}})), AllOf(IsAt("step"), Says("only tensors")));
  EXPECT_THAT(export_refusal(dict({{"state", dict()}})), AllOf(IsAt("state"), Says("empty")));
  EXPECT_THAT(export_refusal(dict({{1.5, floats({1})}})), AllOf(IsAt("1.5"), Says("neither")));
  EXPECT_THAT(export_refusal(list({composite("Sparse", floats({1}))})), Says("composites"));
  EXPECT_THAT(exported("out.safetensors", {dict({{"step", 1}, {"w", floats({1})}, {"lr", 0.1}})},
                       {.lossy = true}),
              ElementsAre(HasSubstr("left out, at step and 1 more")));
  EXPECT_PRED2(identical, import_file("out.safetensors").state, dict({{"w", floats({1})}}));
}

TEST_F(Safetensors, TiedTensorsAreCopiedWithinTheBudget) {
  const Tensor t = Tensor::zeros(DType::uint8, {1 << 20});
  EXPECT_THAT(exported("tied.safetensors", {aliases(t, 2)}), ElementsAre(HasSubstr("tied")));
  EXPECT_PRED2(identical, import_file("tied.safetensors").state, dict({{"0", t}, {"1", t}}));
  saved("small.nestbuf", aliases(t, 1000));
  EXPECT_THAT(error_of([] { return exported("out.safetensors", import_file("small.nestbuf")); }),
              Says("--max-output"));
}

TEST_F(Safetensors, ReadsWhatThePackageReads) {
  const std::string header =
      R"( {"b":{"extra":[{"dtype":1}],"data_offsets":[1,2],"shape":[],"dtype":"U8"},)"
      R"("__metadata__":null,"e":)" +
      entry("[0]", "[1,1]") + R"(,"a":)" + entry("[1]", "[0,1]") + "}\n ";
  EXPECT_PRED2(identical, imported("in.safetensors", safetensors_bytes(header, "ab")).state,
               dict({{"b", Tensor("b", DType::uint8, {})},
                     {"e", Tensor::zeros(DType::uint8, {0})},
                     {"a", Tensor("a", DType::uint8, {1})}}));
  EXPECT_PRED2(identical, imported("in.safetensors", safetensors_bytes("{}")).state, dict());
}

TEST_F(Safetensors, AnUnknownDTypeIsNoDamage) {
  EXPECT_THAT(refusal(R"({"w":{"dtype":"Q4"}})"),
              AllOf(HasCode(ErrorCode::unsupported), IsAt("w"), Says("unknown dtype")));
}

TEST_F(Safetensors, PyTorchTensorsAreMarkedUnlessAFormatIsGiven) {
  const LeafType parameter = {"torch.nn.Parameter"};
  const Tensor tensor = floats({1});
  const Nest<Value> state = dict({{"w", Value(tensor).with_type(parameter)}});
  exported("out.safetensors", {state, {{"k", "v"}}});
  EXPECT_EQ(import_file("out.safetensors").metadata, (Metadata{{"format", "pt"}, {"k", "v"}}));
  exported("out.safetensors", {state, {{"format", "mlx"}}});
  EXPECT_EQ(import_file("out.safetensors").metadata, (Metadata{{"format", "mlx"}}));
  exported("out.safetensors", {dict({{"w", tensor}})});
  EXPECT_THAT(import_file("out.safetensors").metadata, IsEmpty());
}

TEST_F(Safetensors, DuplicatesAreRefused) {
  EXPECT_THAT(
      refusal(R"({"a":)" + entry("[]", "[0,1]") + R"(,"a":)" + entry("[]", "[1,2]") + '}', "xy"),
      AllOf(HasCode(ErrorCode::corrupt), Says(R"(duplicate key "a")")));
  for (const char* header :
       {R"({"__metadata__":{"k":"1","k":"2"}})", R"({"__metadata__":{},"__metadata__":{}})",
        R"({"a":{"dtype":"U8","dtype":"I8"}})", R"({"a":{"shape":[],"shape":[]}})"}) {
    EXPECT_THAT(refusal(header), Says("duplicate key")) << header;
  }
}

TEST_F(Safetensors, MalformedEntriesAreRefusedByName) {
  const std::vector<std::pair<std::string, const char*>> cases = {
      {entry("[1152921504606846976]", "[0,2]"), "needs 1152921504606846976 bytes"},
      {entry("[4294967296,4294967296]", "[0,2]"), "overflow"},
      {entry("[2]", "[2,0]"), "give -2"},
      {entry("[-2]", "[0,2]"), "array of integers"},
      {entry("[2.0]", "[0,2]"), "array of integers"},
      {entry("[[2]]", "[0,2]"), "array of integers"},
      {entry("\"U8\"", "[0,2]"), "array of integers"},
      {entry("[2]", "[0,2,2]"), "a start and an end"},
      {entry("[1]", "[1,2]"), "belong to no tensor"},
      {R"({"dtype":"F4","shape":[3],"data_offsets":[0,2]})", "whole bytes"},
      {R"({"dtype":["U8"]})", "must be a string"},
      {R"({"dtype":"U8","shape":[2]})", "needs a dtype, a shape and data_offsets"},
      {"null", "must be an object"},
  };
  for (const auto& [text, fault] : cases) {
    EXPECT_THAT(refusal(R"({"w":)" + text + '}', "xy"),
                AllOf(HasCode(ErrorCode::corrupt), IsAt("w"), Says(fault)));
  }
}

TEST_F(Safetensors, MalformedFilesAreRefused) {
  const std::string first = R"({"a":)" + entry("[2]", "[0,2]");
  EXPECT_THAT(refusal(first + R"(,"b":)" + entry("[1]", "[1,2]") + '}', "xy"),
              AllOf(IsAt("b"), Says("overlap")));
  EXPECT_THAT(refusal(first + '}', "xyz"), Says("extra bytes"));
  EXPECT_THAT(refusal(R"({"__metadata__":{"k":1}})"), Says("object of strings"));
  EXPECT_THAT(refusal("[]"), Says("not a JSON object"));
  EXPECT_THAT(
      refusal(
          R"({"a":)" + entry(detail::format_dims(std::vector<std::int64_t>(65, 1)), "[0,1]") + '}',
          "x"),
      AllOf(HasCode(ErrorCode::limit_exceeded), IsAt("a")));
}

TEST_F(Safetensors, EveryTruncationIsCalledCutOff) {
  const std::string file = safetensors_bytes(R"({"a":)" + entry("[2]", "[0,2]") + '}', "xy");
  for (std::size_t size = 1; size < file.size(); ++size) {
    EXPECT_THAT(error_of([&] { return imported("in.safetensors", file.substr(0, size)); }),
                AllOf(HasCode(ErrorCode::corrupt), Says("cut off")));
  }
}

TEST_F(Safetensors, CancellingLeavesNoFile) {
  const Progress cancel = [](std::uint64_t, std::uint64_t) { throw UsageError("cancelled"); };
  EXPECT_THAT(export_refusal(list({floats({1})}), {.progress = cancel}), Says("cancelled"));
  EXPECT_THAT(folder.names(), IsEmpty());
}

}  // namespace
}  // namespace nestbuf::test
