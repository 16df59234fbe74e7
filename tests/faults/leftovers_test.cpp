// The temporary files of saves that were killed.

#include <fcntl.h>
#include <gmock/gmock.h>

#include <chrono>

#include "faults/faulty_file_system.hpp"
#include "faults/states.hpp"
#include "storage/atomic_file.hpp"
#include "support/child.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

// As on NFS, a file needs a name from the start.
class NamedFilesOnly final : public FaultyFileSystem {
 public:
  using FaultyFileSystem::FaultyFileSystem;

  int open(const char* path, int flags, mode_t mode) override {
    errno = ENOTSUP;
    return (flags & O_TMPFILE) == O_TMPFILE ? -1 : FaultyFileSystem::open(path, flags, mode);
  }
};

class Leftovers : public testing::Test {
 protected:
  // Starts a save in another process, and returns once that has stopped before a call.
  template <class System>
  std::unique_ptr<Child> stop_before(std::string_view name) {
    auto child = std::make_unique<Child>([&](const Child& self) {
      const System system([&](std::string_view call) {
        if (call != name) return 0;
        self.report(0);
        return ::pause();
      });
      save(dir / "killed", version(1));
    });
    EXPECT_EQ(child->next_report(), 0);
    return child;
  }

  void save_another() { save(dir / "state", version(2), {.durable = false}); }

  TempDir dir;
};

TEST_F(Leftovers, GoWithTheNextSaveToTheFolderOnceTheirWriterIsDead) {
  for (const bool is_named : {false, true}) {
    const auto writer =
        is_named ? stop_before<NamedFilesOnly>("write") : stop_before<FaultyFileSystem>("rename");
    save_another();
    EXPECT_EQ(dir.names().size(), 2U);
    ASSERT_TRUE(writer->kill());
    save_another();
    EXPECT_THAT(dir.names(), testing::ElementsAre("state"));
  }
}

TEST_F(Leftovers, AreNotMadeByAKillWhileBytesAreWritten) {
  detail::FileHandle probe;
  if (!probe.open(dir.path(), O_RDWR | O_TMPFILE, 0600)) GTEST_SKIP() << "files need names here";
  ASSERT_TRUE(stop_before<FaultyFileSystem>("write")->kill());
  EXPECT_THAT(dir.names(), testing::IsEmpty());
}

TEST_F(Leftovers, AreNotTheOpenFilesOfThisProcessHoweverOld) {
  const NamedFilesOnly system(every("", 0));
  detail::AtomicFile first(dir / "first", false);
  last_write_time(dir / dir.names().at(0), std::chrono::file_clock::now() - std::chrono::days(9));
  save_another();
  first.commit();
  EXPECT_THAT(dir.names(), testing::ElementsAre("first", "state"));
}

TEST_F(Leftovers, OfAnUnknownWriterStayForADayAndOtherFilesForGood) {
  const auto add = [&](const char* name, int hours) {
    write_file(dir / name, "x");
    last_write_time(dir / name, std::chrono::file_clock::now() - std::chrono::hours(hours));
  };
  const std::vector others = {".nestbuf-.tmp", ".nestbuf-1-2.tmp", ".nestbuf-1.tmp.tmp",
                              ".nestbuf-notes.tmp", "nestbuf-1.tmp"};
  for (const char* name : others) add(name, 25);
  for (const char* name : {".nestbuf-5.tmp", ".nestbuf-5-999999999-5.tmp"}) add(name, 25);
  const std::vector recent = {".nestbuf-6.tmp", ".nestbuf-6-999999999-6.tmp"};
  for (const char* name : recent) add(name, 23);
  save_another();
  EXPECT_THAT(dir.names(), testing::IsSupersetOf(others));
  EXPECT_THAT(dir.names(), testing::IsSupersetOf(recent));
  EXPECT_EQ(dir.names().size(), others.size() + recent.size() + 1);
}

TEST_F(Leftovers, AreLookedForOnlyNowAndThenInALargeFolder) {
  for (int i = 0; i < 1280; ++i) write_file(dir / std::to_string(i), "");
  int listings = 0;
  const FaultyFileSystem counter([&](std::string_view call) {
    if (call == "list") ++listings;
    return 0;
  });
  for (int i = 0; i < 33; ++i) save_another();
  EXPECT_EQ(listings, 3);
}

}  // namespace
}  // namespace nestbuf::test
