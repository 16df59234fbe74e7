#include "checkpoint/malformed.hpp"
#include "nestbuf/literal.hpp"
#include "support/workloads.hpp"

namespace nestbuf::test {
namespace {

// The leaves of `sample_manifest`.
enum SampleLeaf : std::uint8_t { null, flag, text, matrix, vector, spec };

Draft sample_manifest() {
  static constexpr LeafType kType = {"builtins.str", "x"};
  return Draft(list({nullptr, true, Value("text").with_type(kType), workloads::noise({2, 3}, 1),
                     workloads::noise({4}, 2), TensorSpec{.dims = {{-1}}, .name = "input"}}),
               {{"a", "1"}, {"b", "2"}});
}

void set_scalar(Draft& d, ValueKind kind, std::string_view bytes) {
  d.leaves[text].kind = kind;
  d.leaves[text].data = d.leaf_texts.add(bytes);
}

const std::vector<Malformation> kManifestMalformations = {
    {"MissingLeaf", "do not match the descriptor", [](Draft& d) { d.leaves.pop_back(); }},
    {"UnknownLeafKind", "leaf is of an unknown kind",
     [](Draft& d) { d.leaves[null].kind = ValueKind{11}; }},
    {"ReservedLeafBytes", "leaf's reserved bytes", [](Draft& d) { d.leaves[null].reserved = 1; }},
    {"NullWithValue", "stray bits", [](Draft& d) { d.leaves[null].data = 1; }},
    {"BoolOfTwo", "stray bits", [](Draft& d) { d.leaves[flag].data = 2; }},
    {"LeafTextOutOfRange", "text's number is out of range",
     [](Draft& d) { d.leaves[text].data = std::uint64_t{1} << 32; }},
    {"StringNotUtf8", "string is not valid UTF-8",
     [](Draft& d) { set_scalar(d, ValueKind::string, "\xE2\x82"); }},
    {"BytesReusedAsString", "string is not valid UTF-8",
     [](Draft& d) {
       set_scalar(d, ValueKind::string, "\xFF");
       d.leaves[null] = {ValueKind::bytes, 0, 0, 0, d.leaves[text].data};
     }},
    {"ShortComplex", "scalar has the wrong size",
     [](Draft& d) { set_scalar(d, ValueKind::complex, "12345678"); }},
    {"SmallBigInteger", "shortest form",
     [](Draft& d) { set_scalar(d, ValueKind::big_integer, "1"); }},
    {"TypeOutOfRange", "type is out of range", [](Draft& d) { d.leaves[text].type = 2; }},
    {"LeafTypeNotUtf8", "name is not valid UTF-8",
     [](Draft& d) { d.types[0].first = d.leaf_texts.add("\xFF"); }},
    {"AttributesNotUtf8", "name is not valid UTF-8",
     [](Draft& d) { d.types[0].second = d.leaf_texts.add("\xFF"); }},
    {"NoteOnNoLeaf", "note's leaf is out of range",
     [](Draft& d) { d.notes = {{spec + 1, d.leaf_texts.add("a=1")}}; }},
    {"NoteRepeated", "notes are repeated or out of order",
     [](Draft& d) { d.notes.assign(2, {matrix, d.leaf_texts.add("a=1")}); }},
    {"NotesFalling", "notes are repeated or out of order",
     [](Draft& d) { d.notes = {{matrix, 1}, {text, 1}}; }},
    {"NoteEmpty", "note is empty", [](Draft& d) { d.notes = {{matrix, 0}}; }},
    {"NoteTextOutOfRange", "text's number is out of range",
     [](Draft& d) { d.notes = {{matrix, 1000}}; }},
    {"NoteNotUtf8", "not valid UTF-8",
     [](Draft& d) { d.notes = {{matrix, d.leaf_texts.add("\xFF")}}; }},
    {"NoteTooLong", "limit of 1024 bytes",
     [](Draft& d) { d.notes = {{matrix, d.leaf_texts.add(std::string(1025, 'a'))}}; }},
    {"SpecShapeOutOfRange", "spec's shape is out of range",
     [](Draft& d) { ++d.leaves[spec].data; }},
    {"SpecNameOutOfRange", "text's number is out of range",
     [](Draft& d) { d.leaves[spec].data |= std::uint64_t{1} << 60; }},
    {"SpecOfUnknownDType", "unknown dtype", [](Draft& d) { d.shapes[2].dtype = DType{26}; }},
    {"SpecDimNegative", "dim is negative", [](Draft& d) { d.dims.back() = -2; }},

    {"UnknownDType", "unknown dtype", [](Draft& d) { d.shapes[0].dtype = DType{200}; }},
    {"ReservedShapeBytes", "shape's reserved bytes", [](Draft& d) { d.shapes[0].reserved = 1; }},
    {"RankTooHigh", "limit of 64",
     [](Draft& d) {
       d.shapes[2].rank = 65;
       d.dims.resize(3 + 65, 1);
     }},
    {"DimsShared", "dims do not follow", [](Draft& d) { d.shapes[2].first_dim = 0; }},
    {"DimsOutOfRange", "dims are out of range", [](Draft& d) { d.dims.pop_back(); }},
    {"SpareDim", "dims belong to no shape", [](Draft& d) { d.dims.push_back(1); }},
    {"TensorDimUnknown", "dim is negative", [](Draft& d) { d.dims[0] = -1; }},
    {"TensorRankUnknown", "rank is unknown",
     [](Draft& d) {
       d.shapes.push_back({DType::uint8, detail::kUnknownRank, 0, 4});
       d.payloads[0].shape = 3;
     }},
    {"DimsOverflow", "overflow int64",
     [](Draft& d) { d.dims[0] = d.dims[1] = std::int64_t{1} << 32; }},
    {"PackedIntoPartOfAByte", "whole bytes",
     [](Draft& d) { d.shapes[0].dtype = DType::float6_e2m3fn; }},

    {"PayloadOutOfRange", "payload is out of range",
     [](Draft& d) { d.dims[2] = std::int64_t{1} << 60; }},
    {"PayloadsOverlap", "overlap", [](Draft& d) { d.payloads[1].offset = d.payloads[0].offset; }},
    {"PayloadMisaligned", "leave a gap", [](Draft& d) { ++d.payloads[1].offset; }},
    {"PayloadShapeOutOfRange", "payload's shape is out of range",
     [](Draft& d) { d.payloads[0].shape = 3; }},
    {"SpareBytes", "belong to no payload", [](Draft& d) { d.body.resize(d.body.size() + 64); }},
    {"ChecksumsShared", "checksums do not follow", [](Draft& d) { d.payloads[1].first_chunk = 0; }},
    {"MissingChecksum", "checksums do not match", [](Draft& d) { d.chunks.pop_back(); }},
    {"SparePayload", "payloads do not match the leaves",
     [](Draft& d) { d.leaves[vector].data = 0; }},
    {"MissingPayload", "payloads do not match the leaves",
     [](Draft& d) { d.leaves[spec] = {ValueKind::tensor, 0, 0, 0, 2}; }},
    {"PayloadsOutOfOrder", "not in the order of their leaves",
     [](Draft& d) { d.leaves[matrix].data = 1; }},

    {"MetadataKeyNotUtf8", "string is not valid UTF-8",
     [](Draft& d) { d.metadata[1].first = d.leaf_texts.add("\xFF"); }},
    {"MetadataValueNotUtf8", "string is not valid UTF-8",
     [](Draft& d) { d.metadata[0].second = d.leaf_texts.add("\xFF"); }},
    {"MetadataKeyRepeated", "metadata keys are repeated",
     [](Draft& d) { d.metadata[1].first = d.metadata[0].first; }},
    {"MetadataInflates", "metadata is larger",
     [](Draft& d) {
       d.metadata[0].second = d.metadata[1].second = d.leaf_texts.add(std::string(5000, 'v'));
     }},
};

class MalformedManifest : public testing::TestWithParam<Malformation> {};

TEST_P(MalformedManifest, IsRefused) {
  Draft draft = sample_manifest();
  ASSERT_EQ(loads(draft.seal()).leaf_count(), 6);
  GetParam().apply(draft);
  expect_refusal(error_of([&] { return open_bytes(draft.seal()); }), GetParam().message);
}

INSTANTIATE_TEST_SUITE_P(, MalformedManifest, testing::ValuesIn(kManifestMalformations),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace nestbuf::test
