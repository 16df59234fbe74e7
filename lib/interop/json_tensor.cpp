// A tensor as nested JSON arrays.

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <vector>

#include "interop/elements.hpp"
#include "interop/json.hpp"

namespace nestbuf::detail {
namespace {

// The dims before the first that is 0. What they hold is an element, or else an empty array.
std::span<const std::int64_t> outer_dims(const Tensor& tensor) noexcept {
  const auto dims = tensor.dims();
  return {dims.begin(), std::ranges::find(dims, 0)};
}

// The float64 that prints as a float32's shortest digits: 0.1, not 0.10000000149011612.
double with_float32_digits(double number) {
  if (!std::isfinite(number)) return number;
  std::array<char, 32> digits{};
  const char* const end =
      std::to_chars(digits.begin(), digits.end(), static_cast<float>(number)).ptr;
  std::from_chars(digits.begin(), end, number);
  return number;
}

std::string json_element(DType dtype, long double number) {
  const Value element = element_value(number, element_kind(dtype));
  const bool narrow = element.kind() == ValueKind::floating && dtype != DType::float64;
  return json_scalar(narrow ? with_float32_digits(element.as_float()) : element);
}

std::string json_element(DType dtype, const std::complex<long double>& number) {
  const DType part = dtype == DType::complex64 ? DType::float32 : DType::float64;
  return '[' + json_element(part, number.real()) + ", " + json_element(part, number.imag()) + ']';
}

// Opens and closes arrays around items that come in row-major order.
class ArrayWriter {
 public:
  ArrayWriter(std::span<const std::int64_t> dims, JsonWriter& json)
      : dims_(dims), index_(dims.size()), json_(&json) {}

  // Returns false after the last item.
  bool add(std::string_view item) {
    for (; open_ + 1 < dims_.size(); ++open_) json_->begin_array();
    for (; open_ < dims_.size(); ++open_) json_->begin_array(Lines::one);
    json_->spelled(item);
    for (; open_ > 0 && ++index_[open_ - 1] == dims_[open_ - 1]; --open_) {
      index_[open_ - 1] = 0;
      json_->end();
    }
    return open_ > 0;
  }

 private:
  std::span<const std::int64_t> dims_;
  std::vector<std::int64_t> index_;
  std::size_t open_ = 0;
  JsonWriter* json_;
};

}  // namespace

std::uint64_t least_json_size(const Tensor& tensor) noexcept {
  std::uint64_t items = 1;  // A tensor's nonzero dims never overflow.
  for (const std::int64_t dim : outer_dims(tensor)) items *= static_cast<std::uint64_t>(dim);
  const std::uint64_t with_comma = tensor.byte_size() == 0 ? 4 : 3;
  return std::min(items - 1, std::numeric_limits<std::uint64_t>::max() / 4) * with_comma;
}

void write_json_tensor(const Tensor& tensor, JsonWriter& json, const Advance& advance) {
  ArrayWriter arrays(outer_dims(tensor), json);
  for (bool more = tensor.byte_size() == 0; more;) more = arrays.add("[]");
  with_number_type(tensor.dtype(), tensor.dtype(), [&]<class Number>(Number) {
    ElementReader<Number> reader(tensor, advance);
    for (auto batch = reader.next(); !batch.empty(); batch = reader.next()) {
      for (const Number& number : batch) arrays.add(json_element(tensor.dtype(), number));
    }
  });
}

}  // namespace nestbuf::detail
