#include "storage/storage.hpp"

#include <string_view>

#include "nestbuf/error.hpp"
#include "storage/file_system.hpp"
#include "storage/prefetch.hpp"

void nestbuf::Storage::share(const std::string& from, const std::string& /*to*/, bool /*durable*/) {
  throw IoError(label(from), "link", std::make_error_code(std::errc::not_supported));
}

namespace nestbuf::detail {
namespace {

std::string_view without_last_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

}  // namespace

Location Location::in(std::shared_ptr<Storage> storage, std::string path) {
  if (!storage) throw UsageError("the storage is null");
  return {std::move(storage), std::move(path)};
}

Location Location::local(const std::filesystem::path& path) {
  check_file_name(path);
  return {local_storage(), path.native()};
}

Location Location::operator/(const std::string& name) const {
  return {storage, path.empty() || path.ends_with('/') ? path + name : path + '/' + name};
}

Location Location::parent() const {
  const std::string_view whole = without_last_slashes(path);
  return {storage, std::string(whole.substr(0, whole.rfind('/') + 1))};
}

std::shared_ptr<const Input> Location::open() const { return prefetchable(storage->open(path)); }

std::shared_ptr<const Input> Location::open_existing() const {
  if (auto input = open()) return input;
  throw_missing();
}

void Location::replace(const Storage::Fill& fill, bool durable) const {
  storage->write(path, fill, Storage::Put::replace, durable);
}

void Location::throw_missing() const {
  throw IoError(label(), "open", std::make_error_code(std::errc::no_such_file_or_directory));
}

std::string Location::name() const {
  const std::string_view whole = without_last_slashes(path);
  return std::string(whole.substr(whole.rfind('/') + 1));
}

}  // namespace nestbuf::detail
