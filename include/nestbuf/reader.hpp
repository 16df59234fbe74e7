#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "nestbuf/checkpoint.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf {
namespace detail {
class Store;
}

/// An open file or folder, or a subtree of one. Indexing reads nothing; `load`, `mapped` and
/// `verify` touch only the tensors of the subtree.
///
/// Copies share the file, and whatever a reader returns stays valid without it. A later `save` to
/// the same path does not affect it. Thread-safe. Throws what `load` throws, and `StructureError`
/// for a key that is not there.
class NESTBUF_API Reader {
 public:
  [[nodiscard]] const Descriptor& structure() const& noexcept { return structure_; }
  [[nodiscard]] Descriptor structure() const&& { return structure_; }
  /// The whole file's.
  [[nodiscard]] Metadata metadata() const;

  [[nodiscard]] Reader operator[](KeyView key) const { return at({key}); }
  [[nodiscard]] Reader at(const Path& path) const;

  /// Reads the subtree into memory that the result owns, as `nestbuf::load` does.
  [[nodiscard]] Nest<Value> load() const;

  /// The subtree, with tensors that point into a copy-on-write mapping of the file. Each is
  /// verified when first asked for. Writing to one never changes the file, but shows in other
  /// results of `mapped`. Truncating the file from outside kills the process with SIGBUS.
  /// Where there is no file to map, or it is compressed, this is `load`.
  [[nodiscard]] Nest<Value> mapped() const;

  /// The subtree, with deferred tensors: nothing is read until `Tensor::read` asks, and then only
  /// the chunks concerned, verified. Saving, hashing or comparing it streams.
  [[nodiscard]] Nest<Value> deferred() const;

  /// Checks every byte of the subtree's tensors, in bounded memory, whatever `LoadOptions::verify`
  /// says. At the root, that completes a check of every byte of the file. A delta needs no base for
  /// this; if it has one, that is checked too.
  void verify() const;
  /// False for safetensors and JSON. Their structure is validated, and `verify` finds out whether
  /// their tensors can be read, but nothing can tell whether an element has changed.
  [[nodiscard]] bool has_checksums() const noexcept;

 private:
  friend struct detail::Access;

  explicit Reader(std::shared_ptr<const detail::Store> store);

  std::shared_ptr<const detail::Store> store_;
  Descriptor structure_;
  Path path_;
  std::size_t first_leaf_ = 0;
};

/// Reads and validates the manifest, but no tensor. `options` apply to all of the reader's calls.
/// Also takes the folder of a step, or that of a run for its newest step (docs/folders.md), and a
/// safetensors file, an index of them, a model's folder or a `.json` file (docs/models.md).
[[nodiscard]] NESTBUF_API Reader open(const std::filesystem::path& file,
                                      const LoadOptions& options = {});

/// `open`, for an object or folder of your own storage. The storage's errors pass through.
[[nodiscard]] NESTBUF_API Reader open(std::shared_ptr<Storage> storage, std::string path,
                                      const LoadOptions& options = {});

/// `open`, over the bytes of a `.nestbuf` file, which the reader takes.
[[nodiscard]] NESTBUF_API Reader open_bytes(std::vector<std::byte> bytes,
                                            const LoadOptions& options = {});

}  // namespace nestbuf
