#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "storage/input.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// Named objects, such as the files of a disk or the objects of a bucket. A path is names joined
/// by `/`. Any thread may call any function, and each throws `IoError` if it fails.
class Storage {
 public:
  /// How `write` treats the name that it is given.
  enum class Put : std::uint8_t {
    /// Nobody else uses the name, so the object may be visible before it is complete.
    unique,
    /// The object appears whole, and only if the name is free. Of two rivals, one succeeds.
    exclusive,
  };
  /// Gives an object's bytes to a sink, in order.
  using Fill = std::function<void(Sink&)>;

  virtual ~Storage() = default;

  /// The names directly in a folder, in no order. None if there is no such folder.
  [[nodiscard]] virtual std::vector<std::string> list(const std::string& folder) const = 0;
  /// Null if there is no such object.
  [[nodiscard]] virtual std::shared_ptr<const Input> open(const std::string& path) const = 0;
  /// Stores an object, with any folders above it. Returns false if an exclusive name was taken.
  /// If `fill` throws, nothing stays. With `durable`, the object then survives a power cut.
  virtual bool write(const std::string& path, const Fill& fill, Put put, bool durable) = 0;
  /// Removes an object, a link or an empty folder. A folder that holds anything stays, and a name
  /// that is not there is no error.
  virtual void remove(const std::string& path) = 0;

  /// Gives an object a second, unique name without moving its bytes. By default it throws.
  virtual void share(const std::string& from, const std::string& to, bool durable);
  /// Makes the removals from a folder survive a power cut.
  virtual void sync(const std::string& /*folder*/) {}
  /// Keeps other lockers out of a folder for as long as the result lives, and throws if one is in.
  /// Null where there are no locks.
  [[nodiscard]] virtual std::shared_ptr<void> lock(const std::string& /*folder*/,
                                                   bool /*durable*/) {
    return nullptr;
  }
  /// Whether a name only points to an object or folder that lies elsewhere.
  [[nodiscard]] virtual bool is_link(const std::string& /*path*/) const { return false; }
  /// Whether requests are cheap, and each open object uses up a file descriptor.
  [[nodiscard]] virtual bool is_local() const noexcept { return false; }
  /// A path as messages show it, without any secret that it holds.
  [[nodiscard]] virtual std::string label(const std::string& path) const { return path; }
};

/// This machine's files, by their ordinary paths.
[[nodiscard]] std::shared_ptr<Storage> local_storage();

/// An object or folder of a storage.
struct Location {
  std::shared_ptr<Storage> storage;
  std::string path;

  /// Throws `UsageError` for a name with a null byte.
  [[nodiscard]] static Location local(const std::filesystem::path& path);

  [[nodiscard]] Location operator/(const std::string& name) const;
  [[nodiscard]] Location parent() const;
  /// The last name in the path.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string label() const { return storage->label(path); }

  [[nodiscard]] std::vector<std::string> list() const { return storage->list(path); }
  [[nodiscard]] std::shared_ptr<const Input> open() const { return storage->open(path); }
  void remove() const { storage->remove(path); }
};

}  // namespace nestbuf::detail
