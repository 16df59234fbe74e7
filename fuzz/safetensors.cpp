// A safetensors file. Few mutations keep its sizes in step, so each input is also tried with the
// header's size and the file's length made to fit.

#include "interop/safetensors.hpp"

#include <algorithm>
#include <charconv>

#include "core/bytes.hpp"
#include "exercise.hpp"
#include "hash/structural.hpp"
#include "interop/json.hpp"
#include "interop/statistics.hpp"

namespace nestbuf::fuzz {
namespace {

Document read_file(std::span<const std::byte> bytes) {
  return detail::import_safetensors(detail::memory_input(bytes), kLimits);
}

std::vector<std::byte> write_file(const Document& document) {
  detail::Losses none_allowed(false);
  detail::OutputBudget unlimited;
  std::vector<std::byte> bytes;
  detail::VectorSink sink(bytes);
  Arena names;
  detail::SafetensorsLayout(detail::dotted_names(document.state, none_allowed, names),
                            document.metadata, unlimited)
      .write(sink);
  return bytes;
}

void use_elements(const Nest<Value>& state) {
  for (const Value& leaf : state.leaves()) {
    const auto statistics = detail::statistics_of(leaf.as_tensor(), {});
    require(statistics.finite + statistics.nan + statistics.inf == leaf.as_tensor().size(),
            "each element is counted");
    require(detail::change_between(leaf, leaf, {})->differing == 0, "a tensor equals itself");
  }
  const auto text = attempt([&] {
    detail::Losses allowed(true);
    detail::check_json(state, {}, allowed, {1 << 16, 0});
    return detail::json_text(state);
  });
  require(!text || !has_control_bytes(*text), "JSON is safe to print");
}

void use_file(std::span<const std::byte> bytes) {
  const auto document = attempt([&] { return read_file(bytes); });
  if (!document) return;
  exercise(document->state);
  use_elements(document->state);

  const auto written = write_file(*document);
  const Document again = read_file(written);
  require(again.metadata == document->metadata, "metadata comes back");
  require(
      detail::are_equal(document->state, again.state, detail::Strictness::key, LeafMode::content),
      "tensors come back in their order");
  require(write_file(again) == written, "a document has one encoding");
}

// The header ends at its first "}}", and the data at the highest number before a "]}".
std::string with_fitting_sizes(std::string_view file) {
  const std::size_t end = file.find("}}", 8);
  if (end == std::string_view::npos) return "";
  const std::string_view header = file.substr(8, end - 6);
  std::uint16_t data_size = 0;
  for (auto at = header.find("]}"); at != std::string_view::npos; at = header.find("]}", at + 1)) {
    std::uint16_t offset = 0;
    std::from_chars(header.data() + (header.rfind(',', at) + 1), header.data() + at, offset);
    data_size = std::max(data_size, offset);
  }
  std::string fitted(detail::bytes_of(std::uint64_t{header.size()}));
  fitted.append(file.substr(8)).resize(8 + header.size() + data_size);
  return fitted;
}

}  // namespace
}  // namespace nestbuf::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace nestbuf;
  const auto bytes = std::as_bytes(std::span(data, size));
  fuzz::use_file(bytes);
  const std::string fitted = fuzz::with_fitting_sizes(detail::as_text(bytes));
  fuzz::use_file(detail::as_bytes(fitted));
  return 0;
}
