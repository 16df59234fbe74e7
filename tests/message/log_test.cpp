#include <array>
#include <filesystem>

#include "faults/faulty_file_system.hpp"
#include "message/samples.hpp"
#include "support/child.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

constexpr std::size_t kRecordSize = 72;

class LogTest : public testing::Test {
 protected:
  std::string write_records(int count) {
    Log log(file_, LogMode::append);
    for (int step = 0; step < count; ++step) EXPECT_EQ(log.append(observation(step)), step);
    return read_file(file_);
  }

  TempDir folder_;
  std::filesystem::path file_ = folder_ / "replay.nestlog";
};

TEST_F(LogTest, AReaderSeesEachRecordOfTheOneWriter) {
  Log writer(file_, LogMode::append);
  Log reader(file_);
  EXPECT_THAT(error_of([&] { return Log(file_, LogMode::append); }), Says("another Log"));
  EXPECT_THAT(error_of([&] { return reader.append(list()); }), Says("only for reading"));
  for (const Nest<>& state :
       {observation(1), sentence("a", 1), sentence("bc", 5), observation(2)}) {
    const std::uint64_t record = writer.append(state);
    EXPECT_TRUE(is_identical(reader[record], state));
    EXPECT_TRUE(is_identical(writer[record], state));
  }
  writer.sync();
  EXPECT_EQ(reader.size(), 4);
  EXPECT_THAT(error_of([&] { return reader[4]; }), HasCode(ErrorCode::not_found));
}

TEST_F(LogTest, ABatchIsTheStackOfItsRecords) {
  write_records(300);
  const Log log(file_);
  for (const std::uint64_t count : {1U, 5U, 1000U}) {
    std::vector<std::uint64_t> records;
    std::vector<Nest<>> expected;
    for (std::uint64_t i = 0; i < count; ++i) {
      records.push_back(i * 7 % 300);
      expected.push_back(observation(static_cast<int>(records.back())));
    }
    EXPECT_EQ(log.batch(records), stack(expected));
  }
}

TEST_F(LogTest, ABatchTakesRecordsOfAnotherSchemaOnlyIfTheyFit) {
  Log log(file_, LogMode::append);
  for (const int tokens : {2, 3, 2}) log.append(leaf(counting({tokens})));
  for (const auto& records : {std::array<std::uint64_t, 2>{0, 2}, {2, 0}}) {
    EXPECT_EQ(log.batch(records), stack(list({counting({2}), counting({2})})));
  }
  EXPECT_THAT(error_of([&] { return log.batch(std::array<std::uint64_t, 2>{0, 1}); }),
              Says("cannot stack record 1 on record 0"));
}

TEST_F(LogTest, AfterACutAnywhereWholeRecordsStayAndAppendingGoesOn) {
  const std::string whole = write_records(2);
  for (std::size_t size = 0; size <= whole.size(); size += size % 8 == 0 ? 1 : 7) {
    write_file(file_, whole.substr(0, size));
    const std::size_t missing = (whole.size() - size + kRecordSize - 1) / kRecordSize;
    const int kept = missing > 2 ? 0 : 2 - static_cast<int>(missing);
    const Log reader(file_);
    ASSERT_EQ(reader.size(), kept) << size;
    Log log(file_, LogMode::append);
    for (int step = kept; step < 2; ++step) log.append(observation(step));
    ASSERT_EQ(read_file(file_), whole) << size;
    EXPECT_EQ(reader[1], observation(1));
  }
}

TEST_F(LogTest, DamageLosesOneRecordIsReportedAndIsNeverCutAway) {
  const std::string whole = write_records(3);
  for (std::size_t at = whole.size() - (3 * kRecordSize); at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
    write_file(file_, damaged);
    EXPECT_EQ(Log(file_, LogMode::append).append(observation(3)), 3) << at;
    EXPECT_TRUE(read_file(file_).starts_with(damaged));
    const Log log(file_);
    EXPECT_THROW(log.verify(), CorruptError);
    const std::size_t lost = 2 - ((whole.size() - 1 - at) / kRecordSize);
    for (std::size_t record = 0; record < 4; ++record) {
      if (record != lost) {
        EXPECT_EQ(log[record], observation(static_cast<int>(record))) << at;
      }
    }
    EXPECT_THAT(error_of([&] { return log[lost]; }), Says("record " + std::to_string(lost)));
  }
}

TEST_F(LogTest, RecordsAfterAHoleKeepTheirNumbers) {
  std::string bytes = write_records(20);
  bytes.replace(bytes.size() - (15 * kRecordSize) - 5, 10 * kRecordSize, 10 * kRecordSize, '\0');
  write_file(file_, bytes);
  const Log log(file_);
  EXPECT_EQ(log.size(), 20);
  EXPECT_EQ(log[15], observation(15));
  EXPECT_THROW(static_cast<void>(log[14]), CorruptError);
}

TEST_F(LogTest, DamageToTheStartOrASchemaIsReportedAndKept) {
  const std::string whole = write_records(2);
  for (const std::size_t at : {0U, 8U, 24U, 33U, 41U, 48U, 300U}) {
    std::string damaged = whole;
    damaged[at] ^= 4;
    write_file(file_, damaged);
    const std::uint64_t record = Log(file_, LogMode::append).append(observation(9));
    EXPECT_TRUE(read_file(file_).starts_with(damaged));
    EXPECT_EQ(Log(file_)[record], observation(9)) << at;
    EXPECT_THROW(Log(file_).verify(), CorruptError) << at;
  }
}

TEST_F(LogTest, AFlippedBitAnywhereInJoinedStreamsRenumbersNothing) {
  std::vector<Nest<>> states;
  states.reserve(8);
  std::string whole;
  for (const int count : {3, 5}) {
    std::filesystem::remove(file_);
    Log log(file_, LogMode::append);
    for (int i = 0; i < count; ++i) {
      const int step = static_cast<int>(states.size());
      states.push_back(i % 3 == 1 ? leaf(std::to_string(step)) : leaf(step));
      log.append(states.back());
    }
    whole += read_file(file_);
  }
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string damaged = whole;
    damaged[at] = static_cast<char>(damaged[at] ^ (1 << at % 8));
    write_file(file_, damaged);
    Log log(file_, LogMode::append);
    ASSERT_EQ(log.size(), states.size()) << at;
    ASSERT_THROW(log.verify(), CorruptError) << at;
    std::size_t lost = 0;
    for (std::size_t record = 0; record < states.size(); ++record) {
      try {
        ASSERT_EQ(log[record], states[record]) << at;
      } catch (const CorruptError&) {
        ++lost;
      }
    }
    ASSERT_LE(lost, 3) << at;  // The most that share a schema.
    ASSERT_EQ(log.append(leaf(99)), states.size()) << at;
    ASSERT_EQ(log[states.size()], leaf(99)) << at;
    ASSERT_TRUE(read_file(file_).starts_with(damaged)) << at;
  }
}

TEST_F(LogTest, DamageThatHidesTheNumberOfRecordsIsAnError) {
  const std::string longer = write_records(9);
  const std::string two = longer.substr(0, longer.size() - (7 * kRecordSize));
  const std::string four = longer.substr(0, longer.size() - (5 * kRecordSize));
  const std::string hole(2 * kRecordSize, 'x');
  const std::vector<std::string> files = {
      two + hole,                                            // At the end.
      two + hole + longer,                                   // Before a joint.
      two + hole + longer.substr(24),                        // And the start.
      two + hole + longer.substr(two.size() - kRecordSize),  // And the first record.
      two + std::string(four.size(), '\0') + longer.substr(four.size())};
  for (const std::string& bytes : files) {
    write_file(file_, bytes);
    const Log log(file_);
    EXPECT_EQ(log[1], observation(1));
    EXPECT_THAT(error_of([&] { return log.size(); }),
                AllOf(Says("after the first 2"), Says("replay.nestlog")));
    EXPECT_THROW(static_cast<void>(log[2]), CorruptError);
    EXPECT_THROW(log.verify(), CorruptError);
    EXPECT_THROW(Log(file_, LogMode::append).sync(), CorruptError);
    EXPECT_EQ(read_file(file_), bytes);
  }
}

TEST_F(LogTest, ZerosAtTheEndAreReportedUntilAnAppendReplacesThem) {
  const std::string whole = write_records(5);
  for (const std::size_t kept : {0U, 8U, 16U}) {
    const std::size_t zeros = (3 * kRecordSize) - kept;
    write_file(file_, whole.substr(0, whole.size() - zeros) + std::string(zeros, '\0'));
    const Log reader(file_);
    EXPECT_THAT(error_of([&] { reader.verify(); }), Says("216 bytes that are zeroed"));
    EXPECT_EQ(Log(file_, LogMode::append).append(observation(2)), 2);
    reader.verify();
  }
}

TEST_F(LogTest, AnotherKindOfFileIsLeftAsItIs) {
  for (const std::string& text :
       {std::string("hi"), std::string(100, '{'), std::string(99, '\0')}) {
    write_file(file_, text);
    EXPECT_THAT(error_of([&] { return Log(file_, LogMode::append); }),
                AllOf(HasCode(ErrorCode::wrong_format), Says("replay.nestlog")));
    EXPECT_EQ(read_file(file_), text);
  }
}

TEST_F(LogTest, AppendingGoesOnAfterAFullDisk) {
  Log log(file_, LogMode::append);
  for (int step = 0; step < 3; ++step) {
    {
      int writes = 0;
      const FaultyFileSystem full([&](std::string_view call) {
        if (call != "write") return 0;
        return writes++ == 0 ? FaultyFileSystem::kShort : ENOSPC;
      });
      EXPECT_THROW(log.append(observation(99)), IoError);
    }
    EXPECT_EQ(log.append(observation(step)), step);
  }
  EXPECT_EQ(Log(file_)[2], observation(2));
  log.verify();
}

TEST_F(LogTest, AFileCutOffUnderAReaderIsAnError) {
  write_records(300);
  const Log log(file_);
  const std::array<std::uint64_t, 5> records = {0, 100, 200, 298, 299};
  static_cast<void>(log.batch(records));
  std::filesystem::resize_file(file_, 4096);
  EXPECT_THAT(error_of([&] { return log.batch(records); }), Says("record 100"));
}

TEST_F(LogTest, AKilledWriterLosesNoRecordThatItAppended) {
  std::uint64_t size = 0;
  for (int round = 0; round < 3; ++round) {
    Child writer([&](const Child& self) {
      Log log(file_, LogMode::append);
      for (auto step = static_cast<int>(log.size());; ++step) {
        log.append(leaf(counting({5000}, static_cast<float>(step))));
        if (step % 20 == 19) self.report(step);
      }
    });
    const int appended = writer.next_report();
    const Log reader(file_);
    EXPECT_TRUE(writer.kill());
    size = reader.size();
    ASSERT_GT(size, appended);
    EXPECT_EQ(reader[size - 1], leaf(counting({5000}, static_cast<float>(size - 1))));
  }
  Log(file_, LogMode::append).append(leaf(0));  // In place of an unfinished record.
  Log(file_).verify();
}

TEST_F(LogTest, AForkedChildReadsButDoesNotAppend) {
  write_records(5);
  Log log(file_, LogMode::append);
  const std::array<std::uint64_t, 4> records = {3, 1, 4, 1};
  const Nest<> batch = log.batch(records);
  Child child([&](const Child&) {
    EXPECT_EQ(log.batch(records), batch);
    EXPECT_THAT(error_of([&] { return log.append(list()); }), Says("only the process"));
  });
  EXPECT_TRUE(child.succeeds());
}

}  // namespace
}  // namespace nestbuf::test
