#pragma once

// Finding the weights in a model's folder, as Hugging Face's libraries lay it out.

#include <string>
#include <vector>

namespace nestbuf::detail {

/// Among a folder's names, those of its model: one safetensors file, one index, or all the shards
/// of a model that has no index. None if the folder holds no weights.
///
/// Throws `UsageError` if there are several models and none comes first, or only weights in
/// PyTorch's format or a trainer's checkpoint folders, and `CorruptError` if a shard is missing.
[[nodiscard]] std::vector<std::string> model_in(std::vector<std::string> names);

}  // namespace nestbuf::detail
