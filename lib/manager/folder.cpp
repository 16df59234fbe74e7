#include "manager/folder.hpp"

#include <fcntl.h>

#include <algorithm>
#include <charconv>

#include "storage/file_system.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::string_view kStepPrefix = "step-";

std::string with_zeros(std::uint64_t number, std::size_t width) {
  const std::string digits = std::to_string(number);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

bool make_folder(const std::filesystem::path& folder) {
  return retry([&] { return file_system().mkdir(folder.c_str(), ACCESSPERMS); }) == 0;
}

std::optional<struct stat> status_of(const std::filesystem::path& path) {
  struct stat status{};
  if (retry([&] { return file_system().lstat(path.c_str(), &status); }) == 0) return status;
  if (errno != ENOENT) throw_errno(path.native(), "inspect");
  return std::nullopt;
}

}  // namespace

std::string part_name(std::size_t part) { return "part-" + with_zeros(part, 5) + ".nestbuf"; }

std::string step_name(std::uint64_t step) { return std::string(kStepPrefix) + with_zeros(step, 8); }

std::optional<std::uint64_t> parse_step_name(std::string_view name) {
  if (!name.starts_with(kStepPrefix)) return std::nullopt;
  std::uint64_t step = 0;
  std::from_chars(name.data() + kStepPrefix.size(), name.data() + name.size(), step);
  return step_name(step) == name ? std::optional(step) : std::nullopt;
}

std::string leftover_name(std::uint64_t step) { return temporary_name('.' + step_name(step)); }

bool is_leftover_name(std::string_view name) {
  return name.starts_with('.') && name.ends_with(".tmp") &&
         parse_step_name(name.substr(1, name.rfind('-') - 1));
}

std::vector<std::string> list_folder(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  if (retry([&] { return file_system().list(folder.c_str(), names); }) != 0 && errno != ENOENT) {
    throw_errno(folder.native(), "list");
  }
  return names;
}

std::vector<std::uint64_t> steps_among(const std::vector<std::string>& names) {
  std::vector<std::uint64_t> steps;
  for (const std::string& name : names) {
    if (const auto step = parse_step_name(name)) steps.push_back(*step);
  }
  std::ranges::sort(steps);
  return steps;
}

std::vector<std::uint64_t> list_steps(const std::filesystem::path& run) {
  return steps_among(list_folder(run));
}

bool is_present(const std::filesystem::path& path) { return status_of(path).has_value(); }

void make_folders(const std::filesystem::path& folder, bool durable) {
  if (is_present(folder)) return;
  make_folders(folder.parent_path(), durable);
  if (!make_folder(folder) && errno != EEXIST) throw_errno(folder.native(), "create");
  if (durable) sync_folder(folder.parent_path());
}

void sync_folder(const std::filesystem::path& folder, const char* action) {
  FileHandle handle;
  if (!handle.open(folder, O_RDONLY | O_DIRECTORY) || !handle.sync_folder()) {
    throw_errno(folder.native(), action);
  }
}

void rename_folder(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (retry([&] { return file_system().rename(from.c_str(), to.c_str()); }) != 0) {
    throw_errno(from.native(), "rename");
  }
}

void remove_tree(const std::filesystem::path& path) {
  const auto status = status_of(path);
  if (!status) return;
  const bool is_folder = S_ISDIR(status->st_mode);
  if (is_folder) {
    for (const std::string& name : list_folder(path)) remove_tree(path / name);
  }
  const auto remove = [&] {
    return is_folder ? file_system().rmdir(path.c_str()) : file_system().unlink(path.c_str());
  };
  if (retry(remove) != 0) throw_errno(path.native(), "remove");
}

TemporaryFolder::TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {
  if (!make_folder(path_)) throw_errno(path_.native(), "create");
}

TemporaryFolder::~TemporaryFolder() {
  try {
    if (!path_.empty()) remove_tree(path_);
  } catch (const std::exception&) {
    // An error is already on its way out, and the next sweep removes this.
  }
}

void TemporaryFolder::rename_to(const std::filesystem::path& name) {
  rename_folder(path_, name);
  path_.clear();
}

}  // namespace nestbuf::detail
