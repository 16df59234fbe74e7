#include "interop/model_folder.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string_view>
#include <utility>

#include "core/describe.hpp"
#include "interop/formats.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// A name such as `model-00002-of-00003.safetensors`.
struct NumberedShard {
  std::string model;  // The name without its numbers.
  std::size_t number;
  std::size_t count;
};

std::optional<NumberedShard> parse_shard_name(const std::string& name) {
  constexpr std::string_view kNumbers = "-00000-of-00000";
  const std::size_t at = with_zeros_for_digits(name).rfind(kNumbers);
  if (at == std::string::npos) return std::nullopt;
  return NumberedShard{std::string(name).erase(at, kNumbers.size()),
                       std::stoul(name.substr(at + 1, 5)), std::stoul(name.substr(at + 10, 5))};
}

// The forms in which a folder may hold one model. Loaders try them in this order.
struct ModelForms {
  std::string single;
  std::string index;
  std::vector<std::string> shards;
};

// Shards are numbered from 1, or by some programs from 0 up to and including their "count".
void check_all_shards(const std::vector<std::string>& shards) {
  const NumberedShard first = parse_shard_name(shards.front()).value_or(NumberedShard{});
  bool is_whole = first.number <= 1 && first.number + shards.size() == first.count + 1;
  for (std::size_t nth = 0; is_whole && nth < shards.size(); ++nth) {
    const auto shard = parse_shard_name(shards[nth]);
    is_whole = shard && shard->number == first.number + nth && shard->count == first.count;
  }
  if (is_whole) return;
  throw CorruptError("the folder has no index, and " + describe(KeyView(shards.front())) +
                     " and the shards named like it are not one whole set; a download or copy "
                     "may be unfinished");
}

void refuse_pickled_weights(const std::vector<std::string>& names) {
  for (const char* pattern : {"*_model.bin.index.json", "*_model.bin"}) {
    for (const std::string& name : names) {
      if (::fnmatch(pattern, name.c_str(), 0) != 0) continue;
      throw UsageError(ErrorCode::unsupported, "the folder has no safetensors; give " +
                                                   describe(KeyView(name)) +
                                                   " to the Python package's `nestbuf convert`");
    }
  }
}

// Hugging Face's Trainer names a folder `checkpoint-STEP` for each save.
void refuse_trainers_run(const std::vector<std::string>& names) {
  constexpr std::string_view kPrefix = "checkpoint-";
  std::vector<std::string_view> found;
  for (const std::string_view name : names) {
    if (name.starts_with(kPrefix) && name.find_last_not_of("0123456789") + 1 == kPrefix.size() &&
        name != kPrefix) {
      found.push_back(name);
    }
  }
  if (found.empty()) return;
  const std::string_view newest = std::ranges::max(
      found, {}, [](std::string_view name) { return std::pair(name.size(), name); });
  throw UsageError(
      "the folder holds no model itself, but a trainer's checkpoint-N folders: name "
      "one of them, such as the newest, " +
      describe(KeyView(newest)));
}

}  // namespace

std::vector<std::string> model_in(std::vector<std::string> names) {
  std::ranges::sort(names);
  std::map<std::string, ModelForms> models;  // By stem.
  for (const std::string& name : names) {
    if (name.starts_with('.')) continue;  // Such as the `._model.safetensors` that macOS adds.
    const auto format = format_of_name(name);
    if (format == FileFormat::safetensors_index) models[model_stem(name)].index = name;
    if (format != FileFormat::safetensors) continue;
    if (const auto shard = parse_shard_name(name)) {
      models[model_stem(shard->model)].shards.push_back(name);
    } else {
      models[model_stem(name)].single = name;
    }
  }
  if (models.empty()) {
    refuse_pickled_weights(names);
    refuse_trainers_run(names);
    return {};
  }
  // `model` comes before any other, and a model before its variants, such as `unet.fp16`.
  const auto chosen = models.contains("model") ? models.find("model") : models.begin();
  for (const auto& [stem, forms] : models) {
    if (chosen->first == "model" || (stem + '.').starts_with(chosen->first + '.')) continue;
    throw UsageError("the folder holds several models, such as " +
                     describe(KeyView(chosen->first)) + " and " + describe(KeyView(stem)) +
                     ": name the file or the index of one");
  }
  const auto& [single, index, shards] = chosen->second;
  if (!single.empty() || !index.empty()) return {single.empty() ? index : single};
  check_all_shards(shards);
  return shards;
}

}  // namespace nestbuf::detail
