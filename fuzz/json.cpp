// A JSON text, as plain data and as an index of safetensors files.

#include "interop/json.hpp"

#include <algorithm>
#include <cmath>

#include "core/bytes.hpp"
#include "exercise.hpp"
#include "hash/structural.hpp"
#include "interop/importer.hpp"
#include "interop/safetensors.hpp"

namespace nestbuf::fuzz {
namespace {

Nest<Value> parse(std::span<const std::byte> bytes) {
  return detail::import_json(*detail::memory_input(bytes), kLimits);
}

// Whatever its name, it holds the one tensor "w".
std::shared_ptr<const detail::Input> open_shard(const std::string& name) {
  require(!name.starts_with('/') && ('/' + name + '/').find("/../") == std::string::npos,
          "a shard is within the folder");
  using namespace std::string_view_literals;
  return detail::memory_input(
      detail::as_bytes("\x34\0\0\0\0\0\0\0"
                       R"({"w":{"dtype":"U8","shape":[],"data_offsets":[0,1]}}x)"sv));
}

void use_as_index(const Nest<Value>& json) {
  const auto document = attempt([&] {
    return detail::importing("index",
                             [&] { return detail::import_shards(json, open_shard, kLimits); });
  });
  if (document) exercise(document->state);
}

void use_json(std::span<const std::byte> bytes) {
  const auto state = attempt([&] { return parse(bytes); });
  if (!state) return;
  exercise(*state);

  // These are read, but standard JSON cannot hold them.
  const auto is_not_finite = [](const Value& leaf) {
    return leaf.kind() == ValueKind::floating && !std::isfinite(leaf.as_float());
  };
  if (std::ranges::any_of(state->leaves(), is_not_finite)) return;

  detail::Losses none_allowed(false);
  detail::check_json(*state, {}, none_allowed, {});
  const std::string text = detail::json_text(*state);
  require(!has_control_bytes(text), "JSON is safe to print");
  const Nest<Value> again = parse(detail::as_bytes(text));
  require(detail::are_equal(*state, again, detail::Strictness::key, LeafMode::content),
          "JSON comes back with its types, bits and order");
  if (detail::lists_shards(*state)) use_as_index(*state);
}

}  // namespace
}  // namespace nestbuf::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  nestbuf::fuzz::use_json(std::as_bytes(std::span(data, size)));
  return 0;
}
