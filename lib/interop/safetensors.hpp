#pragma once

// A safetensors file is the size of its header in 8 bytes; the header, a JSON object of
// `name: {dtype, shape, data_offsets}`; and the tensors' bytes, with no gap or overlap.

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/outline.hpp"
#include "interop/losses.hpp"
#include "interop/model_files.hpp"
#include "interop/output.hpp"
#include "nestbuf/interop.hpp"
#include "storage/input.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {

inline constexpr std::string_view kSafetensorsMetadata = "__metadata__";

/// Throws `LimitError` for a larger header than the safetensors package reads.
void check_safetensors_header_size(std::uint64_t size);

/// Empty if the format has no such dtype.
[[nodiscard]] std::string_view safetensors_dtype(DType dtype) noexcept;
[[nodiscard]] std::optional<DType> parse_safetensors_dtype(std::string_view name) noexcept;

/// A tensor's bytes in a file, which it borrows.
class FileRange final : public LocatedSource {
 public:
  FileRange(const Input& input, std::uint64_t start) : input_(&input), start_(start) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    input_->read(start_ + offset, out);
  }
  [[nodiscard]] bool is_remote() const override { return detail::is_remote(*input_); }
  void locate(std::uint64_t offset, std::uint64_t size,
              std::vector<InputRange>& out) const override {
    out.push_back({input_, start_ + offset, size});
  }
  [[nodiscard]] bool is_verbatim() const override { return true; }
  [[nodiscard]] const Input& input() const noexcept { return *input_; }
  [[nodiscard]] std::uint64_t start() const noexcept { return start_; }

 private:
  const Input* input_;
  std::uint64_t start_;
};

/// A flat dict of tensors over `FileRange`s, in the order of the header.
[[nodiscard]] Document import_safetensors(const std::shared_ptr<const Input>& input,
                                          const Limits& limits,
                                          Deferral deferral = Deferral::tensors);

struct NamedTensor {
  std::string_view name;
  const Value* leaf;

  /// It may be a proxy, so read `LeafTensor(*leaf)` in its place.
  [[nodiscard]] const Tensor& tensor() const { return leaf->as_tensor(); }
};

/// The tensors in insertion order, each with its keys joined by dots. Borrows from `state`
/// and `arena`. Throws `UsageError` if two get the same name.
[[nodiscard]] std::vector<NamedTensor> dotted_names(View<const Value> state, Losses& losses,
                                                    Arena& arena);

/// One file, laid out and ready to write. Borrows the tensors and the metadata.
class SafetensorsLayout {
 public:
  SafetensorsLayout(std::span<const NamedTensor> tensors, const Metadata& metadata,
                    OutputBudget& budget);

  [[nodiscard]] std::uint64_t payload_size() const noexcept { return payload_size_; }
  void write(Sink& sink, const Progress& progress = {}) const;

 private:
  void write_header(Output& out) const;
  void for_each_payload(const std::function<void(const NamedTensor&)>& use) const;

  std::span<const NamedTensor> tensors_;
  const Metadata* metadata_;
  // Where the tensors with elements of each size start. The widest go first, so that every tensor
  // is aligned although nothing pads them.
  std::map<unsigned, std::uint64_t, std::greater<>> starts_;
  std::uint64_t header_size_ = 0;  // Without its padding.
  std::uint64_t payload_size_ = 0;
};

/// Whether what a JSON file holds is an index of safetensors files.
[[nodiscard]] bool lists_shards(const Nest<Value>& json);

/// Whether it is an index of weights in another format, such as PyTorch's, Flax's or TensorFlow's.
[[nodiscard]] bool lists_other_shards(const Nest<Value>& json, std::string_view file_name);

/// The files that an index names. None for other JSON.
[[nodiscard]] std::set<std::string> shard_names(const Nest<Value>& json);

/// Opens a shard, given a name that stays within the index's folder.
using ShardOpener = std::function<std::shared_ptr<const Input>(const std::string& name)>;

/// The tensors that the index lists as one flat dict, in its order. `file_size` counts the shards
/// alone. Throws `CorruptError` if a shard lacks a tensor that is listed in it.
[[nodiscard]] Document import_shards(const Nest<Value>& index, const ShardOpener& open_shard,
                                     const Limits& limits);

/// All the tensors of shards that have no index, as one flat dict. Throws `UsageError` if two of
/// them have one name.
[[nodiscard]] Document join_shards(std::span<const std::string> names,
                                   const ShardOpener& open_shard, const Limits& limits);

/// Writes the index that is the target of `model`. Whenever this stops, the index lists a whole set
/// of shards, old or new.
void export_shards(const ModelFiles& model, std::span<const NamedTensor> tensors,
                   const Metadata& metadata, OutputBudget budget, const ExportOptions& options);

}  // namespace nestbuf::detail
