#include "message/log_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace nestbuf::detail::wire {

LogFile::LogFile(const std::filesystem::path& file, bool for_appending)
    : name_(file.native()), folder_(absolute_name(file).parent_path()) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const int flags = O_NONBLOCK | (for_appending ? O_RDWR | O_APPEND | O_CREAT : O_RDONLY);
  if (!file_.open(file, flags, DEFFILEMODE)) throw_errno(name_, "open");
  static_cast<void>(size());
}

LogFile::~LogFile() {
  close_pipe();
  if (!mapping_.empty()) ::munmap(mapping_.data(), mapping_.size());
}

std::uint64_t LogFile::size() const {
  struct stat status{};
  if (retry([&] { return file_system().fstat(file_.fd(), &status); }) != 0) {
    throw_errno(name_, "read");
  }
  expect_regular_file(status, name_, "keep a log in");
  return static_cast<std::uint64_t>(status.st_size);
}

bool LogFile::is_locked() const noexcept {
  const auto lock = [&](int how) {
    return retry([&] { return file_system().flock(file_.fd(), how); });
  };
  if (lock(LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  lock(LOCK_UN);
  return false;
}

std::size_t LogFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  std::size_t done = 0;
  while (done < out.size()) {
    const ssize_t count = retry([&] {
      return file_system().pread(file_.fd(), &out[done], out.size() - done,
                                 static_cast<off_t>(offset + done));
    });
    if (count < 0) throw_errno(name_, "read");
    if (count == 0) break;
    done += static_cast<std::size_t>(count);
  }
  return done;
}

void LogFile::close_pipe() noexcept {
  for (int& end : pipe_) {
    if (end >= 0) ::close(std::exchange(end, -1));
  }
}

bool LogFile::prepare_gather(std::uint64_t end) {
  if (end > mapping_.size()) {
    // With room to grow. Pages past the end of the file cost nothing.
    const std::size_t size = 2 * end;
    void* const address = file_system().mmap(size, PROT_READ, MAP_SHARED, file_.fd(), 0);
    if (address == MAP_FAILED) return false;
    ::madvise(address, size, MADV_RANDOM);
    if (!mapping_.empty()) ::munmap(mapping_.data(), mapping_.size());
    mapping_ = {static_cast<std::byte*>(address), size};
  }
  if (const pid_t self = ::getpid(); std::exchange(pipe_owner_, self) != self) close_pipe();
  return pipe_[0] >= 0 || ::pipe2(pipe_.data(), O_CLOEXEC | O_NONBLOCK) == 0;
}

// A system call for each range would take most of a batch's time. Copying from a mapping would kill
// the process if the file were cut off or its disk failed. So the kernel does the copying, from the
// mapping through a pipe: that is two calls for many ranges, and a bad page is only an error.
std::size_t LogFile::gather(std::span<const Range> ranges, std::byte* out) {
  constexpr std::size_t kLeastRanges = 4;
  constexpr std::uint64_t kMaxRangeSize = 4096;
  constexpr std::uint64_t kPipeSize = 65536;
  std::uint64_t end = 0;
  for (const Range& range : ranges) {
    if (range.size > kMaxRangeSize) return 0;
    end = std::max(end, range.offset + range.size);
  }
  if (ranges.size() < kLeastRanges || !prepare_gather(end)) return 0;
  std::size_t done = 0;
  while (done < ranges.size()) {
    std::array<iovec, 256> pieces;  // NOLINT(*-member-init): only those that are set are used.
    std::size_t count = 0;
    std::size_t size = 0;
    for (const Range& range : ranges.subspan(done)) {
      if (count == pieces.size() || size + range.size > kPipeSize) break;
      pieces[count++] = {&mapping_[range.offset], range.size};
      __builtin_prefetch(&mapping_[range.offset]);  // A prefetch never faults.
      __builtin_prefetch(&mapping_[range.offset + range.size - 1]);
      size += range.size;
    }
    if (std::cmp_not_equal(::writev(pipe_[1], pieces.data(), static_cast<int>(count)), size) ||
        std::cmp_not_equal(::read(pipe_[0], out, size), size)) {
      close_pipe();
      break;
    }
    out += size;
    done += count;
  }
  return done;
}

void LogFile::resize(std::uint64_t size) const {
  if (retry([&] { return file_system().ftruncate(file_.fd(), static_cast<off_t>(size)); }) != 0) {
    throw_errno(name_, "remove an unfinished record");
  }
}

void LogFile::sync() const {
  if (retry([&] { return file_system().fsync(file_.fd()); }) != 0) throw_errno(name_, "sync");
  FileHandle folder;
  if (!folder.open(folder_, O_RDONLY | O_DIRECTORY) || !folder.sync_folder()) {
    throw_errno(name_, "sync its folder");
  }
}

}  // namespace nestbuf::detail::wire
