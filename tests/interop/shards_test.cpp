#include "fixture.hpp"

namespace nestbuf::test {
namespace {

class Shards : public InteropTest {
 protected:
  Shards() {
    std::filesystem::create_directory("model");
    exported("model/1.safetensors",
             {dict({{"a", floats({1})}}), {{"format", "np"}, {"rank", "0"}}});
    exported("model/2.safetensors",
             {dict({{"b", floats({2})}}), {{"format", "np"}, {"rank", "1"}}});
  }
  static Document with_map(const std::string& weight_map) {
    return imported(
        "model/m.safetensors.index.json",
        R"({"metadata": {"total_size": 8, "epoch": 3}, "weight_map": )" + weight_map + '}');
  }
  static Caught refusal(const std::string& weight_map) {
    return error_of([&] { return with_map(weight_map); });
  }
};

TEST_F(Shards, AnIndexGivesAllTensorsAndAllMetadata) {
  const Document document = with_map(R"({"b": "2.safetensors", "a": "1.safetensors"})");
  EXPECT_PRED2(identical, document.state, dict({{"b", floats({2})}, {"a", floats({1})}}));
  EXPECT_EQ(document.metadata, (Metadata{{"format", "np"},
                                         {"epoch", "3"},
                                         {"1.safetensors/rank", "0"},
                                         {"2.safetensors/rank", "1"}}));
}

TEST_F(Shards, ARenamedIndexIsStillOneUnlessToldOtherwise) {
  EXPECT_EQ(imported("model/index.json", R"({"weight_map": {"a": "1.safetensors"}})").format,
            FileFormat::safetensors_index);
  EXPECT_TRUE(import_file("model/index.json", {}, FileFormat::json).state.contains({"weight_map"}));
}

TEST_F(Shards, NamesCannotLeaveTheFolder) {
  exported("outside.safetensors", {dict({{"a", floats({9})}})});
  for (const std::string& name :
       {std::string("../outside.safetensors"), std::string("./../outside.safetensors"),
        (folder / "outside.safetensors").string(), std::string("1.safetensors\\u0000"),
        std::string()}) {
    EXPECT_THAT(refusal(R"({"a": ")" + name + "\"}"),
                AllOf(HasCode(ErrorCode::corrupt), IsAt("a"), Says("within the index's folder")));
  }
}

TEST_F(Shards, AShardMayBeASymlinkAsInADownloadCache) {
  std::filesystem::rename("model/1.safetensors", "blob");
  std::filesystem::create_symlink("../blob", "model/1.safetensors");
  EXPECT_PRED2(identical, with_map(R"({"a": "1.safetensors"})").state, dict({{"a", floats({1})}}));
}

TEST_F(Shards, TheIndexIsFollowedWhereAShardHoldsMore) {
  exported("model/2.safetensors",
           {dict({{"a", floats({9})}, {"b", floats({2})}, {"unlisted", floats({3})}})});
  EXPECT_PRED2(identical, with_map(R"({"a": "1.safetensors", "b": "2.safetensors"})").state,
               dict({{"a", floats({1})}, {"b", floats({2})}}));
}

TEST_F(Shards, AnIndexOfOtherShardsIsNotTakenForPlainJson) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"pytorch_model.bin.index.json", R"({"weight_map": {"a": "pytorch_model-1.bin"}})"},
      {"renamed.json", R"({"weight_map": {"a": "flax_model-00001-of-00002.MSGPACK"}})"},
      {"model.weights.json", R"({"weight_map": {"/dense": ["model_00000.weights.h5"]}})"},
      {"index", R"({"metadata": {"total_size": 4}, "weight_map": {"a": "shard-0"}})"},
      {"model.json", R"({"weightsManifest": [{"paths": ["group1-shard1of1.bin"]}]})"},
  };
  for (const auto& [name, text] : cases) {
    write_file(name, text);
    EXPECT_THAT(run({"diff", name, name}), Fails(2, "not safetensors")) << name;
    EXPECT_THAT(run({"diff", name, name, "--from", "json"}), Prints("")) << name;
  }
  EXPECT_EQ(imported("renames.json", R"({"weight_map": {"a": "layer.weight"}})").format,
            FileFormat::json);
}

TEST_F(Shards, WhatTheIndexListsMustBeThere) {
  EXPECT_THAT(refusal(R"({"a": "1.safetensors", "c": "1.safetensors"})"),
              AllOf(IsAt("c"), Says("does not have it")));
  EXPECT_THAT(refusal(R"({"a": "1.safetensors", "c": "2.safetensors"})"),
              AllOf(IsAt("c"), Says("2.safetensors")));
  EXPECT_THAT(refusal(R"({"a": "3.safetensors"})"),
              AllOf(HasCode(ErrorCode::io), Says("model/3.safetensors")));
  EXPECT_THAT(refusal(R"({"a": ["1.safetensors"]})"), Says("must give a file name"));
  EXPECT_THAT(refusal("[]"), Says("needs the object"));
  write_file("model/1.safetensors", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(refusal(R"({"a": "1.safetensors"})"),
              AllOf(Says("model/1.safetensors"), Says("Git LFS")));
}

TEST_F(Shards, AreWrittenBesideTheirIndex) {
  const Document document = {
      dict({{"large", floats({1, 2, 3})}, {"b", floats({4})}, {"a", floats({5})}}), {{"k", "v"}}};
  exported("m.safetensors.index.json", document, {.max_shard_size = 8});
  EXPECT_THAT(folder.names(),
              ElementsAre("m-00001-of-00002.safetensors", "m-00002-of-00002.safetensors",
                          "m.safetensors.index.json", "model"));
  EXPECT_THAT(read_file("m.safetensors.index.json"), HasSubstr(R"("total_size": 20)"));
  const Document back = import_file("m.safetensors.index.json");
  EXPECT_PRED2(identical, back.state, document.state);
  EXPECT_EQ(back.metadata, document.metadata);
}

TEST_F(Shards, AFailureInTheLastShardLeavesNone) {
  const Progress cancel = [](std::uint64_t done, std::uint64_t total) {
    if (done == total) throw UsageError("cancelled");
  };
  const Document document = {list({floats({1}), floats({2})})};
  EXPECT_THAT(error_of([&] {
                return exported("m.safetensors.index.json", document,
                                {.max_shard_size = 4, .progress = cancel});
              }),
              Says("cancelled"));
  EXPECT_THAT(folder.names(), ElementsAre("model"));
}

}  // namespace
}  // namespace nestbuf::test
