#pragma once

// Saving and loading `.nestbuf` files. All of these are thread-safe.
//
// Reading throws `CorruptError` for damaged or malformed input, `LimitError` for input past a
// limit, and `IoError`. Each names the file, and the leaf or offset where there is one.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/storage.hpp"

namespace nestbuf {

/// UTF-8 text stored beside the state. It does not count in `structural_hash`.
using Metadata = std::map<std::string, std::string>;

/// Told now and then, on the calling thread, how many bytes of tensors are done.
/// Throw from it to cancel: the exception passes through, as after any other failure.
using Progress = std::function<void(std::uint64_t done, std::uint64_t total)>;

struct SaveOptions {
  Metadata metadata = {};
  /// Sync the file and its folder, so that the save survives a power cut. Without this, a save is
  /// still atomic for readers and when the process is killed.
  bool durable = true;
  /// The most threads to use; 0 for one per core. The bytes never depend on it.
  unsigned threads = 0;
  Limits limits = {};
  Progress progress = {};
  /// Compress tensors without loss. Every reader takes such a file, and no digest changes.
  bool compress = false;
  /// Write a delta: a compressed file that holds the differences to the tensors which this nest has
  /// at the same paths, with the same dtypes and dims. For a file, pass `open(file).deferred()`.
  /// Replacing a file that holds the base is a `UsageError`.
  std::optional<Nest<Value>> base = std::nullopt;
};

struct LoadOptions {
  /// Check the bytes of tensors against their checksums. All else is always checked.
  bool verify = true;
  /// The most threads to use; 0 for one per core.
  unsigned threads = 0;
  Limits limits = {};
  Progress progress = {};
  /// What a delta was saved against; other files ignore it. A reader shares its tensors, and checks
  /// each chunk when it is used: one that is missing or differs is a `UsageError` with the path.
  std::optional<Nest<Value>> base = std::nullopt;
};

namespace detail {
NESTBUF_API void save(const std::filesystem::path& file, View<const Value> state,
                      const SaveOptions& options);
NESTBUF_API void save(std::shared_ptr<Storage> storage, std::string path, View<const Value> state,
                      const SaveOptions& options);
NESTBUF_API void save(std::ostream& out, View<const Value> state, const SaveOptions& options);
[[nodiscard]] NESTBUF_API std::vector<std::byte> dumps(View<const Value> state,
                                                       const SaveOptions& options);
}  // namespace detail

/// Replaces `file` atomically: after any failure it is wholly old or wholly new. A symlink is
/// followed, and an existing file keeps its mode. The same state always gives the same bytes.
/// Tensors that are the same view (`Tensor::is_same`) are stored once, and come back shared.
///
/// Throws `UsageError` or `LimitError` before anything is written, or `IoError`. A name that ends
/// as another format's does, such as `.safetensors`, is a `UsageError`.
template <NestLike N>
void save(const std::filesystem::path& file, const N& state, const SaveOptions& options = {}) {
  Arena scratch;
  detail::save(file, detail::value_view(state, scratch), options);
}

/// `save`, to an object of your own storage. The storage's errors pass through.
template <NestLike N>
void save(std::shared_ptr<Storage> storage, std::string path, const N& state,
          const SaveOptions& options = {}) {
  Arena scratch;
  detail::save(std::move(storage), std::move(path), detail::value_view(state, scratch), options);
}

/// `save`, to a binary stream from its position on. It is flushed, but neither atomic nor synced.
/// Unless `threads` is 1, several threads write to it in turn. Throws `IoError` if it fails.
template <NestLike N>
void save(std::ostream& out, const N& state, const SaveOptions& options = {}) {
  Arena scratch;
  detail::save(out, detail::value_view(state, scratch), options);
}

/// The bytes that `save` would write.
template <NestLike N>
[[nodiscard]] std::vector<std::byte> dumps(const N& state, const SaveOptions& options = {}) {
  Arena scratch;
  return detail::dumps(detail::value_view(state, scratch), options);
}

/// Reads a whole file into memory that the result owns. Its tensors are contiguous, writable and
/// 64-byte aligned, and each keeps its own elements alive. Takes all that `open` takes.
[[nodiscard]] NESTBUF_API Nest<Value> load(const std::filesystem::path& file,
                                           const LoadOptions& options = {});
[[nodiscard]] NESTBUF_API Nest<Value> load(std::shared_ptr<Storage> storage, std::string path,
                                           const LoadOptions& options = {});

/// `load`, from all the rest of a binary stream, which is left at its end. One that cannot seek is
/// first read into memory. Unless `threads` is 1, several threads read from it in turn.
[[nodiscard]] NESTBUF_API Nest<Value> load(std::istream& in, const LoadOptions& options = {});

/// `load`, from the bytes of a `.nestbuf` file. The result does not borrow from them.
[[nodiscard]] NESTBUF_API Nest<Value> loads(std::span<const std::byte> bytes,
                                            const LoadOptions& options = {});

/// A structure by itself, with a checksum.
[[nodiscard]] NESTBUF_API std::vector<std::byte> dump_descriptor(const Structure& structure,
                                                                 const Limits& limits = {});
[[nodiscard]] NESTBUF_API Descriptor load_descriptor(std::span<const std::byte> bytes,
                                                     const Limits& limits = {});

}  // namespace nestbuf
