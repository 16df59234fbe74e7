#pragma once

// Where checkpoints are kept. Derive from `Storage` to keep them somewhere else than on this
// machine's disks, and pass it to `save`, `load`, `open` or `CheckpointManager`. docs/storage.md
// has an example.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nestbuf/detail/export.hpp"

namespace nestbuf {

/// An open object: bytes that can be read at any offset, from several threads at once. It should
/// go on giving the bytes that it had when it was opened, or else throw.
class NESTBUF_API Input {
 public:
  /// The bytes from `offset` on, and the memory that they are to fill.
  struct Range {
    std::uint64_t offset;
    std::span<std::byte> out;
  };

  virtual ~Input() = default;

  /// For messages. May be empty.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// As it was when opened.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Fills `out`. Throws `IoError`, or `CorruptError` if the input ends before that.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  /// Likewise fills every range. None may be empty.
  void read(std::span<const Range> ranges) const;

  /// How many bytes a load should ask for in one call. Override it if each request is costly.
  [[nodiscard]] virtual std::size_t batch_size() const noexcept { return 0; }
  /// With a `batch_size`: how many calls to have in flight, each on a thread of its own.
  [[nodiscard]] virtual unsigned concurrency() const noexcept { return 1; }

 protected:
  Input(std::string name, std::uint64_t size) : name_(std::move(name)), size_(size) {}

  /// Reads from a range that is in bounds and not empty. Returns how many bytes; 0 at the end.
  virtual std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const = 0;
  /// Fills ranges that are in bounds, and does not touch them once it has returned or thrown. A
  /// load passes the tensors' final memory, in the order of the file. By default they are read in
  /// turn, and small neighbours together. Override it to have many requests in flight.
  virtual void read_ranges(std::span<const Range> ranges) const;

 private:
  std::string name_;
  std::uint64_t size_;
};

/// An input over `bytes`, which it borrows. It keeps their `owner` alive.
[[nodiscard]] NESTBUF_API std::shared_ptr<const Input> memory_input(
    std::span<const std::byte> bytes, std::shared_ptr<const void> owner = {});

/// Takes bytes in order. Calls may come from different threads, but never at once.
class NESTBUF_API Sink {
 public:
  virtual ~Sink() = default;

  /// Takes all of `bytes`, which are valid only during the call, or throws.
  virtual void write(std::span<const std::byte> bytes) = 0;
  /// May be called before the first `write`, with an estimate of how many bytes will come at most.
  virtual void expect(std::uint64_t /*size*/) {}
};

/// Named objects, such as the files of a disk or the objects of a bucket. A path is names joined
/// by `/`. Any thread may call any function, and each throws `IoError` if it fails.
class NESTBUF_API Storage {
 public:
  /// How `write` treats the name that it is given.
  enum class Put : std::uint8_t {
    /// Nobody else uses the name, so the object may be visible before it is complete.
    unique,
    /// The object appears whole, and only if the name is free. Of two rivals, one succeeds.
    exclusive,
    /// The object appears whole, in the place of any that has the name.
    replace,
  };
  /// Gives an object's bytes to a sink, in order.
  using Fill = std::function<void(Sink&)>;

  virtual ~Storage() = default;

  /// The names of the objects and folders directly in a folder, in no order. None if there is no
  /// such folder.
  [[nodiscard]] virtual std::vector<std::string> list(const std::string& folder) const = 0;
  /// Null if there is no such object. For a folder it is null too, or throws an `IoError` whose
  /// cause is `std::errc::is_a_directory`.
  [[nodiscard]] virtual std::shared_ptr<const Input> open(const std::string& path) const = 0;
  /// Stores an object. Returns false if an exclusive name was taken. If `fill` throws, nothing
  /// changes. With `durable`, the object then survives a power cut. Where folders are real, all but
  /// `Put::replace` must make those that are missing.
  virtual bool write(const std::string& path, const Fill& fill, Put put, bool durable) = 0;
  /// Removes an object, a link or an empty folder. A folder that holds anything stays, and a name
  /// that is not there is no error. A path that ends with `/` names only a folder.
  virtual void remove(const std::string& path) = 0;

  // The rest is optional.

  /// Gives an object a second, unique name without moving its bytes. By default it throws, and an
  /// incremental save then writes all of its tensors.
  virtual void share(const std::string& from, const std::string& to, bool durable);
  /// Aborts the unfinished uploads, which `list` does not show, to those names in a folder for
  /// which `is_dead` is true.
  virtual void abort_uploads(const std::string& /*folder*/,
                             const std::function<bool(const std::string&)>& /*is_dead*/) {}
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
  /// Whether the paths are those of this machine's files, as they are for a storage that wraps the
  /// local disk. Reads are then taken to be cheap, and each open object to use a file descriptor.
  [[nodiscard]] virtual bool is_local() const noexcept { return false; }
  /// A path as messages show it, without any secret that it holds.
  [[nodiscard]] virtual std::string label(const std::string& path) const { return path; }
};

}  // namespace nestbuf
