// An index is `{"metadata": {...}, "weight_map": {tensor name: file name}}`.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/text.hpp"
#include "interop/formats.hpp"
#include "interop/importer.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/builder.hpp"

namespace nestbuf::detail {
namespace {

using Shards = std::map<std::string_view, Document>;

std::optional<View<const Value>> index_member(const Nest<Value>& index, std::string_view name) {
  if (!index.find(name) || index[name].kind() != Kind::dict) return std::nullopt;
  return index[name];
}

std::string_view shard_name(View<const Value> entry) {
  if (!entry.is_leaf() || entry.value().kind() != ValueKind::string) {
    throw UsageError("the index must give a file name");
  }
  // The name alone decides. A shard may be a symlink to elsewhere, as in a download cache.
  const std::string_view name = entry.value().as_string();
  const std::filesystem::path path(name);
  if (!path.has_filename() || path.has_root_path() || name.find('\0') != std::string_view::npos ||
      std::ranges::any_of(path, [](const auto& part) { return part == ".."; })) {
    throw UsageError("the shard " + describe(KeyView(name)) +
                     " is not a file within the index's folder");
  }
  return name;
}

// Where they disagree on a key, each file's value is kept under `FILE/KEY`.
Metadata merge_metadata(const std::map<std::string_view, Metadata>& files) {
  Metadata merged;
  std::set<std::string> disputed;
  for (const auto& [name, metadata] : files) {
    for (const auto& [key, value] : metadata) {
      if (merged.emplace(key, value).first->second != value) disputed.insert(key);
    }
  }
  for (const std::string& key : disputed) merged.erase(key);
  for (const auto& [name, metadata] : files) {
    for (const auto& [key, value] : metadata) {
      if (disputed.contains(key) && !merged.emplace(std::string(name) + '/' + key, value).second) {
        throw UsageError("the shards disagree on the metadata " + describe(KeyView(key)));
      }
    }
  }
  return merged;
}

// All but the totals, which only repeat what the tensors say. Values become text.
Metadata index_metadata(const Nest<Value>& index) {
  Metadata metadata;
  const auto entries = index_member(index, "metadata");
  if (!entries) return metadata;
  for (const auto [key, entry] : *entries) {
    if (key == KeyView("total_size") || key == KeyView("total_parameters")) continue;
    std::string& text = metadata[std::string(key.as_string())];
    if (entry.is_leaf() && entry.value().kind() == ValueKind::string) {
      text = entry.value().as_string();
    } else {
      text = json_text(entry);
      text.pop_back();
    }
  }
  return metadata;
}

}  // namespace

std::set<std::string> shard_names(const Nest<Value>& json) {
  std::set<std::string> names;
  if (const auto weight_map = index_member(json, "weight_map")) {
    for (const Value& name : weight_map->leaves()) {
      if (name.kind() != ValueKind::string) continue;
      names.insert(std::filesystem::path(name.as_string()).lexically_normal());
    }
  }
  return names;
}

bool lists_shards(const Nest<Value>& json) {
  return std::ranges::any_of(shard_names(json), [](const std::string& name) {
    return format_of_name(name) == FileFormat::safetensors;
  });
}

bool lists_other_shards(const Nest<Value>& json, std::string_view file_name) {
  if (json.find("weightsManifest")) return true;  // TensorFlow.js
  if (!index_member(json, "weight_map")) return false;
  const auto metadata = index_member(json, "metadata");
  if ((metadata && metadata->find("total_size")) ||
      lower_case(file_name).find(".index.") != std::string::npos) {
    return true;
  }
  constexpr std::array kEndings = {".bin", ".pt",  ".pth", ".ckpt", ".msgpack",
                                   ".h5",  ".npz", ".npy", ".gguf", ".pdparams"};
  return std::ranges::any_of(shard_names(json), [&](const std::string& name) {
    return std::ranges::any_of(
        kEndings, [&](const char* ending) { return lower_case(name).ends_with(ending); });
  });
}

Document import_shards(const Nest<Value>& index, const ShardOpener& open_shard,
                       const Limits& limits) {
  const auto weight_map = index_member(index, "weight_map");
  if (!weight_map) throw CorruptError("a safetensors index needs the object \"weight_map\"");
  Shards shards;
  for (const auto item : *weight_map) {
    shards.try_emplace(
        with_path([&] { return shard_name(item.second); }, [&] { return Path{item.first}; }));
  }

  std::uint64_t file_size = 0;
  std::map<std::string_view, Metadata> metadata = {{"index", index_metadata(index)}};
  for (auto& [name, shard] : shards) {
    shard = import_safetensors(open_shard(std::string(name)), limits);
    metadata[name].merge(shard.metadata);
    file_size += shard.file_size;
  }

  Builder<> builder({}, limits);
  builder.begin_dict();
  for (std::size_t nth = 0; nth < weight_map->size(); ++nth) {
    const std::size_t position = weight_map->inserted(nth);
    const KeyView key = weight_map->key(position);
    const std::string_view name = weight_map->child(position).value().as_string();
    const Nest<Value>& shard = shards.at(name).state;
    if (!shard.find(key)) {
      throw UsageError(
          "the index lists this tensor in " + describe(KeyView(name)) + ", which does not have it",
          Path{key});
    }
    builder.add(key, shard[key].value());
  }
  return {builder.end().finish(), merge_metadata(metadata), FileFormat::safetensors_index,
          file_size};
}

Document join_shards(std::span<const std::string> names, const ShardOpener& open_shard,
                     const Limits& limits) {
  std::uint64_t file_size = 0;
  std::size_t tensors = 0;
  std::map<std::string_view, Metadata> metadata;
  Builder<> builder({}, limits);
  builder.begin_dict();
  for (const std::string& name : names) {
    const Document shard = import_safetensors(open_shard(name), limits);
    check_imported_leaves(tensors += shard.state.size(), limits);
    for (std::size_t nth = 0; nth < shard.state.size(); ++nth) {
      const std::size_t position = shard.state.inserted(nth);
      builder.add(shard.state.key(position), shard.state.leaves()[position]);
    }
    metadata[name] = shard.metadata;
    file_size += shard.file_size;
  }
  return {builder.end().finish(), merge_metadata(metadata), FileFormat::safetensors_index,
          file_size};
}

}  // namespace nestbuf::detail
