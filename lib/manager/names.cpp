#include "manager/names.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <random>

namespace nestbuf::detail {
namespace {

constexpr std::string_view kStepPrefix = "step-";
constexpr std::string_view kPartPrefix = "part-";
constexpr std::array<std::string_view, 4> kMarkerEndings = {".saving", ".deleting", ".passed",
                                                            ".bypassed"};

std::string with_zeros(std::uint64_t number, std::size_t width, int base = 10) {
  std::array<char, 20> buffer{};
  const std::string digits(buffer.data(),
                           std::to_chars(buffer.begin(), buffer.end(), number, base).ptr);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

// 0 if `text` starts with none. A parser builds the name again from its numbers and compares.
std::uint64_t leading_number(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

Token token_after_last_dash(std::string_view name) {
  return leading_number(name.substr(name.rfind('-') + 1), 16);
}

}  // namespace

// Not from a generator that is seeded once: forked processes would draw the same tokens.
Token random_token() {
  std::random_device random;
  return std::uniform_int_distribution<Token>(1, INT64_MAX)(random);
}

std::string step_name(std::uint64_t step) { return std::string(kStepPrefix) + with_zeros(step, 8); }

std::optional<std::uint64_t> parse_step_name(std::string_view name) {
  if (!name.starts_with(kStepPrefix)) return std::nullopt;
  const std::uint64_t step = leading_number(name.substr(kStepPrefix.size()));
  return step_name(step) == name ? std::optional(step) : std::nullopt;
}

std::vector<std::uint64_t> steps_among(const std::vector<std::string>& names) {
  std::vector<std::uint64_t> steps;
  for (const std::string& name : names) {
    if (const auto step = parse_step_name(name)) steps.push_back(*step);
  }
  std::ranges::sort(steps);
  return steps;
}

std::string part_name(std::size_t part, Token token) {
  const std::string attempt = token == 0 ? "" : '-' + with_zeros(token, 16, 16);
  return std::string(kPartPrefix) + with_zeros(part, 5) + attempt + ".nestbuf";
}

std::optional<Token> token_of_part(std::string_view name) {
  if (!name.starts_with(kPartPrefix)) return std::nullopt;
  const std::size_t part = leading_number(name.substr(kPartPrefix.size()));
  for (const Token token : {Token{0}, token_after_last_dash(name)}) {
    if (part_name(part, token) == name) return token;
  }
  return std::nullopt;
}

std::string Marker::name() const {
  return '.' + (step ? step_name(*step) : "step") + '-' + with_zeros(token, 16, 16) +
         std::string(kMarkerEndings[static_cast<std::size_t>(kind)]);
}

std::vector<Marker> markers_among(const std::vector<std::string>& names) {
  std::vector<Marker> markers;
  for (const std::string_view name : names) {
    if (!name.starts_with(".step-")) continue;
    const auto step = parse_step_name(name.substr(1, name.rfind('-') - 1));
    for (std::size_t kind = 0; kind < kMarkerEndings.size(); ++kind) {
      const Marker marker = {static_cast<Marker::Kind>(kind), step, token_after_last_dash(name)};
      if (marker.name() == name) markers.push_back(marker);
    }
  }
  return markers;
}

bool is_scratch_folder_name(std::string_view name) {
  return name.starts_with('.') && name.ends_with(".tmp") &&
         parse_step_name(name.substr(1, name.rfind('-') - 1));
}

}  // namespace nestbuf::detail
