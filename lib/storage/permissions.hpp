#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>

#include "storage/file_system.hpp"

namespace nestbuf::detail {

/// What a file hands on to the one that replaces it: its owner, group, mode, ACL, security label
/// and `user.*` attributes. Throws `IoError`, which names the file as `name`.
class Permissions {
 public:
  Permissions(const std::filesystem::path& file, const struct stat& status, std::string name);

  /// Gives them to a file of ours. Where the system does not allow all of that, access is taken
  /// away until nobody gains any.
  void apply(const FileHandle& file) const;

 private:
  [[nodiscard]] bool set(const FileHandle& file, const std::string& attribute,
                         const std::string& value) const;
  [[nodiscard]] bool allowed(int result) const;

  std::string name_;
  struct stat status_;
  std::map<std::string, std::string> attributes_;
};

/// Throws `IoError` for `name` if the user may not open this existing file for writing.
void expect_writable(const std::filesystem::path& file, const std::string& name);

}  // namespace nestbuf::detail
