#include "interop/output.hpp"

#include "checkpoint/stored_source.hpp"
#include "core/bytes.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {

std::uint64_t plain_size(const Document& document) {
  return document.file_size == 0 ? 0 : document.file_size + bytes_saved(document.state.leaves());
}

OutputBudget::OutputBudget(std::optional<std::uint64_t> max_output,
                           std::uint64_t file_size) noexcept {
  // Room for a million lines from a tiny file, and for a layer whose weights are tied 64 times.
  constexpr std::uint64_t kBase = std::uint64_t{256} << 20;
  constexpr std::uint64_t kPerByte = 64;
  if (max_output) {
    limit_ = *max_output;
  } else if (file_size != 0 && file_size < (limit_ - kBase) / kPerByte) {
    limit_ = kBase + (kPerByte * file_size);
  }
}

void OutputBudget::throw_exhausted() const {
  throw LimitError("the output would be too large: the limit max_output is " +
                   std::to_string(limit_) +
                   " bytes; raise it in ExportOptions, or with --max-output");
}

Output& Output::operator<<(std::string_view bytes) {
  constexpr std::size_t kBufferSize = std::size_t{256} << 10;
  budget_.spend(bytes.size());
  if (buffer_.size() + bytes.size() > kBufferSize) flush();
  if (bytes.size() > kBufferSize) {
    sink_->write(as_bytes(bytes));
  } else {
    buffer_ += bytes;
  }
  return *this;
}

void Output::flush() {
  if (!buffer_.empty()) sink_->write(as_bytes(buffer_));
  buffer_.clear();
}

}  // namespace nestbuf::detail
