#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace nestbuf::detail {

/// Bytes that can be read at any offset, from several threads at once.
class Input {
 public:
  virtual ~Input() = default;

  /// For messages. Empty for bytes in memory.
  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  /// As it was when opened.
  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }

  /// Fills `out`. Throws `IoError`, or `CorruptError` if the input ends before that.
  void read(std::uint64_t offset, std::span<std::byte> out) const;

  /// A range that is in bounds and not empty, without a copy. Null unless the input is in
  /// memory: a file is never mapped for this, since cutting it off would then kill the process.
  [[nodiscard]] virtual std::shared_ptr<const std::byte> window(std::uint64_t /*offset*/,
                                                                std::size_t /*size*/) const {
    return nullptr;
  }
  /// A new copy-on-write mapping of the whole. Null if there is no file. Throws `IoError`.
  [[nodiscard]] virtual std::shared_ptr<std::byte> map() const { return nullptr; }
  /// For an input whose every read has a high cost: how many adjacent bytes to read at once.
  [[nodiscard]] virtual std::size_t batch_size() const noexcept { return 0; }

 protected:
  Input(std::string name, std::uint64_t size) : name_(std::move(name)), size_(size) {}

  /// Reads from a range that is in bounds and not empty. Returns how many bytes; 0 at the end.
  virtual std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const = 0;

 private:
  std::string name_;
  std::uint64_t size_;
};

/// Throws `IoError`, also for what is not a regular file.
[[nodiscard]] std::shared_ptr<const Input> open_input(const std::filesystem::path& file);

/// Borrows `bytes`, and keeps their `owner` alive.
[[nodiscard]] std::shared_ptr<const Input> memory_input(std::span<const std::byte> bytes,
                                                        std::shared_ptr<const void> owner = {});

}  // namespace nestbuf::detail
