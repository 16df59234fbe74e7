#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace nestbuf::detail {

/// Takes bytes in order. Calls may come from different threads, but never at once.
class Sink {
 public:
  virtual ~Sink() = default;

  /// Takes all of `bytes`, or throws.
  virtual void write(std::span<const std::byte> bytes) = 0;
};

/// Appends to a vector, which it borrows.
class VectorSink final : public Sink {
 public:
  explicit VectorSink(std::vector<std::byte>& out) noexcept : out_(&out) {}

  // Where this is inlined, GCC 12 warns of an overflow that cannot happen.
  [[gnu::noinline]] void write(std::span<const std::byte> bytes) override {
    out_->insert(out_->end(), bytes.begin(), bytes.end());
  }

 private:
  std::vector<std::byte>* out_;
};

}  // namespace nestbuf::detail
