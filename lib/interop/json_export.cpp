// A nest as JSON text.

#include <cmath>
#include <unordered_map>
#include <vector>

#include "core/big_integer.hpp"
#include "core/bytes.hpp"
#include "core/outline.hpp"
#include "core/text.hpp"
#include "core/walker.hpp"
#include "interop/json.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

std::string json_float(double number) {
  if (std::isfinite(number)) return format_float(number);
  if (std::isnan(number)) return R"("NaN")";
  return number > 0 ? R"("Infinity")" : R"("-Infinity")";
}

std::string json_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "\"";
  for (const std::byte byte : std::as_bytes(std::span(bytes))) {
    const auto bits = std::to_integer<unsigned>(byte);
    text += {kDigits[bits >> 4], kDigits[bits & 0xF]};
  }
  return text + '"';
}

class JsonExporter {
 public:
  JsonExporter(View<const Value> state, Output& out, const Progress& progress)
      : leaves_(state.leaves()),
        walker_(state, Walker::Order::insertion),
        json_(out),
        progress_(&progress) {
    for (const Value& leaf : leaves_) total_ += leaf.is_tensor() ? leaf.as_tensor().byte_size() : 0;
  }

  void run() {
    while (walker_.next()) {
      if (walker_.event() == Walker::Event::leave) {
        if (walker_.node().kind() != Kind::composite) json_.end();
        continue;
      }
      if (walker_.depth() > 0 && Access::node(walker_.parent()).is_keyed()) {
        json_.key(key_text(walker_.key()));
      }
      if (walker_.event() == Walker::Event::leaf) {
        write_leaf(leaves_[walker_.first_leaf()]);
      } else if (walker_.node().kind() != Kind::composite) {
        open(walker_.node());
      }
    }
    json_.finish();
  }

 private:
  [[nodiscard]] bool is_row(const Structure& node) const {
    for (std::size_t i = 0; i < node.size(); ++i) {
      if (!node.child(i).is_leaf() || leaves_[walker_.first_leaf() + i].is_tensor()) return false;
    }
    return true;
  }

  void open(const Structure& node) {
    if (Access::node(node).is_keyed()) {
      json_.begin_object();
    } else {
      json_.begin_array(is_row(node) ? Lines::one : Lines::many);
    }
  }

  void write_leaf(const Value& value) {
    const std::string_view bytes = value.scalar_bytes();
    if (value.is_tensor()) {
      write_json_tensor(LeafTensor(value).get(), json_, [this](std::uint64_t size) {
        done_ += size;
        if (*progress_) (*progress_)(done_, total_);
      });
    } else if (value.kind() == ValueKind::big_integer && bytes.size() >= SharedText::kMinSize) {
      std::string& decimal = decimals_[bytes.data()];
      if (decimal.empty()) decimal = json_scalar(value);
      json_.spelled(decimal);
    } else {
      json_.scalar(value);
    }
  }

  std::span<const Value> leaves_;
  Walker walker_;
  JsonWriter json_;
  const Progress* progress_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
  std::unordered_map<const char*, std::string> decimals_;  // Slow to make, and may have aliases.
};

}  // namespace

void write_json(View<const Value> state, Output& out, const Progress& progress) {
  JsonExporter(state, out, progress).run();
}

std::string json_text(View<const Value> state) {
  std::vector<std::byte> bytes;
  VectorSink sink(bytes);
  Output out(sink);
  write_json(state, out);
  out.flush();
  return std::string(as_text(std::span(bytes)));
}

std::string json_scalar(const Value& value) {
  switch (value.kind()) {
    case ValueKind::null:
    case ValueKind::boolean:
    case ValueKind::integer: return to_string(value);
    case ValueKind::big_integer:
      if (const auto decimal = to_decimal(value.scalar_bytes())) return *decimal;
      throw LimitError("an integer is past the limit of " + std::to_string(kMaxDecimalDigits) +
                       " decimal digits: read it as raw bytes");
    case ValueKind::floating: return json_float(value.as_float());
    case ValueKind::complex:
      return '[' + json_float(value.as_complex().real()) + ", " +
             json_float(value.as_complex().imag()) + ']';
    case ValueKind::string: return quote(value.as_string());
    case ValueKind::bytes: return json_hex(value.as_bytes());
    default: return quote(to_string(value));
  }
}

std::string key_text(KeyView key) {
  return key.kind() == KeyKind::string ? std::string(key.as_string()) : to_string(key);
}

}  // namespace nestbuf::detail
