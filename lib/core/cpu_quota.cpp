// The files are described in cgroups(7) and proc_pid_mountinfo(5).

#include "core/cpu_quota.hpp"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace nestbuf::detail {
namespace {

namespace fs = std::filesystem;

constexpr unsigned kNoQuota = UINT_MAX;

bool lists_cpu(const std::string& controllers) {
  return (',' + controllers + ',').find(",cpu,") != std::string::npos;
}

// The kernel writes a space, tab, newline or backslash in a mount's paths as three octal digits.
fs::path mount_path(std::string text) {
  for (auto at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 1)) {
    int code = '?';
    std::istringstream(text.substr(at + 1, 3)) >> std::oct >> code;
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

// A group without a quota has "max" in its place in version 2, and -1 in version 1.
unsigned quota_of_group(const fs::path& folder, bool version_2) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (version_2) {
    std::ifstream(folder / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kNoQuota;
  return static_cast<unsigned>(std::min<std::int64_t>(((quota - 1) / period) + 1, kNoQuota));
}

// A mount may show only a part of the hierarchy. In a container that part starts at its own group.
unsigned quota_in_mounts(const fs::path& root, const fs::path& group, bool version_2) {
  unsigned least = kNoQuota;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (version_2 ? type != "cgroup2" : (type != "cgroup" || !lists_cpu(fields.back()))) continue;
    const fs::path below = group.lexically_relative(mount_path(fields[3]));
    if (below.empty() || *below.begin() == "..") continue;
    fs::path folder = root / mount_path(fields[4]).relative_path();
    least = std::min(least, quota_of_group(folder, version_2));
    for (const fs::path& name : below) {
      least = std::min(least, quota_of_group(folder /= name, version_2));
    }
  }
  return least;
}

}  // namespace

std::optional<unsigned> cpu_quota(const std::filesystem::path& root) {
  unsigned least = kNoQuota;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(groups, number, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    const bool version_2 = number == "0";
    if (version_2 || lists_cpu(controllers)) {
      least = std::min(least, quota_in_mounts(root, group, version_2));
    }
  }
  return least == kNoQuota ? std::nullopt : std::optional(least);
}

}  // namespace nestbuf::detail
