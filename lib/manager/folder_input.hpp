#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "storage/input.hpp"

namespace nestbuf::detail {

/// A folder to read from, on a disk or elsewhere. Any thread may call the functions. They take a
/// path relative to the folder, which is empty for the folder itself.
struct FolderInput {
  std::filesystem::path name;  // For messages.
  /// In no order. None if there is no such folder.
  std::function<std::vector<std::string>(const std::string&)> list;
  /// Null if there is no such file.
  std::function<std::shared_ptr<const Input>(const std::string&)> open;
  /// Whether an open file uses up a file descriptor.
  bool is_local = false;

  [[nodiscard]] static FolderInput local(const std::filesystem::path& folder);
  [[nodiscard]] FolderInput subfolder(const std::string& inner) const;
};

}  // namespace nestbuf::detail
