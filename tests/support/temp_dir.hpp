#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace nestbuf::test {

/// A new, empty folder, removed with its contents on destruction.
class TempDir {
 public:
  TempDir() {
    std::string name = std::filesystem::temp_directory_path() / "nestbuf-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), name);
    }
    path_ = name;
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::filesystem::path operator/(const std::filesystem::path& name) const {
    return path_ / name;
  }

  /// What the folder holds directly, sorted.
  [[nodiscard]] std::vector<std::string> names() const {
    std::vector<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(path_)) {
      found.push_back(entry.path().filename());
    }
    std::ranges::sort(found);
    return found;
  }

 private:
  std::filesystem::path path_;
};

/// The first part in a step's folder, whatever its token.
inline std::filesystem::path part_in(const std::filesystem::path& step) {
  for (const auto& file : std::filesystem::directory_iterator(step)) {
    if (file.path().filename().native().starts_with("part-00000")) return file.path();
  }
  throw std::logic_error(step.native() + " has no part");
}

inline std::string read_file(const std::filesystem::path& file) {
  std::ifstream in;
  in.exceptions(std::ios::failbit);
  in.open(file, std::ios::binary);
  std::ostringstream bytes;
  bytes << in.rdbuf();
  return bytes.str();
}

inline void write_file(const std::filesystem::path& file, std::string_view bytes) {
  std::ofstream out;
  out.exceptions(std::ios::failbit | std::ios::badbit);
  out.open(file, std::ios::binary);
  out << bytes << std::flush;
}

}  // namespace nestbuf::test
