#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "storage/input.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

using nestbuf::Storage;

/// This machine's files, by their ordinary paths.
[[nodiscard]] std::shared_ptr<Storage> local_storage();

/// An object or folder of a storage.
struct Location {
  std::shared_ptr<Storage> storage;
  std::string path;

  /// Throws `UsageError` for a name with a null byte.
  [[nodiscard]] static Location local(const std::filesystem::path& path);
  /// Throws `UsageError` for a null storage.
  [[nodiscard]] static Location in(std::shared_ptr<Storage> storage, std::string path);

  [[nodiscard]] Location operator/(const std::string& name) const;
  [[nodiscard]] Location parent() const;
  /// The last name in the path.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string label() const { return storage->label(path); }

  [[nodiscard]] std::vector<std::string> list() const { return storage->list(path); }
  [[nodiscard]] std::shared_ptr<const Input> open() const;
  /// Throws `IoError` where `open` gives null.
  [[nodiscard]] std::shared_ptr<const Input> open_existing() const;
  [[noreturn]] void throw_missing() const;
  /// Writes the object with `Put::replace`.
  void replace(const Storage::Fill& fill, bool durable) const;
  void remove() const { storage->remove(path); }
};

}  // namespace nestbuf::detail
