#include "interop/checked_files.hpp"

#include <numeric>

#include "interop/fixture.hpp"

namespace nestbuf::test {
namespace {

// A model of three chunks, whose tensors start and end inside them, and two other files.
class CheckedFilesTest : public InteropTest {
 protected:
  CheckedFilesTest() {
    std::vector<float> large(700'000);
    std::iota(large.begin(), large.end(), 0.0F);
    Builder<> builder;
    builder.begin_dict().add("a", floats({-1, -2})).add("b", floats(large));
    model = builder.add("c", floats({-3, -4})).end().finish();
    std::filesystem::create_directories("m/inner");
    write_file("m/config.json", "{\"layers\": 2}");
    write_file("m/inner/empty", "");
    seal("model.safetensors");
  }

  void seal(const std::string& weights) const {
    exported("m/" + weights, {model}, {.max_shard_size = 100, .replace = true});
    std::vector<std::string> names;
    for (const auto& file : std::filesystem::recursive_directory_iterator("m")) {
      if (file.is_regular_file()) names.push_back(file.path().lexically_relative("m"));
    }
    detail::write_checksums(detail::Location::local("m"), names, {.durable = false});
  }

  Nest<Value> model = leaf(Value());
};

TEST_F(CheckedFilesTest, TheFolderOpensAsItsModel) {
  EXPECT_THAT(run({"verify", "m"}), Prints("m: OK, 3 files, 2.7 MiB\n"));
  for (const char* weights : {"model.safetensors", "model.safetensors.index.json"}) {
    seal(weights);
    const Reader reader = open("m/");
    EXPECT_TRUE(reader.has_checksums());
    EXPECT_TRUE(structural_equal(reader.load(), model));
    EXPECT_TRUE(structural_equal(reader.mapped(), model));
    EXPECT_TRUE(structural_equal(import_file("m").state, model));
    reader.verify();
  }
}

TEST_F(CheckedFilesTest, AReadChecksTheChunksThatItTouches) {
  damage("m/model.safetensors", detail::bytes_of(-3.0F));
  const Reader reader = open("m");
  EXPECT_TRUE(structural_equal(reader["a"].load(), model["a"]));
  EXPECT_THROW(static_cast<void>(reader["c"].mapped()), CorruptError);
  EXPECT_THROW(reader["b"].verify(), CorruptError);
  EXPECT_THAT(run({"convert", "m", "out.nestbuf"}), Fails(1, "(byte 2097152)"));
}

TEST_F(CheckedFilesTest, VerifyNamesEveryChangedFile) {
  damage("m/config.json", "2");
  EXPECT_TRUE(structural_equal(load("m"), model));
  EXPECT_THROW(open("m").verify(), CorruptError);
  std::filesystem::remove("m/inner/empty");
  std::filesystem::resize_file("m/model.safetensors", 9);
  EXPECT_THAT(run({"verify", "m"}),
              AllOf(Fails(1, "m/config.json: damaged"), Fails(1, "empty: the file is missing"),
                    Fails(1, "it has 9 bytes")));
}

TEST_F(CheckedFilesTest, AMalformedRecordIsRefused) {
  const auto verify = [](const char* name, std::int64_t size) {
    Builder<> builder;
    builder.begin_record("nestbuf.Files").key(name).begin_dict().add("size", size);
    builder.add("chunks", Tensor::zeros(DType::uint64, {0, 2}));
    saved("m/checksums.nestbuf", builder.end().end().finish());
    return run({"verify", "m"});
  };
  EXPECT_EQ(verify("inner/empty", 0).status, 0);
  EXPECT_THAT(run({"ls", "m"}), Fails(2, "holds no model"));
  EXPECT_THAT(verify("../m/inner/empty", 0), Fails(1, "malformed"));
  EXPECT_THAT(verify("config.json", 13), Fails(1, "malformed"));
  EXPECT_THAT(verify("config.json", -1), Fails(1, "malformed"));
  saved("m/checksums.nestbuf", model);
  EXPECT_THAT(run({"verify", "m"}), Fails(1, "malformed"));
}

}  // namespace
}  // namespace nestbuf::test
