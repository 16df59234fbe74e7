// The compiled parts of the keys of users' maps, and of the order of their sets.

#include <algorithm>
#include <array>
#include <charconv>

#include "nestbuf/detail/keys.hpp"
#include "nestbuf/detail/set_adapters.hpp"
#include "nestbuf/hash.hpp"

namespace nestbuf::detail {
namespace {

using HexText = std::array<char, 18>;

// Each number past int64 has 16 digits.
HexText hex_text(std::uint64_t number) noexcept {
  HexText text = {'0', 'x'};
  std::to_chars(text.begin() + 2, text.end(), number, 16);
  return text;
}

}  // namespace

KeyView large_key(std::uint64_t number, Arena& scratch) {
  const HexText& text = scratch.make<HexText>(hex_text(number));
  return std::string_view(text.data(), text.size());
}

std::optional<std::uint64_t> from_large_key(KeyView key) {
  const std::string_view text = key.as_string();
  std::uint64_t number = 0;
  if (text.starts_with("0x")) std::from_chars(text.begin() + 2, text.end(), number, 16);
  if (number >> 63 == 0 || !std::ranges::equal(text, hex_text(number))) return std::nullopt;
  return number;
}

KeyView key_of_scalar(const Value& value) {
  switch (value.kind()) {
    case ValueKind::string: return value.as_string();
    case ValueKind::bytes: return KeyView::bytes(value.as_bytes());
    case ValueKind::floating: return value.as_float();
    case ValueKind::big_integer: return value.as_uint();
    default: return value.as_int();
  }
}

Value scalar_of_key(KeyView key) {
  switch (key.kind()) {
    case KeyKind::string: return key.as_string();
    case KeyKind::bytes: return Value::bytes(key.as_bytes());
    case KeyKind::floating: return key.as_float();
    case KeyKind::integer: return key.as_int();
    default: return nullptr;
  }
}

void sort_by_key(std::span<Child> items) {
  if (!std::ranges::is_sorted(items, {}, &Child::key)) std::ranges::sort(items, {}, &Child::key);
}

void sort_by_digest(std::span<Child> items, Arena& scratch) {
  for (Child& item : items) {
    const Digest digest = structural_hash(borrow_object(item.object, Numbers::tensor),
                                          {.check_types = true, .threads = 1});
    item.key = scratch.copy(digest.hex());
  }
  sort_by_key(items);
}

}  // namespace nestbuf::detail
