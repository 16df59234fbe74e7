#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "nestbuf/storage.hpp"

namespace nestbuf::detail {

using nestbuf::Sink;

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
