#pragma once

// Reading and writing JSON and safetensors. docs/command.md says what each format holds.
// All of these are thread-safe, and their errors name the file.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "nestbuf/checkpoint.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf {

enum class FileFormat : std::uint8_t {
  nestbuf,
  json,
  safetensors,
  safetensors_index,  ///< Several safetensors files, and the JSON file that lists them.
};

/// What a file holds.
struct Document {
  Nest<Value> state;
  Metadata metadata = {};
  /// Set by `import_file`: the format, and the bytes of all the files that it opened.
  FileFormat format = FileFormat::nestbuf;
  std::uint64_t file_size = 0;
};

/// `open` and `Reader::deferred` in one call, for `export_file`. Unless the format is given, a
/// file's name and content must agree on it. Tensors keep their file open: `Tensor::clone` reads
/// one into memory. Throws what `load` throws.
[[nodiscard]] NESTBUF_API Document import_file(const std::filesystem::path& file,
                                               const LoadOptions& options = {},
                                               std::optional<FileFormat> format = {});

struct ExportOptions {
  /// By default, what the ending of the file's name says.
  std::optional<FileFormat> format = std::nullopt;
  /// Approximate or leave out what the format cannot hold, rather than refuse it.
  bool lossy = false;
  /// The most bytes of JSON or safetensors, which write out all that a `.nestbuf` file shares.
  /// By default 256 MiB plus 64 times `Document::file_size`, or no limit if that is 0.
  /// A compressed file counts as if it were not.
  std::optional<std::uint64_t> max_output = std::nullopt;
  /// The most bytes of tensors in one shard. A larger tensor gets a shard of its own.
  std::uint64_t max_shard_size = 5'000'000'000;
  /// These are as in `SaveOptions`.
  bool durable = true;
  unsigned threads = 0;
  Limits limits = {};
  Progress progress = {};
  /// Once the file is written, remove the same model in its other form: `model.safetensors` beside
  /// `model.safetensors.index.json`, or the reverse. Without this, such a file is a `UsageError`
  /// unless it holds the same tensors.
  bool replace = false;
  /// As in `SaveOptions`. For any format but `.nestbuf`, either is a `UsageError`.
  bool compress = false;
  std::optional<Nest<Value>> base = std::nullopt;
};

/// Replaces `file` atomically, as `save` does, streaming the tensors. An index and its shards are
/// replaced as a whole, and the shards that this supersedes are removed.
///
/// Returns a printable line for each kind of thing that the file does not keep. Before anything is
/// written, throws `UsageError` with the path of what the format cannot hold, or `LimitError`.
NESTBUF_API std::vector<std::string> export_file(const std::filesystem::path& file,
                                                 const Document& document,
                                                 const ExportOptions& options = {});

}  // namespace nestbuf
