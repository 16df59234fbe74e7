#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include "nestbuf/tensor.hpp"

namespace nestbuf::detail {

/// A deferred tensor that hashing does not read, if its source has a digest. Any other tensor is
/// read, because a stored digest says what the bytes were, and they may have been damaged since.
class TrustedSource final : public TensorSource {
 public:
  explicit TrustedSource(Tensor deferred) : tensor_(std::move(deferred)) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    tensor_.read(offset, out);
  }
  [[nodiscard]] std::optional<Digest> digest() const override { return tensor_.source()->digest(); }

 private:
  Tensor tensor_;
};

}  // namespace nestbuf::detail
