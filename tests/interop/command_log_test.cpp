#include <nlohmann/json.hpp>

#include "fixture.hpp"

namespace nestbuf::test {
namespace {

class CommandOnLog : public InteropTest {
 protected:
  CommandOnLog() {
    Log log("r.nestlog", LogMode::append);
    for (int step = 0; step < 3; ++step) log.append(dict({{"at", floats({1, 2})}, {"step", step}}));
  }
};

TEST_F(CommandOnLog, LsShowsTheSchemasOrOneRecord) {
  EXPECT_THAT(run({"ls", "r.nestlog"}).out,
              AllOf(HasSubstr("nestbuf log"), testing::ContainsRegex("records +3"),
                    HasSubstr("float32[2]"), HasSubstr("int64[]")));
  EXPECT_THAT(run({"ls", "r.nestlog", "2"}).out, testing::ContainsRegex("step +2"));
}

TEST_F(CommandOnLog, GetPrintsPartOfARecordOrAllRecords) {
  EXPECT_THAT(run({"get", "r.nestlog", "1/step"}), Prints("1\n"));
  const auto all = nlohmann::json::parse(run({"get", "r.nestlog", ""}).out);
  EXPECT_EQ(all.size(), 3);
  EXPECT_EQ(all[2]["step"], 2);
  EXPECT_THAT(run({"get", "r.nestlog", "3"}), Fails(2, "no record 3 in a log of 3 records"));
  EXPECT_THAT(run({"get", "r.nestlog", "step"}), Fails(2, "the number of a record"));
}

TEST_F(CommandOnLog, VerifyTellsDamageFromAnUnfinishedRecord) {
  EXPECT_THAT(run({"verify", "r.nestlog"}).out, HasSubstr("OK, 3 records"));
  std::string bytes = read_file("r.nestlog");
  write_file("r.nestlog", bytes.substr(0, bytes.size() - 1));
  EXPECT_THAT(run({"verify", "r.nestlog"}), Fails(1, "unfinished record, after 2 whole ones"));
  {
    Log writer("r.nestlog", LogMode::append);
    EXPECT_THAT(run({"verify", "r.nestlog"}).out, HasSubstr("OK, 2 records"));
    EXPECT_THROW(writer.verify(), CorruptError);
  }
  bytes[bytes.size() - 41] ^= 1;
  write_file("r.nestlog", bytes);
  EXPECT_THAT(run({"verify", "r.nestlog"}), Fails(1, "record 1: the message is damaged"));
}

}  // namespace
}  // namespace nestbuf::test
