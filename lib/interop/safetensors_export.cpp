#include <utility>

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

unsigned element_size(const Tensor& tensor) { return (dtype_bits(tensor.dtype()) + 7) / 8; }

std::uint64_t padded_header(std::uint64_t size) { return (size + 7) / 8 * 8; }

// Only counts, so that a header is never held in memory.
struct HeaderCounter final : Sink {
  void write(std::span<const std::byte> bytes) override {
    check_safetensors_header_size(padded_header(size += bytes.size()));
  }

  std::uint64_t size = 0;
};

}  // namespace

SafetensorsLayout::SafetensorsLayout(std::span<const NamedTensor> tensors, const Metadata& metadata,
                                     OutputBudget& budget)
    : tensors_(tensors), metadata_(&metadata) {
  for (const NamedTensor& each : tensors) {
    budget.spend(each.tensor().byte_size());
    starts_[element_size(each.tensor())] += each.tensor().byte_size();
  }
  for (auto& [width, start] : starts_) payload_size_ += std::exchange(start, payload_size_);
  HeaderCounter counter;
  Output out(counter);
  write_header(out);
  out.flush();
  header_size_ = counter.size;
  budget.spend(sizeof(std::uint64_t) + padded_header(header_size_));
}

void SafetensorsLayout::write_header(Output& out) const {
  auto next = starts_;
  JsonWriter json(out, JsonWriter::Style::compact);
  write_header_metadata(*metadata_, json.begin_object());
  for (const auto& [name, leaf] : tensors_) {
    const Tensor& tensor = leaf->as_tensor();
    std::uint64_t& start = next[element_size(tensor)];
    json.key(name).begin_object().member("dtype", safetensors_dtype(tensor.dtype()));
    json.key("shape").dims(tensor.dims()).key("data_offsets").begin_array().scalar(start);
    start += tensor.byte_size();
    json.scalar(start).end().end();
  }
  json.end().finish();
}

void SafetensorsLayout::for_each_payload(const std::function<void(const NamedTensor&)>& use) const {
  for (const auto& [width, start] : starts_) {
    for (const NamedTensor& each : tensors_) {
      if (element_size(each.tensor()) == width) use(each);
    }
  }
}

void SafetensorsLayout::write(Sink& sink, const Progress& progress) const {
  const std::uint64_t header_size = padded_header(header_size_);
  sink.expect(header_size + payload_size_);
  Prefetch prefetch;
  for_each_payload([&](const NamedTensor& each) { prefetch.add(each.tensor()); });
  prefetch.start();
  Output out(sink);
  write_header(out << bytes_of(header_size));
  out << std::string(header_size - header_size_, ' ');
  std::uint64_t done = 0;
  const auto write_block = [&](std::span<const std::byte> block) {
    out << as_text(block);
    done += block.size();
    if (progress) progress(done, payload_size_);
  };
  for_each_payload([&](const NamedTensor& each) {
    for_each_block(LeafTensor(*each.leaf).get(), std::cref(write_block));
  });
  out.flush();
}

}  // namespace nestbuf::detail
