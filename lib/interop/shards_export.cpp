#include <algorithm>
#include <deque>

#include "core/bytes.hpp"
#include "core/text.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/builder.hpp"
#include "storage/atomic_file.hpp"

namespace nestbuf::detail {
namespace {

// In order, and at least one.
std::vector<std::span<const NamedTensor>> split_into_shards(std::span<const NamedTensor> tensors,
                                                            std::uint64_t max_size) {
  std::vector<std::span<const NamedTensor>> shards;
  std::size_t first = 0;
  std::uint64_t size = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    size += tensors[i].tensor->byte_size();
    if (size > max_size && i > first) {
      shards.push_back(tensors.subspan(first, i - first));
      first = i;
      size = tensors[i].tensor->byte_size();
    }
  }
  shards.push_back(tensors.subspan(first));
  return shards;
}

// For `model.safetensors.index.json`: `model-00001-of-00003.safetensors`.
std::string name_of_shard(const std::filesystem::path& index, std::size_t nth, std::size_t count) {
  const auto padded = [](std::size_t number) {
    const std::string digits = std::to_string(number);
    return std::string(5 - std::min<std::size_t>(digits.size(), 5), '0') + digits;
  };
  std::string stem = index.stem().string();
  if (const auto at = stem.rfind(".safetensors.index"); at != std::string::npos) {
    stem.erase(at, std::string_view(".safetensors.index").size());
  }
  if (!is_utf8(stem) || has_surrogate(stem)) throw UsageError("the name of an index must be UTF-8");
  return stem + '-' + padded(nth + 1) + "-of-" + padded(count) + ".safetensors";
}

}  // namespace

void export_shards(const std::filesystem::path& index, std::span<const NamedTensor> tensors,
                   const Metadata& metadata, OutputBudget budget, const ExportOptions& options) {
  if (tensors.empty())
    throw UsageError(ErrorCode::unsupported, "there is no tensor to put in a shard");
  const auto shards = split_into_shards(tensors, options.max_shard_size);
  std::vector<SafetensorsLayout> layouts;
  std::uint64_t total = 0;
  for (const auto shard : shards)
    total += layouts.emplace_back(shard, metadata, budget).payload_size();

  Builder<> builder;
  builder.begin_dict().key("metadata").begin_dict().add("total_size", total).end();
  builder.key("weight_map").begin_dict();
  for (std::size_t nth = 0; nth < shards.size(); ++nth) {
    const std::string name = name_of_shard(index, nth, shards.size());
    for (const NamedTensor& tensor : shards[nth]) builder.add(tensor.name, name);
  }
  const Nest<Value> listing = builder.end().end().finish();
  const std::string text = json_text(listing);
  budget.spend(text.size());

  std::deque<AtomicFile> files;
  std::uint64_t before = 0;
  for (std::size_t nth = 0; nth < shards.size(); ++nth) {
    files.emplace_back(index.parent_path() / name_of_shard(index, nth, shards.size()),
                       options.durable);
    layouts[nth].write(files.back(), [&](std::uint64_t done, std::uint64_t /*of_shard*/) {
      if (options.progress) options.progress(before + done, total);
    });
    before += layouts[nth].payload_size();
  }
  files.emplace_back(index, options.durable).write(as_bytes(text));
  for (AtomicFile& file : files) file.commit();
}

}  // namespace nestbuf::detail
