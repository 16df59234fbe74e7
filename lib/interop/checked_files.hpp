#pragma once

// Checksums for files whose own formats have none, such as those of a trainer's checkpoint. They
// are a `nestbuf.Files` record in a file of the same folder. docs/format.md has its layout.

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/store.hpp"
#include "nestbuf/checkpoint.hpp"
#include "nestbuf/digest.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

inline constexpr const char* kChecksumsName = "checksums.nestbuf";

/// Reads these files of the folder, and replaces its checksums with theirs. The name of a file in
/// an inner folder has `/` in it.
void write_checksums(const Location& folder, std::span<const std::string> names,
                     const SaveOptions& options);

/// The files that a folder has checksums for. Thread-safe. A file that is missing or has changed
/// gives a `CorruptError` that names it.
class CheckedFiles {
 public:
  /// Reads the checksums, and no other file.
  CheckedFiles(Location folder, LoadOptions options);

  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] std::uint64_t total_size() const noexcept;

  /// Checks every byte of one file, or of all, in bounded memory.
  void verify(const std::string& name, const Progress& progress) const;
  void verify() const;

  /// The folder, in a read-only storage that checks whatever is read from it.
  [[nodiscard]] Location checked_folder() const;
  /// Adds to a model that was read from `checked_folder`: verifying all of it verifies all files.
  [[nodiscard]] std::shared_ptr<const Store> around(std::shared_ptr<const Store> model) const;

  /// Each read checks the chunks that it touches.
  [[nodiscard]] std::shared_ptr<const Input> open(const std::string& name) const;

 private:
  struct File {
    std::uint64_t size = 0;
    std::vector<Digest> chunks;
  };

  Location folder_;
  LoadOptions options_;
  std::map<std::string, File> files_;
};

}  // namespace nestbuf::detail
