// Exporting a model into a folder that holds an older one.

#include <unistd.h>

#include <set>
#include <thread>

#include "faults/faulty_file_system.hpp"
#include "fixture.hpp"
#include "interop/model_files.hpp"
#include "support/child.hpp"

namespace nestbuf::test {
namespace {

class ReplacingShards : public InteropTest {
 protected:
  static constexpr const char* kIndex = "model.safetensors.index.json";
  static constexpr const char* kSingle = "model.safetensors";

  static Nest<Value> weights(float value, int count = 2) {
    Builder<> builder;
    builder.begin_dict();
    for (int i = 0; i < count; ++i) builder.add("w" + std::to_string(i), floats({value}));
    return builder.end().finish();
  }

  // A shard for each tensor.
  static bool write(const char* file, const Nest<Value>& state, bool replace = false) {
    return export_file(file, {state}, {.max_shard_size = 4, .replace = replace}).empty();
  }

  static bool holds(const Nest<Value>& state) {
    return identical(import_file(kIndex).state, state);
  }

  void start_over(const Nest<Value>& state) {
    for (const std::string& name : folder.names()) std::filesystem::remove(name);
    exported(kIndex, {state}, {.max_shard_size = 4});
  }

  void expect_two_usual_shards() {
    EXPECT_THAT(folder.names(), ElementsAre("model-00001-of-00002.safetensors",
                                            "model-00002-of-00002.safetensors", kIndex));
  }
};

TEST_F(ReplacingShards, NoSupersededShardIsLeft) {
  for (const int before : {1, 2, 3}) {
    start_over(weights(1, before));
    write(kIndex, weights(2));
    EXPECT_TRUE(holds(weights(2)));
    expect_two_usual_shards();
  }
}

TEST_F(ReplacingShards, AFailureOfAnyCallLeavesOneWholeModel) {
  for (const int before : {2, 3}) {
    for (std::size_t number = 0;; ++number) {
      start_over(weights(1, before));
      const auto old_names = folder.names();
      NthCall call = {number, ENOSPC};
      bool failed = false;
      {
        const FaultyFileSystem faulty(std::ref(call));
        failed = static_cast<bool>(error_of([] { return write(kIndex, weights(2)); }).error);
      }
      if (call.hit.empty()) break;
      SCOPED_TRACE(call.hit + ' ' + std::to_string(number));
      if (holds(weights(2))) {
        EXPECT_TRUE(failed || folder.names().size() == 3);
      } else {
        EXPECT_TRUE(failed && holds(weights(1, before)));
        EXPECT_EQ(folder.names(), old_names);
      }
    }
  }
}

TEST_F(ReplacingShards, AKillAtAnyCallLeavesOneWholeModelAndTheNextExportTidiesUp) {
  std::set<bool> outcomes;
  for (int number = 0;; ++number) {
    start_over(weights(1));
    Child child([&](const Child&) {
      const FaultyFileSystem faulty([left = number](std::string_view call) mutable {
        const bool changes = call == "rename" || call == "link" || call == "unlink";
        if (changes && left-- == 0) ::_exit(1);
        return 0;
      });
      write(kIndex, weights(2));
    });
    if (child.succeeds()) break;
    ASSERT_LT(number, 100);
    const bool is_new = holds(weights(2));
    EXPECT_TRUE(is_new || holds(weights(1))) << number;
    outcomes.insert(is_new);
    exported(kIndex, {weights(3)}, {.max_shard_size = 4});
    for (const std::string& name : folder.names()) {
      if (name.ends_with(".tmp")) std::filesystem::remove(name);  // These are `AtomicFile`'s job.
    }
    expect_two_usual_shards();
  }
  EXPECT_EQ(outcomes.size(), 2);
}

TEST_F(ReplacingShards, RivalExportsTakeTurns) {
  const auto export_often = [](float value) {
    for (int i = 0; i < 20; ++i) exported(kIndex, {weights(value)}, {.max_shard_size = 4});
  };
  {
    const std::jthread rival(export_often, 1.0F);
    export_often(2);
  }
  EXPECT_TRUE(holds(weights(1)) || holds(weights(2)));
  expect_two_usual_shards();
}

TEST_F(ReplacingShards, TheShardsOfAnExportThatIsUnderWayAreNoRival) {
  write(kIndex, weights(1));
  std::filesystem::rename(kIndex, "unfinished");
  std::optional<detail::ModelFiles::Turn> turn;
  turn.emplace(detail::ModelFiles(detail::Location::local(kIndex)), nullptr, 0);
  const auto finish_other = [&](std::uint64_t, std::uint64_t) {
    if (turn) std::filesystem::rename("unfinished", kIndex);
    turn.reset();
  };
  exported(kIndex, {weights(2)}, {.max_shard_size = 4, .progress = finish_other});
  EXPECT_TRUE(holds(weights(2)));
  expect_two_usual_shards();
}

TEST_F(ReplacingShards, WorksWithoutHardLinks) {
  start_over(weights(1));
  const FaultyFileSystem faulty(every("link", EPERM));
  write(kIndex, weights(2));
  EXPECT_TRUE(holds(weights(2)));
  EXPECT_EQ(folder.names().size(), 3);
}

TEST_F(ReplacingShards, NewShardsAreAsPrivateAsTheOld) {
  using std::filesystem::perms;
  start_over(weights(1, 3));
  for (const std::string& name : folder.names()) std::filesystem::permissions(name, perms(0600));
  write(kIndex, weights(2));
  for (const std::string& name : folder.names()) {
    EXPECT_EQ(std::filesystem::status(name).permissions(), perms(0600)) << name;
  }
}

TEST_F(ReplacingShards, TheFilesOfOtherModelsStay) {
  start_over(weights(1));
  std::filesystem::copy(kIndex, "old.safetensors.index.json");
  write("model.safetensors.index.fp16.json", weights(5));
  write(kIndex, weights(2), true);
  EXPECT_TRUE(holds(weights(2)));
  EXPECT_PRED2(identical, import_file("old.safetensors.index.json").state, weights(1));
  EXPECT_PRED2(identical, import_file("model.safetensors.index.fp16.json").state, weights(5));
}

TEST_F(ReplacingShards, ShardsWithoutAnIndexOrWithOneOfAnyNameAreAModelToo) {
  start_over(weights(1));
  std::filesystem::remove(kIndex);
  EXPECT_THAT(error_of([] { return write(kIndex, weights(2, 3)); }), Says("--replace"));
  write(kIndex, weights(1), true);
  std::filesystem::rename(kIndex, "old.json");
  write(kIndex, weights(2, 3));
  EXPECT_PRED2(identical, import_file("old.json").state, weights(1));
}

TEST_F(ReplacingShards, AModelMayBeShardedAgainInPlace) {
  start_over(weights(1, 4));
  EXPECT_THAT(run({"convert", kIndex, kIndex, "--max-shard-size", "8"}), Prints(""));
  EXPECT_TRUE(holds(weights(1, 4)));
  expect_two_usual_shards();
}

TEST_F(ReplacingShards, TheOtherFormOfTheModelIsRefusedOrReplaced) {
  write(kSingle, weights(1));
  EXPECT_THAT(error_of([] { return write(kIndex, weights(2)); }),
              AllOf(Says("\"model.safetensors\""), Says("--replace")));
  EXPECT_THAT(folder.names(), ElementsAre(kSingle));
  write(kIndex, weights(2), true);
  expect_two_usual_shards();

  saved("new.nestbuf", weights(3));
  EXPECT_THAT(run({"convert", "new.nestbuf", kSingle}), Fails(2, kIndex));
  EXPECT_THAT(run({"convert", "new.nestbuf", kSingle, "--replace"}), Prints(""));
  EXPECT_THAT(folder.names(), ElementsAre(kSingle, "new.nestbuf"));
}

TEST_F(ReplacingShards, TheOtherFormMayStayIfItHoldsTheSame) {
  write(kSingle, weights(1));
  EXPECT_THAT(run({"convert", kSingle, kIndex}), Prints(""));
  EXPECT_TRUE(holds(weights(1)));
  EXPECT_PRED2(identical, import_file(kSingle).state, weights(1));
}

}  // namespace
}  // namespace nestbuf::test
