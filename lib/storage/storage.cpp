#include "storage/storage.hpp"

#include <string_view>

#include "nestbuf/error.hpp"
#include "storage/file_system.hpp"

namespace nestbuf::detail {
namespace {

std::string_view without_last_slashes(std::string_view path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

}  // namespace

void Storage::share(const std::string& from, const std::string& /*to*/, bool /*durable*/) {
  throw IoError(label(from), "link", std::make_error_code(std::errc::not_supported));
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

std::string Location::name() const {
  const std::string_view whole = without_last_slashes(path);
  return std::string(whole.substr(whole.rfind('/') + 1));
}

}  // namespace nestbuf::detail
