#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "nestbuf/interop.hpp"

namespace nestbuf::detail {

/// As the command's `--from` and `--to` spell it.
[[nodiscard]] std::string_view format_name(FileFormat format) noexcept;

/// Changes only ASCII letters, whatever the locale.
[[nodiscard]] std::string lower_case(std::string_view text);

/// `model-00000-of-00000`, of `model-00002-of-00013`.
[[nodiscard]] std::string with_zeros_for_digits(std::string_view name);

/// What the ending of a file's name says, in any letter case.
[[nodiscard]] std::optional<FileFormat> format_of_name(const std::filesystem::path& file);

/// `model.fp16`, of `model.fp16.safetensors` and of `model.safetensors.index.fp16.json`.
[[nodiscard]] std::string model_stem(const std::filesystem::path& file);

}  // namespace nestbuf::detail
