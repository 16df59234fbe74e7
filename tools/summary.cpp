#include "summary.hpp"

#include <array>
#include <charconv>

#include "console.hpp"
#include "core/describe.hpp"
#include "core/key_codec.hpp"
#include "core/text.hpp"

namespace nestbuf::command {
namespace {

std::string_view kind_of(View<const Value> node) {
  constexpr std::array kNames = {"null",   "bool",  "integer", "integer", "float",  "complex",
                                 "string", "bytes", "tensor",  "spec",    "unknown"};
  if (!node.is_leaf()) return detail::kind_name(node.kind());
  return kNames[static_cast<std::size_t>(node.value().kind())];
}

}  // namespace

std::string summarize(const Value& value) {
  constexpr std::size_t kMaxShown = 40;
  const std::string_view bytes = value.scalar_bytes();
  if (value.kind() == ValueKind::big_integer && bytes.size() > kMaxShown) {
    return "an integer of " + format_size(bytes.size());
  }
  if (value.kind() == ValueKind::string) return detail::quote(detail::shorten(bytes, kMaxShown));
  if (value.kind() == ValueKind::bytes) {
    return detail::quote_bytes(detail::shorten(bytes, kMaxShown / 2));
  }
  return to_string(value);
}

std::string contents_of(View<const Value> node) {
  if (node.is_leaf()) return summarize(node.value());
  return std::string(kind_of(node)) + " of " + std::to_string(node.size());
}

std::string format_rounded(double number) {
  std::array<char, 32> text{};
  return {text.data(),
          std::to_chars(text.begin(), text.end(), number, std::chars_format::general, 6).ptr};
}

std::string_view type_name_of(View<const Value> node) {
  return node.is_leaf() ? node.value().type().name : node.type_name();
}

std::size_t least_size(const KeyView& key) noexcept {
  return key.kind() < KeyKind::string ? 1 : detail::KeyAccess::payload(key).size();
}

detail::JsonWriter& write_members(View<const Value> node, detail::JsonWriter& json) {
  constexpr std::size_t kMaxValueBytes = 256;
  json.member("kind", kind_of(node));
  if (!type_name_of(node).empty()) json.member("type", type_name_of(node));
  if (!node.is_leaf()) return json.member("leaves", node.leaf_count());
  const Value& value = node.value();
  if (value.is_tensor()) {
    const Tensor& tensor = value.as_tensor();
    json.member("dtype", dtype_name(tensor.dtype())).key("dims").dims(tensor.dims());
    return json.member("bytes", tensor.byte_size());
  }
  const std::size_t size = value.scalar_bytes().size();
  return size > kMaxValueBytes ? json.member("bytes", size) : json.member("value", value);
}

}  // namespace nestbuf::command
