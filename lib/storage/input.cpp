#include "storage/input.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/buffer.hpp"
#include "nestbuf/error.hpp"
#include "storage/file_system.hpp"

namespace nestbuf {
namespace detail {
namespace {

class FileInput final : public Input {
 public:
  FileInput(std::string name, std::uint64_t size, std::unique_ptr<FileHandle> file)
      : Input(std::move(name), size), file_(std::move(file)) {}

  [[nodiscard]] std::shared_ptr<std::byte> map() const {
    // Without MAP_NORESERVE, a writable mapping of a file larger than memory is refused.
    void* const address = file_system().mmap(size(), PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_NORESERVE, file_->fd(), 0);
    if (address == MAP_FAILED) throw_errno(name(), "map");
    return {static_cast<std::byte*>(address),
            [length = size()](std::byte* pages) { ::munmap(pages, length); }};
  }

  void read_ahead(std::uint64_t offset, std::uint64_t count) const {
    // Linux cuts each hint down to about the disk's largest request.
    constexpr std::uint64_t kPiece = 512 << 10;
    for (std::uint64_t done = 0; done < count; done += kPiece) {
      file_system().start_reading(file_->fd(), static_cast<off_t>(offset + done),
                                  static_cast<off_t>(std::min(kPiece, count - done)));
    }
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

class MemoryInput : public Input {
 public:
  MemoryInput(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : Input({}, bytes.size()), bytes_(bytes.data()), owner_(std::move(owner)) {}

  [[nodiscard]] std::shared_ptr<const std::byte> window(std::uint64_t offset) const {
    return {owner_, bytes_ + offset};
  }

 protected:
  [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                      std::span<std::byte> out) const override {
    std::copy_n(bytes_ + offset, out.size(), out.begin());
    return out.size();
  }
  void read_ranges(std::span<const Range> ranges) const override {
    for (const auto& [offset, out] : ranges) std::copy_n(bytes_ + offset, out.size(), out.begin());
  }

 private:
  const std::byte* bytes_;
  std::shared_ptr<const void> owner_;
};

class SharedInput final : public MemoryInput {
 public:
  using MemoryInput::MemoryInput;
};

[[noreturn]] void throw_cut_off(const Input& input, const char* reason, std::uint64_t offset) {
  CorruptError error(reason, offset);
  error.set_file(input.name());
  throw CorruptError(error);
}

void check_bounds(const Input& input, const Input::Range& range) {
  if (range.offset <= input.size() && range.out.size() <= input.size() - range.offset) return;
  throw_cut_off(input, "the file is cut off", input.size());
}

}  // namespace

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

std::shared_ptr<const std::byte> window_of(const Input& input, std::uint64_t offset) {
  const auto* const memory = dynamic_cast<const MemoryInput*>(&input);
  return memory != nullptr ? memory->window(offset) : nullptr;
}

void read_ahead(const Input& input, std::uint64_t offset, std::uint64_t size) {
  if (const auto* const file = dynamic_cast<const FileInput*>(&input))
    file->read_ahead(offset, size);
}

std::shared_ptr<const Input> shared_input(std::span<std::byte> bytes,
                                          std::shared_ptr<const void> owner) {
  return std::make_shared<SharedInput>(bytes, std::move(owner));
}

std::shared_ptr<std::byte> mapping_of(const Input& input) {
  if (const auto* const shared = dynamic_cast<const SharedInput*>(&input)) {
    return std::const_pointer_cast<std::byte>(shared->window(0));
  }
  const auto* const file = dynamic_cast<const FileInput*>(&input);
  return file != nullptr ? file->map() : nullptr;
}

}  // namespace detail

void Input::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (!out.empty()) detail::check_bounds(*this, {offset, out});
  while (!out.empty()) {
    const std::size_t count = read_some(offset, out);
    if (count == 0) detail::throw_cut_off(*this, "the file was cut off while it was open", offset);
    if (count > out.size()) throw UsageError("the input returned more bytes than were asked for");
    offset += count;
    out = out.subspan(count);
  }
}

void Input::read(std::span<const Range> ranges) const {
  for (const Range& range : ranges) detail::check_bounds(*this, range);
  read_ranges(ranges);
}

// Neighbours are read together and then copied apart, if that costs less than another read.
void Input::read_ranges(std::span<const Range> ranges) const {
  const bool reads_are_dear = batch_size() > 0;
  const std::size_t largest_copied = reads_are_dear ? 32 << 20 : 16 << 10;
  const std::size_t enough = reads_are_dear ? 32 << 20 : 1 << 20;
  while (!ranges.empty()) {
    const Range& first = ranges.front();
    std::size_t count = 1;
    std::size_t size = first.out.size();
    while (count < ranges.size() && size < enough && ranges[count].offset == first.offset + size &&
           std::max(first.out.size(), ranges[count].out.size()) <= largest_copied) {
      size += ranges[count++].out.size();
    }
    if (count == 1) {
      read(first.offset, first.out);
    } else {
      const std::shared_ptr<std::byte> staging = detail::allocate_buffer(size);
      read(first.offset, {staging.get(), size});
      for (const auto& [offset, out] : ranges.first(count)) {
        std::copy_n(staging.get() + (offset - first.offset), out.size(), out.begin());
      }
    }
    ranges = ranges.subspan(count);
  }
}

std::shared_ptr<const Input> memory_input(std::span<const std::byte> bytes,
                                          std::shared_ptr<const void> owner) {
  return std::make_shared<detail::MemoryInput>(bytes, std::move(owner));
}

}  // namespace nestbuf
