#include "interop/model_files.hpp"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/file.h>

#include <algorithm>
#include <chrono>
#include <random>
#include <thread>

#include "core/bytes.hpp"
#include "interop/formats.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/error.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {
namespace {

constexpr const char* kExportLock = ".nestbuf-export.lock";
constexpr auto kLongestTurn = std::chrono::minutes(1);

std::string zero_padded(std::size_t number, std::size_t width) {
  const std::string digits = std::to_string(number);
  return std::string(width - std::min(digits.size(), width), '0') + digits;
}

}  // namespace

ModelFiles::ModelFiles(const Location& target)
    : folder_(target.storage->is_local() ? Location::local(absolute_name(target.path).parent_path())
                                         : target.parent()),
      target_(std::filesystem::path(target.path).filename()),
      stem_(model_stem(target.path)) {}

std::string ModelFiles::shard_name(std::size_t nth, std::size_t count, std::string_view tag) const {
  return stem_ + '-' + zero_padded(nth + 1, 5) + "-of-" + zero_padded(count, 5) +
         (tag.empty() ? "" : ".") + std::string(tag) + ".safetensors";
}

std::string ModelFiles::marker_name(std::string_view tag) const {
  return stem_ + "-00000-of-00000." + std::string(tag) + ".safetensors";
}

bool ModelFiles::is_marker(std::string_view name) const {
  return is_shard_name(name) && name.starts_with(stem_ + "-00000-of-00000.new");
}

std::string ModelFiles::new_tag() { return "new" + zero_padded(std::random_device()(), 10); }

bool ModelFiles::is_shard_name(std::string_view name) const {
  if (!name.starts_with(stem_)) return false;
  const std::string shape = with_zeros_for_digits(name.substr(stem_.size()));
  return shape == "-00000-of-00000.safetensors" ||
         shape == "-00000-of-00000.new0000000000.safetensors";
}

std::vector<std::string> ModelFiles::list() const {
  if (!is_local()) return folder_.list();
  std::vector<std::string> names;
  // Writing says better what is wrong with a missing folder, and may work in an unreadable one.
  if (retry([&] { return file_system().list(folder_.path.c_str(), names); }) != 0 &&
      errno != ENOENT && errno != ENOTDIR && errno != EACCES) {
    throw_errno(folder_.path, "list");
  }
  return names;
}

ModelFiles::Names ModelFiles::rivals() const {
  const auto format = format_of_name(target_);
  if (format != FileFormat::safetensors && format != FileFormat::safetensors_index) return {};
  const FileFormat other =
      format == FileFormat::safetensors ? FileFormat::safetensors_index : FileFormat::safetensors;
  Names found;
  for (const std::string& name : list()) {
    if (format_of_name(name) == other && model_stem(name) == stem_) found.insert(name);
  }
  return found;
}

ModelFiles::Names ModelFiles::listed_by(const std::string& index) const {
  try {
    return shard_names(import_json(*(folder_ / index).open_existing(), {}));
  } catch (const IoError& error) {
    if (error.cause() != std::errc::no_such_file_or_directory) throw;
    return {};
  } catch (const Error&) {
    return {};
  }
}

ModelFiles::Names ModelFiles::in_use() const {
  Names names = has(target_) ? listed_by(target_) : Names();
  for (const std::string& name : list()) {
    if (name != target_ && ::fnmatch("*.json", name.c_str(), FNM_CASEFOLD) == 0) {
      names.merge(listed_by(name));
    }
  }
  return names;
}

ModelFiles::Names ModelFiles::shards_without_index() const {
  Names found;
  if (has(target_)) return found;
  for (const std::string& name : list()) {
    // Beside a marker, any shard is what an unfinished export has left. A tagged one always is.
    if (is_marker(name)) return {};
    if (is_shard_name(name) && name.size() == shard_name(0, 0, "").size()) found.insert(name);
  }
  if (found.empty()) return found;
  for (const std::string& name : in_use()) found.erase(name);
  return found;
}

bool ModelFiles::has(const std::string& name) const {
  if (!is_local()) return std::ranges::count(list(), name) != 0;
  const std::filesystem::path file = folder() / name;
  struct stat status{};
  if (retry([&] { return file_system().lstat(file.c_str(), &status); }) == 0) return true;
  if (errno != ENOENT) throw_errno(file, "write");
  return false;
}

void ModelFiles::remove(const std::string& name) const {
  if (!is_local()) {
    (folder_ / name).remove();
    return;
  }
  const std::filesystem::path file = folder() / name;
  if (retry([&] { return file_system().unlink(file.c_str()); }) != 0 && errno != ENOENT) {
    throw_errno(file, "remove this file, which the new export supersedes");
  }
}

void ModelFiles::sweep(const Names& superseded) const {
  const Names kept = in_use();
  const std::vector<std::string> names = list();
  for (const std::string& name : Names(names.begin(), names.end())) {
    const bool was_shard =
        superseded.contains(name) && format_of_name(name) == FileFormat::safetensors;
    if ((was_shard || is_shard_name(name)) && name != target_ && !kept.contains(name)) remove(name);
  }
  folder_.storage->abort_uploads(folder_.path,
                                 [&](const std::string& name) { return is_shard_name(name); });
}

// An index goes before its shards, so that it never lists one that is missing.
void ModelFiles::remove_rivals(bool durable) const {
  Names shards;
  for (const std::string& rival : rivals()) {
    shards.merge(listed_by(rival));
    remove(rival);
  }
  if (durable) sync();
  sweep(shards);
}

ModelFiles::Turn::Turn(const ModelFiles& model, const Progress& progress, std::uint64_t done) {
  const auto wait = [&](int milliseconds) {
    if (progress) progress(done, done);
    std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
  };
  if (model.is_local()) {
    if (!folder_.open(model.folder(), O_RDONLY | O_DIRECTORY)) return;
    while (retry([&] { return file_system().flock(folder_.fd(), LOCK_EX | LOCK_NB); }) != 0 &&
           errno == EWOULDBLOCK) {
      wait(10);
    }
    return;
  }
  lock_ = model.place() / kExportLock;
  tag_ = new_tag();
  const auto fill = [&](Sink& sink) { sink.write(as_bytes(tag_)); };
  std::string seen;
  auto since = std::chrono::steady_clock::now();
  while (!lock_.storage->write(lock_.path, fill, Storage::Put::exclusive, false)) {
    const auto now = std::chrono::steady_clock::now();
    if (const std::string before = std::exchange(seen, holder()); seen != before) since = now;
    if (seen == tag_) return;  // The client has repeated a request whose answer was lost.
    if (now - since > kLongestTurn) lock_.remove();
    wait(200);
  }
}

ModelFiles::Turn::~Turn() {
  // Closing is not enough if a child process has inherited the descriptor.
  if (folder_.fd() >= 0) file_system().flock(folder_.fd(), LOCK_UN);
  try {
    if (lock_.storage && holder() == tag_) lock_.remove();
  } catch (...) {
    // The next export waits until this one counts as dead.
  }
}

std::string ModelFiles::Turn::holder() const {
  const auto lock = lock_.open();
  std::string tag(lock ? std::min<std::uint64_t>(lock->size(), tag_.size()) : 0, ' ');
  if (!tag.empty()) lock->read(0, std::as_writable_bytes(std::span(tag)));
  return tag;
}

void ModelFiles::sync() const { folder_.storage->sync(folder_.path); }

}  // namespace nestbuf::detail
