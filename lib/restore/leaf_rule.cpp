#include "restore/leaf_rule.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <cstddef>
#include <optional>

#include "cache/object_walk.hpp"
#include "cache/specs.hpp"
#include "core/bytes.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "nestbuf/leaf.hpp"
#include "restore/cast.hpp"

namespace nestbuf::detail {
namespace {

using ElementBytes = std::array<std::byte, sizeof(std::complex<double>)>;

ValueKind broad_kind(const Value& value) {
  return value.kind() == ValueKind::big_integer ? ValueKind::integer : value.kind();
}

// The dtype that holds a scalar's bytes as they are.
std::optional<DType> scalar_dtype(const Value& value) {
  const std::string_view bytes = value.scalar_bytes();
  switch (value.kind()) {
    case ValueKind::boolean: return DType::boolean;
    case ValueKind::integer: return DType::int64;
    case ValueKind::floating: return DType::float64;
    case ValueKind::complex: return DType::complex128;
    case ValueKind::big_integer:
      if (bytes.size() == 9 && bytes.back() == 0) return DType::uint64;
      [[fallthrough]];
    default: return std::nullopt;
  }
}

LeafMatch mistyped(const Value& saved, const Value& like, const char* hint = "") {
  const std::string wanted =
      SpecView::of(like) ? describe_leaf(like) : std::string(describe(broad_kind(like)));
  return {.fault = "saved " + describe_leaf(saved) + ", the template has " + wanted + hint};
}

// A number as a tensor of rank 0. Without a cast, it must keep its value and its kind, except that
// an integer may become a float.
LeafMatch fit_number(const Value& saved, const Value& like, DType to, bool may_cast, Arena& arena) {
  const std::optional<DType> from = scalar_dtype(saved);
  if (!from || !can_cast(*from, to)) return mistyped(saved, like);
  const std::span<const std::byte> in = as_bytes(saved.scalar_bytes()).first(dtype_bits(*from) / 8);
  auto& out = arena.make<ElementBytes>();
  const auto misfit = [&](const char* how) -> LeafMatch {
    return {.fault = "saved " + describe_leaf(saved) + ", which does not fit " +
                     std::string(dtype_name(to)) + how};
  };
  if (cast_elements(*from, in.data(), to, out.data(), 1) == 0) return misfit("");

  ElementBytes back{};
  const bool exact = (saved.kind() == ValueKind::floating && std::isnan(saved.as_float())) ||
                     (cast_elements(to, out.data(), *from, back.data(), 1) == 1 &&
                      std::ranges::equal(in, std::span(back).first(in.size())));
  const bool same_kind =
      element_kind(*from) == element_kind(to) ||
      (element_kind(*from) == ValueKind::integer && element_kind(to) == ValueKind::floating);
  if (!may_cast && !same_kind) return mistyped(saved, like, " (allow a cast to convert it)");
  if (!may_cast && !exact) return misfit(" exactly (allow a cast to round it)");
  return {arena.make<Tensor>(static_cast<const void*>(out.data()), to, Dims()),
          !exact || !same_kind};
}

LeafMatch match_tensor(const Value& saved, const Value& like, const SpecView& wanted, bool may_cast,
                       Arena& arena) {
  const std::optional<SpecView> found = SpecView::of(saved);
  if (!found) {
    if (!wanted.dims || !wanted.dims->empty()) return mistyped(saved, like);
    return fit_number(saved, like, wanted.dtype, may_cast, arena);
  }
  if (!saved.is_tensor()) return like.is_tensor() ? mistyped(saved, like) : LeafMatch{saved};
  if (!wanted.covers_dims_of(*found)) return mistyped(saved, like);
  const bool differs = found->dtype != wanted.dtype;
  if (differs && !can_cast(found->dtype, wanted.dtype)) return mistyped(saved, like);
  if (differs && !may_cast) return mistyped(saved, like, " (allow a cast to convert it)");
  // The destination may be a C++ bool, which must get 0 or 1 whatever byte was saved.
  const bool to_bools = wanted.dtype == DType::boolean &&
                        (saved.as_tensor().dims().empty() || ValueAccess::type(like) == &kCppBools);
  if (!differs && !to_bools) return {saved};
  return {arena.make<Tensor>(cast_tensor(saved.as_tensor(), wanted.dtype)), differs};
}

LeafMatch match_scalar(const Value& saved, const Value& like, bool may_cast, Arena& arena) {
  if (broad_kind(saved) == broad_kind(like)) return {saved};
  // A counter that starts as a number is often an array after the first step.
  if (saved.is_tensor() && saved.as_tensor().dims().empty() &&
      element_kind(saved.as_tensor().dtype()) == broad_kind(like)) {
    return {saved};
  }
  const std::optional<DType> to = scalar_dtype(like);
  if (!may_cast || !to || *to == DType::uint64) return mistyped(saved, like);
  LeafMatch match = fit_number(saved, like, *to, true, arena);
  if (!match.fault.empty()) return match;
  const auto word =
      read_as<std::uint64_t>(static_cast<const char*>(match.value.as_tensor().data()));
  return {ValueAccess::make(like.kind(), word, nullptr), true};
}

}  // namespace

bool is_number(const Value& value) noexcept {
  const bool is_element = value.is_tensor() && value.as_tensor().dims().empty();
  const ValueKind kind = is_element ? element_kind(value.as_tensor().dtype()) : broad_kind(value);
  return kind == ValueKind::integer || kind == ValueKind::floating || kind == ValueKind::complex;
}

LeafMatch match_leaf(const Value& saved, const Value& like, bool may_cast, Arena& arena) {
  if (is_open(like)) return {saved};
  const std::optional<SpecView> wanted = SpecView::of(like);
  LeafMatch match = wanted ? match_tensor(saved, like, *wanted, may_cast, arena)
                           : match_scalar(saved, like, may_cast, arena);
  // The template's type name holds unless a scalar became a tensor.
  const LeafType* type = ValueAccess::type(like);
  if (type == nullptr || (!wanted && saved.is_tensor())) {
    type = saved.kind() == match.value.kind() ? ValueAccess::type(saved) : nullptr;
  }
  if (type != nullptr) match.value = match.value.with_type(*type);
  return match;
}

std::string describe_leaf(const Value& leaf) { return shorten(to_string(leaf), 100); }

}  // namespace nestbuf::detail
