// Who may use a file after a save has replaced it. The kernel is the judge.

#include <gmock/gmock.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/xattr.h>

#include "faults/faulty_file_system.hpp"
#include "faults/states.hpp"
#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

constexpr uid_t kSaver = 61001;
constexpr uid_t kColleague = 61002;
constexpr uid_t kStranger = 61003;
constexpr gid_t kSaversGroup = 62001;
constexpr gid_t kFilesGroup = 62002;
constexpr gid_t kListedGroup = 62003;
constexpr const char* kAccessAcl = "system.posix_acl_access";

// Acts as another user while it lives.
class ActingAs {
 public:
  ActingAs(uid_t user, const std::vector<gid_t>& groups) {
    EXPECT_EQ(::setgroups(groups.size(), groups.data()), 0);
    EXPECT_EQ(::setegid(groups.front()), 0);
    EXPECT_EQ(::seteuid(user), 0);
  }
  ActingAs(const ActingAs&) = delete;
  ActingAs& operator=(const ActingAs&) = delete;
  ~ActingAs() { EXPECT_TRUE(::seteuid(0) == 0 && ::setegid(0) == 0 && ::setgroups(0, {}) == 0); }
};

class ReplacedFile : public testing::Test {
 protected:
  void SetUp() override {
    save(file, version(1), {.durable = false});
    if (::geteuid() != 0 || ::chown(file.c_str(), kSaver, kFilesGroup) != 0) {
      GTEST_SKIP() << "only root can act as other users";
    }
    if (!set_acl(file, kAccessAcl, 0666666)) GTEST_SKIP() << "there are no ACLs here";
    ASSERT_EQ(::removexattr(file.c_str(), kAccessAcl), 0);
    ASSERT_EQ(::chmod(dir.path().c_str(), 0777), 0);
  }

  // The octal digits are for the owner, the colleague, the group, the listed group, the mask and
  // the others.
  static bool set_acl(const std::filesystem::path& path, const char* kind, std::size_t digits) {
    struct {
      posix_acl_xattr_header header = {POSIX_ACL_XATTR_VERSION};
      std::array<posix_acl_xattr_entry, 6> entries = {{{ACL_USER_OBJ, 0, 0},
                                                       {ACL_USER, 0, kColleague},
                                                       {ACL_GROUP_OBJ, 0, 0},
                                                       {ACL_GROUP, 0, kListedGroup},
                                                       {ACL_MASK, 0, 0},
                                                       {ACL_OTHER, 0, 0}}};
    } acl;
    for (std::size_t i = 0; i < 6; ++i) {
      acl.entries[i].e_perm = static_cast<std::uint16_t>(digits >> (15 - 3 * i) & 7);
    }
    return ::setxattr(path.c_str(), kind, &acl, sizeof acl, 0) == 0;
  }

  // A bit for each of reading and writing, by two users with each mix of groups.
  [[nodiscard]] std::uint64_t rights() const {
    std::uint64_t bits = 0;
    for (unsigned mix = 0; mix < 16; ++mix) {
      std::vector<gid_t> groups = {62009};
      for (unsigned i = 0; i < 3; ++i) {
        if ((mix >> i & 1) != 0) groups.push_back(kSaversGroup + i);
      }
      const ActingAs user(mix < 8 ? kColleague : kStranger, groups);
      for (const int mode : {R_OK, W_OK}) {
        bits = bits << 1 | (detail::FileSystem().access(file.c_str(), mode) == 0 ? 1 : 0);
      }
    }
    return bits;
  }

  Caught save_as_user(const std::vector<gid_t>& groups) {
    const ActingAs user(kSaver, groups);
    return error_of([&] { save(file, version(2), {.durable = false}); });
  }

  TempDir dir;
  std::filesystem::path file = dir / "state.nestbuf";
};

TEST_F(ReplacedFile, GivesNobodyMoreRightsAndKeepsAllWhereItCan) {
  ASSERT_TRUE(set_acl(dir.path(), "system.posix_acl_default", 0777777));
  Random random(11);
  int saves = 0;
  for (int round = 0; round < 600; ++round) {
    const uid_t owner = random.one_in(3) ? kColleague : kSaver;
    const bool is_member = random.one_in(2);
    ASSERT_EQ(::chown(file.c_str(), owner, kFilesGroup), 0);
    const std::size_t digits = random.below(01000000) & 0666666;
    ASSERT_TRUE(set_acl(file, kAccessAcl, digits));
    ASSERT_TRUE(!random.one_in(3) || ::removexattr(file.c_str(), kAccessAcl) == 0);
    const std::uint64_t before = rights();
    if (!save_as_user({kSaversGroup, is_member ? kFilesGroup : kSaversGroup}).error) ++saves;
    const std::uint64_t after = rights();
    ASSERT_EQ(after & ~before, 0U) << "round " << round;
    ASSERT_TRUE(after == before || owner != kSaver || !is_member) << "round " << round;
  }
  EXPECT_GT(saves, 150);
}

TEST_F(ReplacedFile, MustBeWritable) {
  ASSERT_EQ(::chmod(file.c_str(), 0444), 0);
  EXPECT_THAT(save_as_user({kFilesGroup}), Says("state.nestbuf: cannot write: Permission denied"));
  EXPECT_EQ(version_in(file), 1);
  EXPECT_THAT(dir.names(), testing::ElementsAre("state.nestbuf"));
  save(file, version(3));  // Root may open it for writing.
  EXPECT_EQ(version_in(file), 3);
}

TEST_F(ReplacedFile, IsPrivateIfItsAclCannotBeKept) {
  ASSERT_TRUE(set_acl(file, kAccessAcl, 0604444));
  const FaultyFileSystem faulty(every("fsetxattr", EINVAL));
  save(file, version(2));
  EXPECT_EQ(rights(), 0U);
}

TEST_F(ReplacedFile, FollowsAChangeOfModeDuringTheSave) {
  const auto hide = [&](std::uint64_t, std::uint64_t) { ::chmod(file.c_str(), 0600); };
  save(file, version(2), {.progress = hide});
  EXPECT_EQ(rights(), 0U);
}

TEST_F(ReplacedFile, KeepsTheUsersAttributes) {
  const std::string note(300, 'n');
  if (::setxattr(file.c_str(), "user.note", note.data(), note.size(), 0) != 0) GTEST_SKIP();
  EXPECT_EQ(save_as_user({kSaversGroup}).message(), "");
  std::string kept(note.size(), ' ');
  ::getxattr(file.c_str(), "user.note", kept.data(), kept.size());
  EXPECT_EQ(kept, note);
}

}  // namespace
}  // namespace nestbuf::test
