// `open` and `load` on safetensors files and on models' folders.

#include <cstdint>
#include <filesystem>
#include <string>

#include "interop/fixture.hpp"

namespace nestbuf::test {
namespace {

class Open : public InteropTest {
 protected:
  Open() { std::filesystem::create_directory("m"); }

  static Nest<Value> model(float value) {
    return dict({{"a", floats({value, 2})}, {"b", floats({3})}, {"c", floats({})}});
  }
  static void put(const std::string& file, const Nest<Value>& state) { exported(file, {state}); }
  static void put_shards(const Nest<Value>& state) {
    exported("m/model.safetensors.index.json", {state}, {.max_shard_size = 8});
  }
};

TEST_F(Open, ReadsSafetensorsInEveryWay) {
  std::vector<float> large(3'000'000, 1);
  large.back() = 7;
  const Nest<Value> state = dict({{"large", floats(large)}, {"small", floats({1, 2})}});
  put("w.safetensors", state);
  const Reader reader = open("w.safetensors");
  EXPECT_FALSE(reader.has_checksums());
  reader.verify();
  for (const Nest<Value>& got : {reader.load(), reader.mapped(), reader.deferred()}) {
    EXPECT_PRED2(identical, got, state);
  }
  const Nest<Value> part = reader["small"].load();
  const Tensor& small = part.value().as_tensor();
  EXPECT_THAT(small.values<float>(), ElementsAre(1, 2));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(small.data()) % 64, 0);

  Nest<Value> live = dict({{"small", floats({0, 0})}});
  restore("w.safetensors", live, {.allow_unexpected = true});
  EXPECT_PRED2(identical, live, dict({{"small", floats({1, 2})}}));
}

TEST_F(Open, CopiesATensorThatIsNotAlignedInTheFile) {
  const std::string header = R"({"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})";
  ASSERT_NE(header.size() % 4, 0);
  write_file("w.safetensors", safetensors_bytes(header, detail::bytes_of(1.5F)));
  const Nest<Value> state = open("w.safetensors").mapped();
  EXPECT_THAT(state["w"].value().as_tensor().values<float>(), ElementsAre(1.5F));
}

TEST_F(Open, GoesByContentButTakesNoErrorPageForAModel) {
  saved("ours", model(1));
  std::filesystem::rename("ours", "ours.safetensors");
  EXPECT_TRUE(open("ours.safetensors").has_checksums());
  put("w.safetensors", model(1));
  std::filesystem::rename("w.safetensors", "blob");
  EXPECT_PRED2(identical, load("blob"), model(1));
  for (const char* name : {"page", "page.safetensors", "page.nestbuf"}) {
    write_file(name, R"({"error": "denied"})");
    EXPECT_THAT(error_of([&] { return load(name); }), HasCode(ErrorCode::wrong_format));
  }
}

TEST_F(Open, FindsTheModelInAFolder) {
  put("m/unet.fp16.safetensors", model(1));
  EXPECT_PRED2(identical, load("m"), model(1));
  put("m/unet.safetensors", model(2));
  write_file("m/._unet.safetensors", "not a model");
  EXPECT_PRED2(identical, load("m"), model(2));
  put("m/adapter_model.safetensors", model(3));
  EXPECT_THAT(error_of([] { return load("m"); }), AllOf(Says("several models"), Says("unet")));
  put_shards(model(4));
  EXPECT_PRED2(identical, load("m"), model(4));
  saved("same.nestbuf", model(4));
  EXPECT_THAT(run({"diff", "m", "same.nestbuf"}), Prints(""));
  EXPECT_THAT(run({"verify", "m"}).out, HasSubstr("no checksums"));
}

TEST_F(Open, NeedsEveryShardOfAModel) {
  put_shards(model(1));
  const std::string second = "m/model-00002-of-00002.safetensors";
  std::filesystem::rename(second, "aside");
  EXPECT_THAT(error_of([] { return load("m"); }), AllOf(HasCode(ErrorCode::io), Says(second)));
  std::filesystem::remove("m/model.safetensors.index.json");
  EXPECT_THAT(error_of([] { return load("m"); }), Says("not one whole set"));
  std::filesystem::rename("aside", second);
  EXPECT_PRED2(identical, load("m"), model(1));
  put(second, model(2));
  EXPECT_THAT(error_of([] { return load("m"); }), HasCode(ErrorCode::corrupt));
}

TEST_F(Open, ANameThatTheTemplateTiesIsNotMissing) {
  put("m/model.safetensors", dict({{"embedding", floats({1, 2})}}));
  const Tensor shared = floats({0, 0});
  Nest<Value> live = dict({{"embedding", shared}, {"head", dict({{"weight", shared}})}});
  const Restored fresh = load_like("m", live);
  EXPECT_EQ(fresh.report.restored, 2);
  EXPECT_TRUE(fresh.state.leaves()[0].as_tensor().is_same(fresh.state.leaves()[1].as_tensor()));
  EXPECT_THAT(shared.values<float>(), ElementsAre(0, 0));
  EXPECT_THAT(restore("m", live).missing, IsEmpty());
  EXPECT_THAT(shared.values<float>(), ElementsAre(1, 2));

  live = dict({{"embedding", shared}, {"head", list({shared, floats({0})})}});
  EXPECT_THAT(restore("m", live, {.dry_run = true}).missing, ElementsAre(Path{"head"}));
}

TEST_F(Open, SaysWhatToDoWithPickledWeights) {
  write_file("m/pytorch_model.bin", "PK");
  EXPECT_THAT(error_of([] { return load("m"); }),
              AllOf(Says("pytorch_model.bin"), Says("convert")));
}

}  // namespace
}  // namespace nestbuf::test
