// What may stand at the path of a save: links, modes, and things that are no file.

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include "faults/faulty_file_system.hpp"
#include "faults/states.hpp"
#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kNobody = 65534;

class SaveTarget : public testing::Test {
 public:
  ~SaveTarget() override { ::umask(old_umask); }

 protected:
  static struct stat status_of(const fs::path& path) {
    struct stat status{};
    EXPECT_EQ(::stat(path.c_str(), &status), 0);
    return status;
  }
  static mode_t mode_of(const fs::path& path) { return status_of(path).st_mode & ALLPERMS; }
  static Caught save_error(const fs::path& path) {
    return error_of([&] { save(path, version(2)); });
  }

  mode_t old_umask = ::umask(027);
  TempDir dir;
  fs::path file = dir / "state.nestbuf";
};

TEST_F(SaveTarget, ANewFileGetsTheModeOfTheUmask) {
  save(file, version(1));
  EXPECT_EQ(mode_of(file), 0640U);
}

TEST_F(SaveTarget, AnOldFileKeepsItsMode) {
  save(file, version(1));
  for (const mode_t mode : {0600U, 0666U, 0604U, 0751U}) {
    ASSERT_EQ(::chmod(file.c_str(), mode), 0);
    save(file, version(mode));
    EXPECT_EQ(mode_of(file), mode);
    EXPECT_EQ(version_in(file), mode);
  }
}

TEST_F(SaveTarget, APrivateFileIsPrivateWhileItIsWritten) {
  save(file, version(1));
  ASSERT_EQ(::chmod(file.c_str(), 0600), 0);
  const FaultyFileSystem watcher([&](std::string_view) {
    for (const std::string& name : dir.names()) EXPECT_EQ(mode_of(dir / name), 0600U);
    return 0;
  });
  save(file, version(2));
}

TEST_F(SaveTarget, RootLeavesAFileToItsOwner) {
  save(file, version(1));
  if (::chown(file.c_str(), kNobody, kNobody) != 0) GTEST_SKIP() << "only root gives files away";
  save(file, version(2));
  EXPECT_EQ(status_of(file).st_uid, kNobody);
  EXPECT_EQ(status_of(file).st_gid, kNobody);
}

TEST_F(SaveTarget, SymlinksAreFollowedAndKept) {
  fs::create_directory(dir / "links");
  fs::create_symlink("../state.nestbuf", dir / "links/relative");
  fs::create_symlink(dir / "links/relative", dir / "absolute");
  save(dir / "absolute", version(1));  // It still dangles.
  ASSERT_EQ(::chmod(file.c_str(), 0604), 0);
  save(dir / "absolute", version(2));
  EXPECT_EQ(version_in(file), 2);
  EXPECT_EQ(mode_of(file), 0604U);
  EXPECT_TRUE(fs::is_symlink(dir / "absolute") && fs::is_symlink(dir / "links/relative"));
}

TEST_F(SaveTarget, AnotherHardLinkKeepsTheOldState) {
  save(file, version(1));
  fs::create_hard_link(file, dir / "backup");
  save(file, version(2));
  EXPECT_EQ(version_in(dir / "backup"), 1);
}

TEST_F(SaveTarget, WhatIsNoFileIsRefusedAndLeftAlone) {
  fs::create_directory(dir / "folder");
  fs::create_symlink("loop", dir / "loop");
  ASSERT_EQ(::mkfifo((dir / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(save_error(dir / "folder"), Says("folder: cannot replace: Is a directory"));
  EXPECT_THAT(save_error(dir / "loop"), Says("loop: cannot write: Too many levels"));
  EXPECT_THAT(save_error(dir / "pipe"), Says("pipe: cannot replace a pipe"));
  EXPECT_THAT(error_of([&] { return load(dir / "pipe"); }), Says("pipe: cannot read a pipe"));
  EXPECT_THAT(save_error(dir / "absent/state"), Says("its folder: No such file or directory"));
  EXPECT_THAT(save_error(""), Says("empty"));
  EXPECT_THAT(save_error(dir / std::string("a\0b", 3)), Says("null byte"));
  EXPECT_THAT(dir.names(), testing::ElementsAre("folder", "loop", "pipe"));
}

TEST_F(SaveTarget, TheLongestNameWorks) {
  save(dir / std::string(NAME_MAX, 'n'), version(1));
  EXPECT_EQ(version_in(dir / std::string(NAME_MAX, 'n')), 1);
}

TEST_F(SaveTarget, AReadOnlyFolderIsReported) {
  save(file, version(1));
  ASSERT_EQ(::chmod(file.c_str(), 0666), 0);
  ASSERT_EQ(::chmod(dir.path().c_str(), 0555), 0);
  EXPECT_TRUE(Child([&](const Child&) {
                ASSERT_EQ(::chdir(dir.path().c_str()), 0);
                // Modes do not bind root.
                ASSERT_TRUE(::geteuid() != 0 || ::setuid(kNobody) == 0);
                EXPECT_THAT(
                    save_error("state.nestbuf"),
                    testing::AllOf(Says("state.nestbuf: cannot"), Says("Permission denied")));
                EXPECT_EQ(version_in("state.nestbuf"), 1);
              }).succeeds());
  EXPECT_THAT(dir.names(), testing::ElementsAre("state.nestbuf"));
  ASSERT_EQ(::chmod(dir.path().c_str(), 0700), 0);
}

}  // namespace
}  // namespace nestbuf::test
