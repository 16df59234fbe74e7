#include "core/cpu_quota.hpp"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

#include "core/parallel.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

class CpuQuota : public testing::Test {
 protected:
  void put(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    write_file(root_ / name, text + '\n');
  }
  [[nodiscard]] std::optional<unsigned> quota() const { return detail::cpu_quota(root_.path()); }

 private:
  TempDir root_;
};

TEST_F(CpuQuota, IsTheLeastOfAGroupAndThoseAbove) {
  EXPECT_EQ(quota(), std::nullopt);
  put("proc/self/cgroup", "0::/pods/job:1");
  put("proc/self/mountinfo",
      "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
      "30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate");
  put("sys/fs/cgroup/pods/job:1/cpu.max", "max 100000");
  put("sys/fs/cgroup/pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(quota(), std::nullopt);
  put("sys/fs/cgroup/pods/job:1/cpu.max", "800000 100000");
  EXPECT_EQ(quota(), 8U);
  put("sys/fs/cgroup/pods/cpu.max", "250000 100000");
  EXPECT_EQ(quota(), 3U);
}

TEST_F(CpuQuota, CountsInAGroupNamespace) {
  put("proc/self/cgroup", "0::/");
  put("proc/self/mountinfo", "30 22 0:26 / /my\\040groups rw - cgroup2 cgroup2 rw");
  put("my groups/cpu.max", "1000 100000");
  EXPECT_EQ(quota(), 1U);
  for (const char* const text : {"", "100 0", "many", "99999999999999999999999 1"}) {
    put("my groups/cpu.max", text);
    EXPECT_EQ(quota(), std::nullopt) << text;
  }
}

TEST_F(CpuQuota, CountsInVersionOneWhereOnlyTheContainersGroupIsMounted) {
  put("proc/self/cgroup", "5:cpuset:/docker/c\n4:cpu,cpuacct:/docker/c/inner\n0::/");
  put("proc/self/mountinfo",
      "31 22 0:27 /docker/c /sets ro - cgroup cgroup rw,cpuset\n"
      "32 22 0:28 /docker/d /other ro - cgroup cgroup rw,cpu,cpuacct\n"
      "33 22 0:28 /docker/c /own ro master:9 - cgroup cgroup rw,cpu,cpuacct");
  for (const std::string folder : {"sets", "other", "own", "own/inner"}) {
    put(folder + "/cpu.cfs_period_us", "50000");
    put(folder + "/cpu.cfs_quota_us", folder.starts_with("own") ? "-1" : "50000");
  }
  EXPECT_EQ(quota(), std::nullopt);
  put("own/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(quota(), 4U);
  put("own/inner/cpu.cfs_quota_us", "100000");
  EXPECT_EQ(quota(), 2U);
}

TEST(DefaultThreads, FollowTheAffinity) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(static_cast<unsigned>(::sched_getcpu()), &one);
    ASSERT_EQ(::sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(detail::worker_count(0, 1 << 30), 1U);
    EXPECT_EQ(detail::worker_count(4, 1 << 30), 4U);
  }).join();
}

}  // namespace
}  // namespace nestbuf::test
