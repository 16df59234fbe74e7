#include <fstream>

#include "fixture.hpp"
#include "nestbuf/manager.hpp"

namespace nestbuf::test {
namespace {

class Inspect : public InteropTest {
 protected:
  Inspect() {
    const Tensor w(std::vector<float>{0.1F, 2, 3, 4}, {2, 2});
    state = dict({{"params", ordered_dict({{"w", w}, {"head", w}})},
                  {"0", tuple({0.9, list()})},
                  {"rng", aliases(7, 20)},
                  {"a/b\x1B", "x\n"}});
    saved("run.nestbuf", state, {{"k", "v"}});
  }

  Nest<Value> state;
};

TEST_F(Inspect, LsShowsATree) {
  const Outcome outcome = run({"ls", "run.nestbuf"});
  EXPECT_THAT(outcome.out, testing::StartsWith("run.nestbuf: nestbuf, "));
  EXPECT_EQ(outcome.out.substr(outcome.out.find('\n')), R"(
metadata "k": "v"
dict of 4, 24 leaves, 32 B
├─ params       dict of 2           32 B  OrderedDict
│  ├─ w         float32[2,2]        16 B  tied to params/head
│  └─ head      float32[2,2]        16 B
├─ "0"          tuple of 2
│  ├─ 0         0.9
│  └─ 1         list of 0
├─ rng          list of 20
└─ "a/b\u001b"  "x\n"
)");
  EXPECT_THAT(run({"ls", "run.nestbuf", "--all"}).out, HasSubstr("└─ 19"));
  EXPECT_THAT(run({"ls", "run.nestbuf", "rng"}).out, HasSubstr("└─ 19"));
  EXPECT_THAT(run({"ls", "run.nestbuf", "--depth", "1"}).out,
              AllOf(HasSubstr("params"), Not(HasSubstr("head"))));
}

TEST_F(Inspect, LsJsonGivesPathsThatGetTakes) {
  const Document listing = imported("ls.json", run({"ls", "run.nestbuf", "--json"}).out);
  EXPECT_EQ(listing.state["metadata"]["k"].value(), "v");
  ASSERT_EQ(listing.state["entries"].size(), 25);
  EXPECT_PRED2(identical, listing.state.subtree({"entries", 0}),
               dict({{"path", "params/w"},
                     {"kind", "tensor"},
                     {"dtype", "float32"},
                     {"dims", list({2, 2})},
                     {"bytes", 16},
                     {"tied_to", "params/head"}}));
  for (const auto [index, entry] : listing.state["entries"]) {
    const std::string path(entry["path"].value().as_string());
    EXPECT_EQ(run({"get", "run.nestbuf", path.c_str()}).status, 0) << path;
  }
  EXPECT_THAT(run({"ls", "run.nestbuf", "\"0\"", "--json"}).out,
              HasSubstr(R"({"path": "\"0\"/0", "kind": "float", "value": 0.9})"));
}

TEST_F(Inspect, PathsUnderAHugeKeyMeetTheBudgetFirst) {
  saved("small.nestbuf", dict({{std::string(60'000, 'k'), aliases(nullptr, 20'000)}}));
  EXPECT_THAT(run({"ls", "small.nestbuf", "--json"}), Fails(2, "--max-output"));
  EXPECT_THAT(run({"ls", "small.nestbuf", "--all", "--max-output", "100kB"}),
              Fails(2, "--max-output"));
  EXPECT_EQ(run({"ls", "small.nestbuf"}).status, 0);
}

TEST_F(Inspect, GetPrintsJson) {
  EXPECT_THAT(run({"get", "run.nestbuf", "params/w"}),
              Prints("[\n  [0.1, 2.0],\n  [3.0, 4.0]\n]\n"));
  EXPECT_THAT(run({"get", "run.nestbuf", "\"0\"/0"}), Prints("0.9\n"));
  EXPECT_THAT(run({"get", "run.nestbuf", R"("a/b\u001b")"}), Prints("\"x\\n\"\n"));
  EXPECT_THAT(run({"get", "run.nestbuf", ""}).out, HasSubstr("\"params\": {"));
  EXPECT_THAT(run({"get", "run.nestbuf", "params/x"}), Fails(2, "run.nestbuf: at params: "));
  EXPECT_THAT(run({"get", "run.nestbuf", "\"open"}), Fails(2, "closing quote"));
}

TEST_F(Inspect, GetRawWritesBytesButNotToATerminal) {
  saved("raw.nestbuf", list({Tensor("\x1B[2J", DType::uint8, {4}), "\x1B[2J", nullptr}));
  EXPECT_THAT(run({"get", "raw.nestbuf", "0", "--raw"}), Prints("\x1B[2J"));
  EXPECT_THAT(run({"get", "raw.nestbuf", "1", "--raw"}), Prints("\x1B[2J"));
  EXPECT_THAT(run({"get", "raw.nestbuf", "0", "--raw"}, true), Fails(2, "terminal"));
  EXPECT_THAT(run({"get", "raw.nestbuf", "1", "--raw"}, true), Prints("\\u001b[2J\n"));
  EXPECT_THAT(run({"get", "raw.nestbuf", "2", "--raw"}), Fails(2, "no bytes"));
  EXPECT_THAT(run({"get", "raw.nestbuf", "", "--raw"}), Fails(2, "expected a leaf"));
}

TEST_F(Inspect, HugeValuesAreListedButNotPrinted) {
  const std::string huge(1 << 20, 'x');
  saved("small.nestbuf",
        dict({{"t", Tensor::zeros(DType::int8, {1LL << 40, 0})}, {"n", Value::integer(huge)}}));
  EXPECT_THAT(run({"ls", "small.nestbuf"}).out, HasSubstr("an integer of 1.0 MiB"));
  EXPECT_THAT(run({"get", "small.nestbuf", "t"}), Fails(2, "at t: the output would be too large"));
  EXPECT_THAT(run({"get", "small.nestbuf", "n"}), Fails(2, "at n: an integer is past the limit"));
}

TEST_F(Inspect, VerifyNamesEachDamagedTensor) {
  const auto bytes = [](const char* text) { return Tensor(text, DType::uint8, {8}); };
  saved("m.nestbuf",
        dict({{"a", bytes("payload1")}, {"b", bytes("payload2")}, {"c", bytes("payload3")}}));
  EXPECT_THAT(run({"verify", "m.nestbuf"}).out, testing::StartsWith("m.nestbuf: OK, 3 leaves"));
  damage("m.nestbuf", "payload1");
  damage("m.nestbuf", "payload3");
  EXPECT_THAT(run({"verify", "m.nestbuf"}),
              AllOf(Fails(1, "at a: "), Fails(1, "at c: "), Fails(1, "2 of 3 tensors")));
  EXPECT_THAT(run({"get", "m.nestbuf", "a"}), Fails(1, "at a: "));
  EXPECT_THAT(run({"get", "m.nestbuf", "b", "--raw"}), Prints("payload2"));
}

TEST_F(Inspect, VerifyGoesOnAfterABadFileAndExitsWithTheWorstStatus) {
  write_file("cut.nestbuf", read_file("run.nestbuf").substr(0, 100));
  const Outcome outcome = run({"verify", "cut.nestbuf", "run.nestbuf"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("cut off"));
  EXPECT_THAT(outcome.out, HasSubstr("run.nestbuf: OK"));
  EXPECT_EQ(run({"verify", "none.nestbuf", "cut.nestbuf"}).status, 2);
}

TEST_F(Inspect, VerifyAdmitsWhatItCannotCheck) {
  exported("m.safetensors", {list({floats({1})})});
  EXPECT_THAT(run({"verify", "m.safetensors"}).out, HasSubstr("no checksums"));
}

TEST_F(Inspect, HashingReportsDamageUnlessChecksumsAreTrusted) {
  const LeafType type = {"torch.Tensor"};
  const Tensor tensor("payload1", DType::uint8, {8});
  const Nest<Value> sound = dict({{"a", Value(tensor).with_type(type)}, {"tied", tensor}});
  saved("m.nestbuf", sound);
  const std::string line = structural_hash(sound, {.check_types = true}).hex() + "  m.nestbuf\n";
  EXPECT_EQ(run({"hash", "m.nestbuf", "--check-types"}, true).out, line);
  damage("m.nestbuf", "payload1");
  for (const bool terminal : {false, true}) {
    EXPECT_THAT(run({"hash", "m.nestbuf"}, terminal), Fails(1, "m.nestbuf: at a: "));
  }
  EXPECT_THAT(run({"hash", "m.nestbuf", "--check-types", "--trust-checksums"}), Prints(line));

  const Nest<Value> deferred = open("m.nestbuf").deferred();
  EXPECT_THAT(error_of([&] { return structural_hash(deferred); }), HasCode(ErrorCode::corrupt));
  EXPECT_THAT(error_of([&] { return structural_equal(deferred, open("m.nestbuf").deferred()); }),
              HasCode(ErrorCode::corrupt));
  EXPECT_THAT(error_of([&] { return dumps(deferred); }), HasCode(ErrorCode::corrupt));
}

TEST_F(Inspect, HashIsTheLibrarysInEveryFormat) {
  const auto line = [](const Digest& digest) { return digest.hex() + "  run.nestbuf\n"; };
  EXPECT_THAT(run({"hash", "run.nestbuf"}), Prints(line(structural_hash(state))));
  EXPECT_THAT(run({"hash", "run.nestbuf", "--check-types", "--leaves", "signature"}),
              Prints(line(structural_hash(state, {true, LeafMode::signature}))));
  const std::string params = structural_hash(state["params"]).hex();
  EXPECT_THAT(run({"hash", "run.nestbuf", "--subtree", "params"}),
              Prints(params + "  run.nestbuf\n"));
  exported("m.safetensors", {state.subtree({"params"})});
  for (const bool terminal : {false, true}) {
    EXPECT_EQ(run({"hash", "m.safetensors"}, terminal).out, params + "  m.safetensors\n");
  }
}

TEST_F(Inspect, EveryCommandTakesAStepOrARun) {
  CheckpointManager manager("run", {.background = false, .durable = false});
  manager.save(1, dict({{"w", Tensor("payload1", DType::uint8, {8})}}));
  manager.save(2, dict({{"w", Tensor("payload2", DType::uint8, {8})}}));
  EXPECT_THAT(run({"get", "run", "w", "--raw"}), Prints("payload2"));
  EXPECT_THAT(run({"ls", "run/step-00000001", "--stats"}).out, HasSubstr("min 49"));
  EXPECT_THAT(run({"diff", "run/step-00000001", "run"}).out, HasSubstr("1 of 8 changed"));
  EXPECT_THAT(run({"convert", "run", "w.safetensors"}), Prints(""));
  EXPECT_EQ(run({"hash", "run"}).out, run({"hash", "w.safetensors"}).out.substr(0, 34) + "run\n");
  EXPECT_THAT(run({"verify", "run"}).out, HasSubstr("run/step-00000002: OK"));
  damage(part_in("run/step-00000002"), "payload2");
  EXPECT_THAT(run({"verify", "run/step-00000002"}), Fails(1, "at w: "));
}

TEST_F(Inspect, LsOfARunIsATableOfItsSteps) {
  CheckpointManager manager("run", {.background = false, .durable = false});
  manager.save(1, dict({{"h.0.w", 1}}), {.metric = 0.5, .metadata = {{"note", "a\x1b"}}});
  manager.save(20, dict({{"h.0.w", 2}, {"head", 3}}));
  const std::string table = run({"ls", "run"}).out;
  EXPECT_THAT(table, testing::ContainsRegex("\n   1 +0.5  20[-0-9]+T[:0-9]+Z +[0-9]+ B  best"));
  EXPECT_THAT(table, testing::Not(HasSubstr("\x1b")));
  EXPECT_THAT(run({"ls", "run", ""}).out, HasSubstr("└─ head"));
  EXPECT_THAT(run({"ls", "run", "h"}).out, HasSubstr("└─ 0.w"));
  EXPECT_THAT(run({"get", "run", "h/0.w"}), Prints("2\n"));
  const Document listing = imported("ls.json", run({"ls", "run", "--json"}).out);
  EXPECT_EQ(listing.state["steps"][1]["size"].value(), listing.state["file_size"].value());

  damage("run/step-00000020/index.nestbuf", "head");
  EXPECT_THAT(run({"ls", "run"}).out, HasSubstr("-  damaged: "));
  const Outcome damaged = run({"ls", "run", "--json"});
  EXPECT_EQ(damaged.status, 1);
  EXPECT_THAT(damaged.out, HasSubstr("\"damage\""));
}

TEST_F(Inspect, AFailedWriteToStandardOutputIsTrouble) {
  std::ofstream closed;
  std::ostringstream err;
  const std::vector<const char*> arguments = {"nestbuf", "ls", "run.nestbuf"};
  EXPECT_EQ(command::run(3, arguments.data(), {closed, err}), 2);
  EXPECT_THAT(err.str(), HasSubstr("standard output: cannot write"));
}

TEST_F(Inspect, VerifyChecksEveryStepOfARun) {
  CheckpointManager manager("run", {.background = false, .durable = false});
  for (const unsigned step : {1U, 2U}) manager.save(step, std::tuple(std::vector{1.5F}));
  damage(part_in("run/step-00000001"), detail::bytes_of(1.5F));
  const Outcome outcome = run({"verify", "run"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("run/step-00000001"));
  EXPECT_THAT(outcome.out, HasSubstr("run/step-00000002: OK"));
}

}  // namespace
}  // namespace nestbuf::test
