#pragma once

#include <cstdint>
#include <string>

#include "checkpoint/codec.hpp"
#include "checkpoint/delta_base.hpp"
#include "checkpoint/manifest_builder.hpp"
#include "checkpoint/packer.hpp"
#include "nestbuf/checkpoint.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

/// Writes a `.nestbuf` file front to back. It borrows the state and the options.
class Writer {
 public:
  /// Throws `UsageError` or `LimitError` for whatever cannot be stored. No tensor is read yet.
  Writer(View<const Value> state, const SaveOptions& options);

  /// Of the whole file. A compressed one is at most this long.
  [[nodiscard]] std::uint64_t size() const noexcept {
    return layout_.manifest_offset() + manifest_.size + sizeof(Footer);
  }

  /// The errors of the sink, of a `TensorSource` and of `progress` pass through.
  void write(Sink& sink);

  /// Once it is written: throws `UsageError` if it is a delta that must not replace `file`.
  void check_may_replace(const Location& file) const {
    if (!bases_.empty()) refuse_own_base(file, bases_, tables_.base_chunks);
  }
  [[nodiscard]] bool compresses() const noexcept { return options_->compress || options_->base; }
  /// For a caller whose base served none of the state's tensors. Otherwise empty.
  [[nodiscard]] std::string warning() const;

 private:
  void add_codecs(Manifest& manifest);
  /// Returns where they end.
  std::uint64_t write_payloads(Sink& sink);
  void stage(std::size_t batch, std::byte* out);

  View<const Value> state_;
  const SaveOptions* options_;
  Arena scratch_;
  ManifestBuilder layout_;
  BaseTensors bases_;   // Empty unless this is a delta.
  ChunkTables tables_;  // In `layout_` and `scratch_`, as are the other arrays of `manifest_`.
  Encoded manifest_;
};

/// `nestbuf::save`, to an object of any storage. Sets `warning` to the writer's.
void save(const Location& file, View<const Value> state, const SaveOptions& options,
          std::string* warning = nullptr);

}  // namespace nestbuf::detail
