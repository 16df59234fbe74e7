#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>

#include "core/buffer.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// Passes bytes on to another sink, which it borrows, in whole blocks. Linux can keep a file that
/// was written so in large pages, which are quick to map. Blocks of 2 MiB would be quicker still,
/// but a virtual machine gives free pages of that size back to its host, and is slow to get them.
class BlockSink final : public Sink {
 public:
  static constexpr std::size_t kBlockSize = std::size_t{1} << 20;

  explicit BlockSink(Sink& out) : out_(&out), block_(allocate_buffer(kBlockSize)) {}

  void write(std::span<const std::byte> bytes) override {
    while (!bytes.empty()) {
      const std::size_t count = std::min(bytes.size(), kBlockSize - used_);
      std::copy_n(bytes.begin(), count, block_.get() + used_);
      bytes = bytes.subspan(count);
      used_ += count;
      if (used_ == kBlockSize) flush();
    }
  }

  /// Passes on the last block, which may be short.
  void flush() {
    out_->write({block_.get(), used_});
    used_ = 0;
  }

 private:
  Sink* out_;
  std::shared_ptr<std::byte> block_;
  std::size_t used_ = 0;
};

}  // namespace nestbuf::detail
