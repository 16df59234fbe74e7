#pragma once

// The safetensors files of one model in a folder. Loaders know a model by its stem: `model` stands
// for `model.safetensors`, or else for `model.safetensors.index.json` and the shards that it lists.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "nestbuf/checkpoint.hpp"
#include "storage/file_system.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

/// Every call looks at the folder anew, and throws `IoError` if it cannot. Names are those within
/// the folder.
class ModelFiles {
 public:
  using Names = std::set<std::string>;

  /// While it lives, no other export is halfway through a change to the folder, if that can be
  /// locked. Whoever changes the folder, or judges it by several of its names, takes a turn.
  /// In a store the lock is an object, and a holder that keeps it for a minute counts as dead.
  class Turn {
   public:
    /// While it waits it reports `done` bytes to `progress`, which may throw to give up.
    Turn(const ModelFiles& model, const Progress& progress, std::uint64_t done);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    [[nodiscard]] std::string holder() const;

    FileHandle folder_;
    Location lock_;  // In a store.
    std::string tag_;
  };

  /// `target` is the model's index or single file, which need not exist.
  explicit ModelFiles(const Location& target);

  [[nodiscard]] const Location& place() const noexcept { return folder_; }
  [[nodiscard]] bool is_local() const noexcept { return folder_.storage->is_local(); }
  /// Of a local folder.
  [[nodiscard]] std::filesystem::path folder() const { return folder_.path; }
  [[nodiscard]] const std::string& target() const noexcept { return target_; }
  /// `model-00001-of-00003.safetensors`, with `.TAG` before the ending if there is a tag.
  [[nodiscard]] std::string shard_name(std::size_t nth, std::size_t count,
                                       std::string_view tag = {}) const;
  /// An empty object that an export to a store has while it uploads. It is named as a shard is, so
  /// a `sweep` removes it, before any of that export's shards.
  [[nodiscard]] std::string marker_name(std::string_view tag) const;
  [[nodiscard]] bool is_marker(std::string_view name) const;
  /// A random tag, for shards whose usual names are still taken.
  [[nodiscard]] static std::string new_tag();

  /// The files that a loader could take for this model in place of the target: the single file
  /// beside an index, or the index beside a single file.
  [[nodiscard]] Names rivals() const;
  /// If there is no target yet: shards of its name that no index lists, which may be a model too.
  [[nodiscard]] Names shards_without_index() const;
  /// The shards of this index. None if it is missing or is no index.
  [[nodiscard]] Names listed_by(const std::string& index) const;
  /// The shards of all the folder's indexes, the target among them.
  [[nodiscard]] Names in_use() const;

  [[nodiscard]] bool has(const std::string& name) const;
  /// Removes those of `superseded`, and of the files named as this model's shards are, that no
  /// index lists.
  void sweep(const Names& superseded) const;
  /// Removes the `rivals` and their shards.
  void remove_rivals(bool durable) const;
  void sync() const;

 private:
  [[nodiscard]] std::vector<std::string> list() const;
  [[nodiscard]] bool is_shard_name(std::string_view name) const;
  void remove(const std::string& name) const;

  Location folder_;
  std::string target_;
  std::string stem_;
};

}  // namespace nestbuf::detail
