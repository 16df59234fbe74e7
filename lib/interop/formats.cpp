#include "interop/formats.hpp"

#include <algorithm>
#include <array>
#include <string>

namespace nestbuf::detail {

std::string_view format_name(FileFormat format) noexcept {
  constexpr std::array kNames = {"nestbuf", "json", "safetensors", "safetensors-index"};
  return kNames[static_cast<std::size_t>(format)];
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string with_zeros_for_digits(std::string_view name) {
  std::string shape(name);
  std::ranges::replace_if(shape, [](char letter) { return letter >= '0' && letter <= '9'; }, '0');
  return shape;
}

std::optional<FileFormat> format_of_name(const std::filesystem::path& file) {
  const std::string name = lower_case(file.filename().native());
  if (name.ends_with(".nestbuf")) return FileFormat::nestbuf;
  if (name.ends_with(".safetensors")) return FileFormat::safetensors;
  if (!name.ends_with(".json")) return std::nullopt;
  // A variant goes before the ending: `model.safetensors.index.fp16.json`.
  return name.find(".safetensors.index.") == std::string::npos ? FileFormat::json
                                                               : FileFormat::safetensors_index;
}

std::string model_stem(const std::filesystem::path& file) {
  constexpr std::string_view kInfix = ".safetensors.index";
  std::string stem = file.stem().string();
  if (const auto at = lower_case(stem).rfind(kInfix); at != std::string::npos) {
    stem.erase(at, kInfix.size());
  }
  return stem;
}

}  // namespace nestbuf::detail
