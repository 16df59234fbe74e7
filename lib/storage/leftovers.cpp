#include "storage/leftovers.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <optional>
#include <random>
#include <string_view>
#include <vector>

#include "storage/file_system.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::string_view kLeftoverPrefix = ".nestbuf-";
constexpr std::string_view kLeftoverSuffix = ".tmp";
constexpr std::time_t kAbandonedAfterSeconds = std::time_t{24} * 60 * 60;
// On average, a save lists no more names than this.
constexpr std::int64_t kNamesPerSave = 128;
// The size of a folder of some 20,000 names. Even a process's first save seldom lists a larger one.
constexpr off_t kHugeFolder = off_t{1} << 20;

// Empty if it cannot be read. A stream is not used, since it would swallow a failed allocation.
std::string kernel_text(const char* path) {
  const int fd = ::open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return {};
  std::array<char, 1024> text{};
  const ssize_t size = ::read(fd, text.data(), text.size());
  ::close(fd);
  return {text.data(), size > 0 ? static_cast<std::size_t>(size) : 0};
}

// When the first process of our namespace started: the 20th field after its name.
std::string namespace_start() {
  const std::string status = kernel_text("/proc/1/stat");
  std::size_t at = status.rfind(')');
  for (int field = 0; field < 20 && at != std::string::npos; ++field) at = status.find(' ', at + 1);
  return at == std::string::npos ? "" : status.substr(at, status.find(' ', at + 1) - at);
}

// Differs between hosts, boots and containers. 0 if it cannot be told. It is not remembered, since
// a forked child may be in another namespace.
std::uint64_t system_number() {
  const std::string boot = kernel_text("/proc/sys/kernel/random/boot_id");
  struct stat pids{};
  std::array<char, 256> host{};
  if (boot.empty() || ::stat("/proc/self/ns/pid", &pids) != 0) return 0;
  ::gethostname(host.data(), host.size() - 1);  // Clones of a running machine share the rest.
  return std::hash<std::string>()(boot + host.data() + ' ' + std::to_string(pids.st_ino) +
                                  namespace_start());
}

// The numbers in a temporary file's name: three, or one if release 0.1 made it. Otherwise none.
std::vector<std::uint64_t> numbers_in(std::string_view name) {
  if (!is_temporary_name(name)) return {};
  std::vector<std::uint64_t> numbers;
  name.remove_prefix(kLeftoverPrefix.size() - 1);
  while (name.starts_with('-')) {
    const auto [end, error] =
        std::from_chars(name.data() + 1, name.data() + name.size(), numbers.emplace_back());
    if (error != std::errc()) return {};
    name.remove_prefix(static_cast<std::size_t>(end - name.data()));
  }
  if (name != kLeftoverSuffix || (numbers.size() != 1 && numbers.size() != 3)) return {};
  return numbers;
}

bool is_leftover(const std::filesystem::path& file, const std::vector<std::uint64_t>& numbers,
                 std::uint64_t system) {
  if (numbers.size() == 3 && system != 0 && numbers[0] == system) {
    return ::kill(static_cast<pid_t>(numbers[1]), 0) != 0 && errno == ESRCH;
  }
  struct stat status{};
  return file_system().lstat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         status.st_uid == ::geteuid() &&
         std::time(nullptr) - status.st_mtime > kAbandonedAfterSeconds;
}

// How many saves to this folder still pay for its last listing. Folders may share a count, which
// only delays a listing. A table of atomics needs no lock that a fork could leave held.
std::atomic<std::int64_t>& saves_to_skip(const std::filesystem::path& folder) {
  static constinit std::array<std::atomic<std::int64_t>, 1024> counts{};
  return counts[hash_value(folder) % counts.size()];
}

}  // namespace

// Not from a generator that is seeded once: forked processes would draw the same names.
std::string own_temporary_name() {
  std::random_device random;
  return std::string(kLeftoverPrefix) + std::to_string(system_number()) + '-' +
         std::to_string(::getpid()) + '-' +
         std::to_string(std::uint64_t{random()} << 32 | random()) + std::string(kLeftoverSuffix);
}

bool is_temporary_name(std::string_view name) {
  return name.starts_with(kLeftoverPrefix) && name.ends_with(kLeftoverSuffix);
}

void clear_leftovers(const std::filesystem::path& folder) {
  std::atomic<std::int64_t>& skips = saves_to_skip(folder);
  if (skips-- > 0) return;
  struct stat status{};
  if (file_system().stat(folder.c_str(), &status) != 0) return;
  if (status.st_size > kHugeFolder &&
      std::random_device()() % (status.st_size / kHugeFolder + 1) != 0) {
    skips = kHugeFolder / 64 / kNamesPerSave;
    return;
  }
  std::vector<std::string> names;
  if (file_system().list(folder.c_str(), names) != 0) return;
  skips = std::ssize(names) / kNamesPerSave;
  std::optional<std::uint64_t> system;
  for (const std::string& name : names) {
    const std::vector<std::uint64_t> numbers = numbers_in(name);
    if (numbers.empty()) continue;
    if (!system) system = system_number();
    if (is_leftover(folder / name, numbers, *system)) file_system().unlink((folder / name).c_str());
  }
}

}  // namespace nestbuf::detail
