#include "nestbuf/value.hpp"

#include <algorithm>
#include <ostream>

#include "core/big_integer.hpp"
#include "core/buffer.hpp"
#include "core/bytes.hpp"
#include "core/describe.hpp"
#include "core/gather.hpp"
#include "core/text.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/leaf.hpp"

namespace nestbuf {
namespace {

constexpr std::size_t kMaxShownBytes = 1000;

char sign_extension(char byte) noexcept { return (byte & 0x80) != 0 ? '\xFF' : '\0'; }

bool same_content(const Tensor& a, const Tensor& b) {
  if (a.is_same(b)) return true;
  if (a.dtype() != b.dtype() || !std::ranges::equal(a.dims(), b.dims())) return false;
  const std::size_t step = std::min<std::uint64_t>(a.byte_size(), 1 << 20);
  const auto left = a.is_contiguous() ? nullptr : detail::allocate_buffer(step);
  const auto right = b.is_contiguous() ? nullptr : detail::allocate_buffer(step);
  for (std::uint64_t offset = 0; offset < a.byte_size(); offset += step) {
    const std::size_t size = std::min(step, a.byte_size() - offset);
    if (detail::as_text(detail::view_or_read(a, offset, size, left.get())) !=
        detail::as_text(detail::view_or_read(b, offset, size, right.get()))) {
      return false;
    }
  }
  return true;
}

std::string show_text(std::string_view text, std::string (*quote)(std::string_view)) {
  return quote(detail::shorten(text, kMaxShownBytes));
}

std::string show_spec(const TensorSpec& spec) {
  std::string text = "TensorSpec(" + std::string(dtype_name(spec.dtype));
  text += spec.dims ? detail::format_dims(*spec.dims) : "[...]";
  if (!spec.name.empty()) text += ", " + show_text(spec.name, detail::quote);
  return text + ')';
}

}  // namespace

Value Value::integer(std::string_view twos_complement) noexcept {
  std::string_view bytes = twos_complement;
  while (bytes.size() > 1 && bytes.back() == sign_extension(bytes[bytes.size() - 2])) {
    bytes.remove_suffix(1);
  }
  if (bytes.size() > 8) return {ValueKind::big_integer, bytes.data(), bytes.size()};
  std::array<char, 8> word{};
  if (!bytes.empty()) word.fill(sign_extension(bytes.back()));
  bytes.copy(word.data(), bytes.size());
  return std::bit_cast<std::int64_t>(word);
}

std::uint64_t Value::as_uint() const {
  if (kind_ != ValueKind::big_integer && as_int() >= 0) return words_[0];
  const std::string_view bytes = scalar_bytes();
  if (bytes.size() != 9 || bytes.back() != 0) throw UsageError("the integer does not fit uint64");
  return detail::read_as<std::uint64_t>(bytes.data());
}

void Value::throw_wrong_kind(ValueKind wanted) const {
  throw UsageError("the value is " + std::string(detail::describe(kind_)) + ", not " +
                   std::string(detail::describe(wanted)));
}

bool operator==(const Value& a, const Value& b) {
  if (a.kind() != b.kind()) return false;
  if (a.is_tensor()) return same_content(a.as_tensor(), b.as_tensor());
  if (a.kind() == ValueKind::spec) return a.as_spec() == b.as_spec();
  return a.scalar_bytes() == b.scalar_bytes();
}

std::string to_string(const Value& value) {
  const std::string_view bytes = value.scalar_bytes();
  switch (value.kind()) {
    case ValueKind::null: return "null";
    case ValueKind::boolean: return value.as_bool() ? "true" : "false";
    case ValueKind::integer: return std::to_string(value.as_int());
    case ValueKind::big_integer:
      return detail::to_decimal(bytes).value_or("<an integer of " + std::to_string(bytes.size()) +
                                                " bytes>");
    case ValueKind::floating: return detail::format_float(value.as_float());
    case ValueKind::complex:
      return "complex(" + detail::format_float(value.as_complex().real()) + ", " +
             detail::format_float(value.as_complex().imag()) + ')';
    case ValueKind::string: return show_text(bytes, detail::quote);
    case ValueKind::bytes: return show_text(bytes, detail::quote_bytes);
    case ValueKind::tensor:
      return std::string(dtype_name(value.as_tensor().dtype())) +
             detail::format_dims(value.as_tensor().dims());
    case ValueKind::spec: return show_spec(value.as_spec());
    case ValueKind::unknown: break;
  }
  return "unknown";
}

std::ostream& operator<<(std::ostream& out, const Value& value) { return out << to_string(value); }

namespace detail {

Value ValueKeeper::copy(Value value) {
  Value kept = ValueAccess::borrows(value) ? copy_contents(value) : value;
  if (ValueAccess::is_borrowed_copy(value)) ValueAccess::mark_borrowed_copy(kept);
  const LeafType* const type = ValueAccess::type(value);
  if (type == nullptr) return kept;
  if (last_type_ == nullptr || *last_type_ != *type || last_type_->note != type->note) {
    last_type_ = &arena_->make<LeafType>(LeafType{
        arena_->copy(type->name), arena_->copy(type->attributes), arena_->copy(type->note)});
  }
  return kept.with_type(*last_type_);
}

Value ValueKeeper::with_owner(const Value& kept, const std::shared_ptr<const void>& owner) {
  if (!kept.is_tensor() || kept.as_tensor().owner() != nullptr) return kept;
  const Tensor& old = kept.as_tensor();
  const auto make = [&](auto* data) -> const Tensor* {
    return &arena_->make<Tensor>(data, old.dtype(), old.dims(), old.strides(), owner);
  };
  Value owned = kept;
  ValueAccess::repoint(owned,
                       old.is_writable() ? make(const_cast<void*>(old.data())) : make(old.data()));
  return owned;
}

Value ValueKeeper::copy_contents(Value value) {
  if (value.is_tensor()) return arena_->make<Tensor>(value.as_tensor());
  if (value.kind() == ValueKind::spec) return arena_->make<TensorSpec>(value.as_spec());
  if (const SharedText* shared = ValueAccess::shared_text(value)) {
    return ValueAccess::make(value.kind(), arena_->make<SharedText>(*shared));
  }
  const std::string_view text = value.scalar_bytes();
  if (text.size() < SharedText::kMinSize) {
    ValueAccess::repoint(value, arena_->copy(text).data());
    return value;
  }
  const auto owner = std::make_shared<const std::string>(text);
  return ValueAccess::make(value.kind(), arena_->make<SharedText>(SharedText{*owner, owner}));
}

}  // namespace detail
}  // namespace nestbuf
