#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <thread>

#include "fixture.hpp"
#include "interop/open.hpp"
#include "progress_bar.hpp"
#include "support/child.hpp"

namespace nestbuf::test {
namespace {

using Convert = InteropTest;

TEST_F(Convert, SafetensorsComesBackByteForByte) {
  exported("a.safetensors",
           {dict({{"z", floats({1, 2})}, {"a.0", floats({})}}), {{"format", "pt"}}});
  EXPECT_THAT(run({"convert", "a.safetensors", "b.nestbuf"}), Prints(""));
  EXPECT_THAT(run({"convert", "b.nestbuf", "C.SAFETENSORS"}), Prints(""));
  EXPECT_EQ(read_file("C.SAFETENSORS"), read_file("a.safetensors"));
}

TEST_F(Convert, JsonComesBackByteForByte) {
  write_file("a.json", "{\n  \"z\": [1, 1.0, 1267650600228229401496703205376],\n  \"a\": {}\n}\n");
  EXPECT_THAT(run({"convert", "a.json", "b", "--to", "nestbuf"}), Prints(""));
  EXPECT_THAT(run({"convert", "b", "c.json"}), Prints(""));
  EXPECT_EQ(read_file("c.json"), read_file("a.json"));
}

TEST_F(Convert, AFileMayReplaceItselfAndKeepsItsTies) {
  const Tensor t = floats({1, 2});
  saved("a.nestbuf", list({t, t}), {{"k", "v"}});
  const std::string before = read_file("a.nestbuf");
  EXPECT_THAT(run({"convert", "a.nestbuf", "a.nestbuf"}), Prints(""));
  EXPECT_EQ(read_file("a.nestbuf"), before);
}

TEST_F(Convert, WritesFromAnOutlineWhatWholeTensorsGive) {
  static constexpr LeafType kNoted = {"torch.Tensor", "cpu", "a note"};
  const Tensor tied = floats({1, 2});
  const Tensor typed = floats({5, 6});
  const Nest<Value> state = dict({{"z", floats({3, 4})},
                                  {"y", list({tied, "text", floats({}), floats({})})},
                                  {"x", Value(typed).with_type(kNoted)},
                                  {"w", Tensor("integers", DType::int32, {2})},
                                  {"v", tied}});
  saved("in.nestbuf", state);
  exported("in.safetensors", {state}, {.lossy = true});
  for (const char* in : {"in.nestbuf", "in.safetensors"}) {
    for (const std::string ending : {".nestbuf", ".safetensors", ".json"}) {
      const std::string out = "out" + ending;
      EXPECT_EQ(run({"convert", in, out.c_str(), "--lossy"}).status, 0);
      exported("whole" + ending, import_file(in), {.lossy = true});
      EXPECT_EQ(read_file(out), read_file("whole" + ending)) << in << " to " << out;
    }
  }
}

TEST_F(Convert, AnOutlineSharesProxiesThatGiveNoWrongBytes) {
  const Nest<Value> state = dict({{"a", floats({1, 2})}, {"b", floats({3, 4})}});
  for (const char* file : {"a.nestbuf", "a.safetensors"}) {
    exported(file, {state});
    const Nest<Value> outline =
        detail::import_any(detail::Location::local(file), {}, {}, detail::Deferral::outline).state;
    const Value& last = outline.leaves()[1];
    EXPECT_EQ(&outline.leaves()[0].as_tensor(), &last.as_tensor());
    EXPECT_EQ(Value(detail::LeafTensor(last).get()), state["b"].value());
    EXPECT_THROW(static_cast<void>(last.as_tensor().clone()), std::logic_error);
    EXPECT_THROW(detail::LeafTensor{Value(last)}, std::logic_error);
  }
}

TEST_F(Convert, OffersAPartOrALossyCopyOfWhatDoesNotFit) {
  saved("run.nestbuf", dict({{"params", dict({{"w", floats({1})}})}, {"step", 3}}));
  EXPECT_THAT(run({"convert", "run.nestbuf", "w.safetensors"}),
              Fails(2, "w.safetensors: at step: "));
  EXPECT_THAT(run({"convert", "run.nestbuf", "w.safetensors", "--lossy"}), Fails(0, "warning: "));
  EXPECT_TRUE(import_file("w.safetensors").state.contains({"params.w"}));
  EXPECT_THAT(run({"convert", "run.nestbuf", "w.safetensors", "--subtree", "params"}), Prints(""));
  EXPECT_TRUE(import_file("w.safetensors").state.contains({"w"}));
}

TEST_F(Convert, DamageIsNotCarriedOver) {
  saved("a.nestbuf", dict({{"w", Tensor("payload!", DType::uint8, {8})}}));
  damage("a.nestbuf", "payload!");
  for (const char* target : {"b.nestbuf", "b.safetensors", "b.json"}) {
    EXPECT_THAT(run({"convert", "a.nestbuf", target, "--lossy"}), Fails(1, "a.nestbuf: at w: "));
  }
  EXPECT_THAT(folder.names(), ElementsAre("a.nestbuf"));
}

TEST_F(Convert, TheLimitOnAFilesSizeIsTroubleAndLeavesNothing) {
  saved("a.nestbuf", dict({{"w", Tensor::zeros(DType::uint8, {100'000})}}));
  for (const char* target : {"b.nestbuf", "b.safetensors", "b.safetensors.index.json", "b.json"}) {
    Child child([&](const Child&) {
      const rlimit limit = {4096, 4096};
      ::setrlimit(RLIMIT_FSIZE, &limit);
      const std::array arguments = {"nestbuf", "convert", "a.nestbuf", target, "--lossy"};
      testing::internal::CaptureStderr();
      EXPECT_EQ(command::run(arguments.size(), arguments.data()), 2);
      EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("File too large"));
    });
    EXPECT_TRUE(child.succeeds()) << target;
  }
  EXPECT_THAT(folder.names(), ElementsAre("a.nestbuf"));
}

TEST_F(Convert, SaysWhatAWrongFileIs) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n", "Git LFS"},
      {"<!DOCTYPE html><title>404</title>", "HTML"},
      {"PK\x03\x04 and so on", "torch.save"},
      {"", "empty"},
  };
  for (const auto& [bytes, kind] : cases) {
    for (const char* name : {"m.safetensors", "m.nestbuf", "m.json", "m.bin"}) {
      write_file(name, bytes);
      EXPECT_THAT(run({"convert", name, "out.nestbuf"}), Fails(2, kind)) << name;
    }
  }
}

TEST_F(Convert, AJsonErrorUnderAModelsNameIsNotTakenForTheModel) {
  write_file("m.safetensors", R"({"error": "Repository not found"})");
  EXPECT_THAT(run({"convert", "m.safetensors", "out.nestbuf"}), Fails(2, "--from json"));
  EXPECT_THAT(run({"convert", "m.safetensors", "out.nestbuf", "--from", "json"}), Prints(""));
}

TEST_F(Convert, LimitsAreFlags) {
  write_file("a.json", "[[1, 2]]");
  EXPECT_THAT(run({"convert", "a.json", "b.json", "--max-depth", "1"}), Fails(2, "--max-depth"));
  EXPECT_THAT(run({"convert", "a.json", "b.json", "--max-leaves", "1"}), Fails(2, "--max-leaves"));
  EXPECT_THAT(run({"convert", "a.json", "b.json", "--max-output", "5"}), Fails(2, "--max-output"));
  EXPECT_THAT(run({"convert", "a.json", "b.json", "--max-output", "1KiB"}), Prints(""));
  write_file("deep.json", std::string(1500, '[') + std::string(1500, ']'));
  EXPECT_THAT(run({"convert", "deep.json", "deep.nestbuf", "--max-depth", "1500"}), Prints(""));
  EXPECT_THAT(run({"verify", "deep.nestbuf"}), Fails(2, "--max-depth"));
}

TEST_F(Convert, MisuseExitsWithTwo) {
  write_file("a.json", "[]");
  EXPECT_THAT(run({}), Fails(2, "Usage:"));
  EXPECT_THAT(run({"frob\x1B"}), Fails(2, "frob\\u001b"));
  EXPECT_THAT(run({"convert", "a.json"}), Fails(2, "nestbuf convert --help"));
  EXPECT_THAT(run({"convert", "a.json", "b.txt"}), Fails(2, "--to"));
  EXPECT_THAT(run({"convert", "a.json", "b", "--to", "yaml"}), Fails(2, "safetensors"));
  EXPECT_THAT(run({"convert", "a.json", "b.json", "--max-depth=-1"}), Fails(2, "whole number"));
  EXPECT_THAT(run({"convert", "none.json", "b.json"}), Fails(2, "none.json: cannot"));
  EXPECT_THAT(run({"convert", "--help"}).out, HasSubstr("Examples:"));
}

TEST_F(Convert, ProgressShowsOnlyOnATerminal) {
  std::ostringstream terminal;
  std::ostringstream file;
  {
    command::ProgressBar shown({terminal, terminal, false, true}, "working");
    command::ProgressBar hidden({file, file, true, false}, "working");
    std::this_thread::sleep_for(std::chrono::milliseconds(210));
    shown.update(1024, 2048);
    hidden.update(1024, 2048);
  }
  EXPECT_EQ(terminal.str(), "\rworking [############.............] 50% of 2.0 KiB\x1B[K\r\x1B[K");
  EXPECT_EQ(file.str(), "");
}

TEST_F(Convert, RefusesTargetsThatWouldMislead) {
  saved("a.nestbuf", list({1}));
  EXPECT_THAT(run({"convert", "a.nestbuf", "-", "--to", "json"}), Fails(2, "nestbuf get"));
  EXPECT_THAT(run({"convert", "a.nestbuf", "b.SafeTensors", "--to", "nestbuf"}),
              Fails(2, "cannot be named"));
  write_file("log", "keep");
  const int log = ::open("log", O_WRONLY | O_APPEND);
  const std::string name = "/dev/fd/" + std::to_string(log);
  EXPECT_THAT(run({"convert", "a.nestbuf", name.c_str(), "--to", "json"}), Fails(2, "descriptor"));
  ::close(log);
  EXPECT_EQ(read_file("log"), "keep");
}

TEST_F(Convert, DatesDoNotBecomeIntegersUnasked) {
  const LeafType dates = {"numpy.ndarray[datetime64[s]]"};
  const Tensor seconds = Tensor::zeros(DType::int64, {1});
  saved("a.nestbuf", dict({{"t", Value(seconds).with_type(dates)}}));
  EXPECT_THAT(run({"convert", "a.nestbuf", "b.safetensors"}), Fails(2, "at t: "));
}

}  // namespace
}  // namespace nestbuf::test
