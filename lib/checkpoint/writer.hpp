#pragma once

#include <cstdint>

#include "checkpoint/codec.hpp"
#include "checkpoint/manifest_builder.hpp"
#include "nestbuf/checkpoint.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

/// Writes a `.nestbuf` file front to back. It borrows the state and the options.
class Writer {
 public:
  /// Throws `UsageError` or `LimitError` for whatever cannot be stored. No tensor is read yet.
  Writer(View<const Value> state, const SaveOptions& options);

  /// Of the whole file.
  [[nodiscard]] std::uint64_t size() const noexcept {
    return layout_.manifest_offset() + manifest_.bytes.size() + sizeof(Footer);
  }

  /// The errors of the sink, of a `TensorSource` and of `progress` pass through.
  void write(Sink& sink);

 private:
  void write_payloads(Sink& sink);
  void stage(std::size_t batch, std::byte* out);

  View<const Value> state_;
  const SaveOptions* options_;
  Arena scratch_;
  ManifestBuilder layout_;
  Encoded manifest_;
};

/// `nestbuf::save`, to an object of any storage.
void save(const Location& file, View<const Value> state, const SaveOptions& options);

}  // namespace nestbuf::detail
