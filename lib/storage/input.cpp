#include "storage/input.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "nestbuf/error.hpp"
#include "storage/file_system.hpp"

namespace nestbuf::detail {
namespace {

class FileInput final : public Input {
 public:
  FileInput(std::string name, std::uint64_t size, std::unique_ptr<FileHandle> file)
      : Input(std::move(name), size), file_(std::move(file)) {}

  [[nodiscard]] std::shared_ptr<std::byte> map() const override {
    // Without MAP_NORESERVE, a writable mapping of a file larger than memory is refused.
    void* const address = file_system().mmap(size(), PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_NORESERVE, file_->fd(), 0);
    if (address == MAP_FAILED) throw_errno(name(), "map");
    return {static_cast<std::byte*>(address),
            [length = size()](std::byte* pages) { ::munmap(pages, length); }};
  }

 protected:
  [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                      std::span<std::byte> out) const override {
    const ssize_t count = retry([&] {
      return file_system().pread(file_->fd(), out.data(), out.size(), static_cast<off_t>(offset));
    });
    if (count < 0) throw_errno(name(), "read");
    return static_cast<std::size_t>(count);
  }

 private:
  std::unique_ptr<FileHandle> file_;
};

class MemoryInput final : public Input {
 public:
  MemoryInput(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : Input({}, bytes.size()), bytes_(bytes.data()), owner_(std::move(owner)) {}

  [[nodiscard]] std::shared_ptr<const std::byte> window(std::uint64_t offset,
                                                        std::size_t /*size*/) const override {
    return {owner_, bytes_ + offset};
  }

 protected:
  [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                      std::span<std::byte> out) const override {
    std::copy_n(bytes_ + offset, out.size(), out.begin());
    return out.size();
  }

 private:
  const std::byte* bytes_;
  std::shared_ptr<const void> owner_;
};

}  // namespace

void Input::read(std::uint64_t offset, std::span<std::byte> out) const {
  const bool in_bounds = offset <= size_ && out.size() <= size_ - offset;
  while (!out.empty()) {
    const std::size_t count = in_bounds ? read_some(offset, out) : 0;
    if (count == 0) {
      CorruptError error(
          in_bounds ? "the file was cut off while it was open" : "the file is cut off",
          in_bounds ? offset : size_);
      error.set_file(name_);
      throw CorruptError(error);
    }
    offset += count;
    out = out.subspan(count);
  }
}

std::shared_ptr<const Input> open_input(const std::filesystem::path& file) {
  check_file_name(file);
  auto handle = std::make_unique<FileHandle>();
  // Opening a named pipe would wait for a writer.
  if (!handle->open(file, O_RDONLY | O_NONBLOCK)) throw_errno(file.native(), "open");
  struct stat status{};
  if (retry([&] { return file_system().fstat(handle->fd(), &status); }) != 0) {
    throw_errno(file.native(), "read");
  }
  expect_regular_file(status, file.native(), "read");
  return std::make_shared<FileInput>(file.native(), static_cast<std::uint64_t>(status.st_size),
                                     std::move(handle));
}

std::shared_ptr<const Input> memory_input(std::span<const std::byte> bytes,
                                          std::shared_ptr<const void> owner) {
  return std::make_shared<MemoryInput>(bytes, std::move(owner));
}

}  // namespace nestbuf::detail
