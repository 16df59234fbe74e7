#include <algorithm>
#include <numeric>

#include "core/bytes.hpp"
#include "core/describe.hpp"
#include "interop/elements.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"

namespace nestbuf::detail {
namespace {

void write_header_metadata(const Metadata& metadata, JsonWriter& json) {
  for (const auto& [key, value] : metadata) {
    if (has_surrogate(key) || has_surrogate(value)) {
      throw UsageError(
          ErrorCode::unsupported,
          "safetensors cannot hold the lone surrogate in the metadata " + describe(KeyView(key)));
    }
  }
  if (!metadata.empty()) json.key(kSafetensorsMetadata).metadata(metadata);
}

}  // namespace

SafetensorsLayout::SafetensorsLayout(std::span<const NamedTensor> tensors, const Metadata& metadata,
                                     OutputBudget& budget) {
  // The widest elements go first, so that every tensor is aligned although nothing pads them.
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  const auto width = [&](std::size_t i) {
    return (dtype_bits(tensors[i].tensor->dtype()) + 7) / 8;
  };
  std::ranges::sort(order, [&](std::size_t a, std::size_t b) {
    return width(a) != width(b) ? width(a) > width(b) : a < b;
  });
  std::vector<std::uint64_t> starts(tensors.size());
  for (const std::size_t i : order) {
    budget.spend(tensors[i].tensor->byte_size());
    payloads_.push_back(tensors[i].tensor);
    starts[i] = payload_size_;
    payload_size_ += tensors[i].tensor->byte_size();
  }

  VectorSink sink(header_);
  Output out(sink);
  JsonWriter json(out, JsonWriter::Style::compact);
  write_header_metadata(metadata, json.begin_object());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = *tensors[i].tensor;
    json.key(tensors[i].name).begin_object().member("dtype", safetensors_dtype(tensor.dtype()));
    json.key("shape").dims(tensor.dims()).key("data_offsets").begin_array();
    json.scalar(starts[i]).scalar(starts[i] + tensor.byte_size()).end().end();
    check_safetensors_header_size(header_.size());
  }
  json.end().finish();
  out.flush();
  header_.resize((header_.size() + 7) / 8 * 8, std::byte{' '});
  check_safetensors_header_size(header_.size());
  budget.spend(sizeof(std::uint64_t) + header_.size());
}

void SafetensorsLayout::write(Sink& sink, const Progress& progress) const {
  sink.expect(header_.size() + payload_size_);
  Prefetch prefetch;
  for (const Tensor* const tensor : payloads_) prefetch.add(*tensor);
  prefetch.start();
  Output out(sink);
  out << bytes_of(std::uint64_t{header_.size()}) << as_text(std::span(header_));
  std::uint64_t done = 0;
  for (const Tensor* const tensor : payloads_) {
    for_each_block(*tensor, [&](std::span<const std::byte> block) {
      out << as_text(block);
      done += block.size();
      if (progress) progress(done, payload_size_);
    });
  }
  out.flush();
}

}  // namespace nestbuf::detail
