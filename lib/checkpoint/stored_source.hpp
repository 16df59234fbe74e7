#pragma once

// What the deferred tensors of `.nestbuf` files and steps tell beyond their bytes.

#include <cstdint>
#include <span>

#include "nestbuf/tensor.hpp"
#include "nestbuf/value.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {

struct StoredForm {
  std::uint64_t size = 0;      // Of the tensor's bytes in its files, padding apart.
  bool is_compressed = false;  // Its file is. The tensor itself may not have shrunk.
};

class StoredSource : public LocatedSource {
 public:
  [[nodiscard]] virtual StoredForm form() const = 0;
  [[nodiscard]] virtual bool needs_base() const noexcept { return false; }
  /// The tensor that this one is a difference to, if it was given. Each chunk depends only on the
  /// same chunk of that.
  [[nodiscard]] virtual const Tensor* base() const noexcept { return nullptr; }
  /// Whether it needs the file that has this digest of its manifest, leaving `base` aside.
  [[nodiscard]] virtual bool lies_in(const Digest& file) const = 0;
};

/// Null for any other tensor.
[[nodiscard]] inline const StoredSource* stored_source(const Tensor& tensor) noexcept {
  return dynamic_cast<const StoredSource*>(tensor.source());
}

/// Any other tensor counts as stored raw.
[[nodiscard]] inline StoredForm stored_form(const Tensor& tensor) {
  const StoredSource* const source = stored_source(tensor);
  return source != nullptr ? source->form() : StoredForm{tensor.byte_size()};
}

[[nodiscard]] inline bool is_delta(const Tensor& tensor) noexcept {
  const StoredSource* const source = stored_source(tensor);
  return source != nullptr && source->needs_base();
}

/// Whether any of these leaves needs a base.
[[nodiscard]] bool is_delta(std::span<const Value> leaves);

/// How many bytes compression and deltas have saved on these leaves. Tied ones count once.
[[nodiscard]] std::uint64_t bytes_saved(std::span<const Value> leaves);

}  // namespace nestbuf::detail
