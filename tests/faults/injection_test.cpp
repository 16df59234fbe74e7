// Faults injected into the system calls of one save or load.

#include <gmock/gmock.h>

#include <set>

#include "faults/faulty_file_system.hpp"
#include "faults/power_cut.hpp"
#include "faults/states.hpp"
#include "nestbuf/reader.hpp"
#include "support/errors.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::ElementsAre;
using testing::IsSupersetOf;

class InjectedFault : public testing::Test {
 protected:
  // Saves version 2 over version 1, or over nothing.
  Caught save_with(FaultyFileSystem::Rule rule, const Nest<Value>& state, bool replace = true) {
    std::filesystem::remove(file);
    if (replace) save(file, version(1), {.durable = false});
    const FaultyFileSystem faulty(std::move(rule));
    Caught caught = error_of<IoError>([&] { save(file, state, {.threads = 2}); });
    EXPECT_EQ(faulty.open_files(), 0);
    return caught;
  }

  // Returns the calls whose failure was reported.
  std::set<std::string> fail_each_call(int cause, std::size_t bytes, bool replace) {
    const auto state = version(2, bytes);
    std::set<std::string> reported;
    for (std::size_t number = 0;; ++number) {
      NthCall fault = {number, cause};
      const Caught caught = save_with(std::ref(fault), state, replace);
      SCOPED_TRACE(fault.hit + ", call " + std::to_string(number) + ": " + caught.message());
      if (caught.error) {
        reported.insert(fault.hit);
        EXPECT_THAT(caught,
                    AllOf(Says(file.native()), Says(std::generic_category().message(cause))));
      } else {
        // These calls are hints, have a way around them, or look for leftovers.
        EXPECT_THAT(fault.hit, AnyOf("", "fchown", "writeback", "close", "access", "open", "link",
                                     "stat", "list"));
      }
      const bool is_new = !caught.error || testing::Value(caught, Says("new file is in place"));
      EXPECT_EQ(dir.names().size(), is_new || replace ? 1U : 0U);
      if (is_new || replace) {
        EXPECT_EQ(version_in(file), is_new ? 2 : 1);
      }
      if (fault.hit.empty()) return reported;
    }
  }

  TempDir dir;
  std::filesystem::path file = dir / "state.nestbuf";
};

TEST_F(InjectedFault, EachCallOfASaveFailsInTurn) {
  for (const int cause : {ENOSPC, EDQUOT, EIO, EMFILE}) {
    EXPECT_THAT(fail_each_call(cause, 100, true),
                IsSupersetOf({"close", "fchmod", "fremovexattr", "fstat", "fsync", "listxattr",
                              "open", "readlink", "rename", "stat", "write"}));
  }
}

TEST_F(InjectedFault, EachCallOfAFirstSaveFailsInTurn) {
  EXPECT_THAT(fail_each_call(ENOSPC, 100, false), IsSupersetOf({"write", "fsync", "rename"}));
}

TEST_F(InjectedFault, EachCallOfALargeSaveOnTwoThreadsFailsInTurn) {
  EXPECT_THAT(fail_each_call(EIO, 2 * kThreadedBytes, true), IsSupersetOf({"write", "fsync"}));
}

TEST_F(InjectedFault, AnInterruptedOrShortCallChangesNothing) {
  const auto state = version(2);
  for (const int verdict : {EINTR, FaultyFileSystem::kShort}) {
    for (std::size_t number = 0;; ++number) {
      NthCall fault = {number, verdict};
      EXPECT_EQ(save_with(std::ref(fault), state).message(), "") << fault.hit;
      EXPECT_EQ(version_in(file), 2) << fault.hit;
      if (fault.hit.empty()) break;
    }
  }
  EXPECT_EQ(save_with(every("write", FaultyFileSystem::kShort), state).message(), "");
  EXPECT_EQ(version_in(file), 2);
}

TEST_F(InjectedFault, ADiskThatFillsUpWithinAWriteIsReported) {
  int writes = 0;
  const auto rule = [&](std::string_view call) {
    if (call != "write" || ++writes < 2) return 0;
    return writes == 2 ? FaultyFileSystem::kShort : ENOSPC;
  };
  EXPECT_THAT(save_with(rule, version(2)), Says("cannot write: No space left"));
  EXPECT_EQ(version_in(file), 1);
  EXPECT_THAT(dir.names(), ElementsAre("state.nestbuf"));
}

TEST_F(InjectedFault, AFailedCleanupDoesNotHideTheFirstError) {
  const auto rule = [](std::string_view call) {
    return call == "write" ? ENOSPC : call == "unlink" || call == "close" ? EIO : 0;
  };
  EXPECT_THAT(save_with(rule, version(2)), Says("No space left"));
  EXPECT_EQ(version_in(file), 1);
}

TEST_F(InjectedFault, AFileSystemWithoutModesOrFolderSyncsStillSaves) {
  int syncs = 0;
  const auto rule = [&](std::string_view call) {
    if (call == "fsync") return ++syncs == 2 ? EINVAL : 0;
    return call == "fchmod" || call == "fchown" ? EPERM : 0;
  };
  EXPECT_EQ(save_with(rule, version(2)).message(), "");
  EXPECT_EQ(version_in(file), 2);
}

TEST_F(InjectedFault, AFileSystemWithoutLinksOrAttributesStillSaves) {
  const auto rule = [](std::string_view call) {
    return call == "link" ? EPERM : call.ends_with("xattr") ? ENOTSUP : 0;
  };
  EXPECT_EQ(save_with(rule, version(2, 2 * kThreadedBytes)).message(), "");
  EXPECT_EQ(version_in(file), 2);
  EXPECT_THAT(dir.names(), ElementsAre("state.nestbuf"));
}

TEST_F(InjectedFault, AFileCutOffAtAnyMomentOfAVerifyOrLoadIsAnError) {
  for (const bool only_verify : {true, false}) {
    int calls = 0;
    for (int moment = 0; moment <= calls; ++moment) {
      save(file, version(1, 3 << 20), {.durable = false});
      const Reader reader = open(file, {.threads = 1});
      calls = 0;
      const FaultyFileSystem cutter([&](std::string_view call) {
        EXPECT_EQ(call, "pread");
        if (calls++ == moment) std::filesystem::resize_file(file, 5000);
        return 0;
      });
      const Caught caught =
          error_of([&] { only_verify ? reader.verify() : static_cast<void>(reader.load()); });
      if (moment < calls) {
        EXPECT_THAT(caught, Says("cut off while it was open"));
      }
    }
  }
}

TEST_F(InjectedFault, EachCallOfAReadFailsInTurn) {
  save(file, version(1, 3 << 19), {.durable = false});
  std::set<std::string> reported;
  for (const int verdict : {EIO, EINTR, FaultyFileSystem::kShort}) {
    for (std::size_t number = 0;; ++number) {
      NthCall fault = {number, verdict};
      const FaultyFileSystem faulty(std::ref(fault));
      const Caught caught = error_of<IoError>([&] {
        const Reader reader = open(file);
        EXPECT_EQ(version_of(reader.load()), 1);
        EXPECT_EQ(version_of(reader.mapped()), 1);
        EXPECT_EQ(version_of(reader.deferred()), 1);
      });
      EXPECT_EQ(faulty.open_files(), 0);
      if (caught.error) {
        EXPECT_THAT(caught, Says(file.native()));
        EXPECT_TRUE(verdict == EIO || fault.hit == "mmap") << fault.hit;
        reported.insert(fault.hit);
      }
      if (fault.hit.empty()) break;
    }
  }
  EXPECT_THAT(reported, ElementsAre("fstat", "mmap", "open", "pread"));
}

TEST_F(InjectedFault, APowerCutLeavesTheOldOrTheNewFile) {
  save(file, version(1), {.durable = false});
  std::set<std::int64_t> found;
  PowerCut disk(dir.path(),
                [&](const auto& root) { found.insert(version_in(root / "state.nestbuf")); });
  save(file, version(2));
  EXPECT_THAT(found, ElementsAre(1, 2));
  found.clear();
  disk.cut();
  EXPECT_THAT(found, ElementsAre(2));
}

TEST_F(InjectedFault, ASaveThroughASymlinkSurvivesAPowerCutWhereItsTargetIs) {
  const TempDir links;
  std::filesystem::create_symlink(file, links / "latest");
  bool saved = false;
  PowerCut disk(dir.path(), [&](const auto& root) {
    if (saved || exists(root / "state.nestbuf")) {
      EXPECT_EQ(version_in(root / "state.nestbuf"), 1);
    }
  });
  save(links / "latest", version(1));
  saved = true;
  disk.cut();
}

// This also shows that the model does drop what was not synced.
TEST_F(InjectedFault, APowerCutCanLoseASaveThatIsNotDurableButNeverSilently) {
  save(file, version(1), {.durable = false});
  int refusals = 0;
  PowerCut disk(dir.path(), [&](const auto& root) {
    const auto read = [&] { EXPECT_THAT(version_in(root / "state.nestbuf"), AnyOf(1, 2)); };
    if (error_of<CorruptError>(read).error) ++refusals;
  });
  save(file, version(2), {.durable = false});
  disk.cut();
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace nestbuf::test
