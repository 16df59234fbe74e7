#include "storage/file_sink.hpp"

namespace nestbuf::detail {

void FileSink::write(std::span<const std::byte> bytes) {
  // The disk works while later bytes are still being copied, so the final sync has little to do.
  constexpr off_t kStep = off_t{8} << 20;
  write_all(file_->fd(), bytes, name_);
  written_ += std::ssize(bytes);
  if (durable_ && written_ - flushed_ >= kStep) {
    // Only a hint: the sync reports whatever goes wrong.
    const off_t end = written_ / kStep * kStep;
    file_system().start_writeback(file_->fd(), flushed_, end - flushed_);
    flushed_ = end;
  }
}

void FileSink::finish() {
  if (durable_ && retry([&] { return file_system().fsync(file_->fd()); }) != 0) {
    throw_errno(name_, "sync");
  }
}

}  // namespace nestbuf::detail
