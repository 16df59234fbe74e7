#include "core/scalar_codec.hpp"

#include <algorithm>

#include "core/bytes.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/leaf.hpp"
#include "nestbuf/limits.hpp"

namespace nestbuf::detail {

const char* scalar_fault(ValueKind kind, std::string_view bytes) noexcept {
  const auto sized = [&](std::size_t size) {
    return bytes.size() == size ? nullptr : "a scalar has the wrong size for its kind";
  };
  switch (kind) {
    case ValueKind::null:
    case ValueKind::unknown: return sized(0);
    case ValueKind::boolean:
      if (!bytes.empty() && (bytes.front() & ~1) != 0) return "a bool is neither 0 nor 1";
      return sized(1);
    case ValueKind::integer:
    case ValueKind::floating: return sized(8);
    case ValueKind::complex: return sized(16);
    case ValueKind::big_integer: {
      const Value value = Value::integer(bytes);
      const bool shortest = value.kind() == kind && value.scalar_bytes().size() == bytes.size();
      return shortest ? nullptr : "a big integer is not in its shortest form";
    }
    case ValueKind::string: return is_utf8(bytes) ? nullptr : "a string is not valid UTF-8";
    case ValueKind::bytes: return nullptr;
    case ValueKind::tensor:
    case ValueKind::spec: break;
  }
  return "a scalar is of an unknown kind";
}

constexpr const char* kNameTooLong = "a type name is past the format's limit of 1024 bytes";

const char* name_fault(std::string_view name) noexcept {
  if (name.size() > kMaxNameBytes) return kNameTooLong;
  return is_utf8(name) ? nullptr : "a type name is not valid UTF-8";
}

void refuse_if(const char* fault) {
  if (fault == nullptr) return;
  if (std::string_view(fault) == kNameTooLong) throw LimitError(fault);
  throw UsageError(ErrorCode::unsupported, fault);
}

Value decode_scalar(ValueKind kind, std::string_view bytes) noexcept {
  switch (kind) {
    case ValueKind::big_integer: return Value::integer(bytes);
    case ValueKind::complex: return read_as<std::complex<double>>(bytes.data());
    case ValueKind::string: return bytes;
    case ValueKind::bytes: return Value::bytes(bytes);
    default: break;
  }
  std::uint64_t word = 0;
  std::ranges::copy(bytes, reinterpret_cast<char*>(&word));
  return ValueAccess::make(kind, word, nullptr);
}

namespace {

// A static leaf has no field for a note, so a member of an enum has it in place of attributes.
constexpr std::string_view kMemberNote = "value=";

bool is_member_note(std::string_view type_name, std::string_view text) noexcept {
  return type_name.starts_with("enum[") && text.starts_with(kMemberNote);
}

}  // namespace

void append_static_leaf(std::string& out, const Value& value) {
  if (value.is_tensor() || value.kind() == ValueKind::spec) {
    throw UsageError(ErrorCode::unsupported,
                     "static data holds only scalars, not " + std::string(describe(value.kind())));
  }
  const LeafType& type = value.type();
  const bool is_noted = type.attributes.empty() && is_member_note(type.name, type.note);
  const std::string_view beside = is_noted ? type.note : type.attributes;
  refuse_if(name_fault(type.name));
  refuse_if(name_fault(beside));
  refuse_if(scalar_fault(value.kind(), value.scalar_bytes()));
  out += static_cast<char>(value.kind());
  append_field(out, type.name);
  append_field(out, beside);
  append_field(out, value.scalar_bytes());
}

std::optional<StaticLeaf> take_static_leaf(std::string_view& rest) noexcept {
  if (rest.empty()) return std::nullopt;
  std::string_view fields = rest.substr(1);
  const auto name = take_field(fields);
  const auto attributes = take_field(fields);
  const auto bytes = take_field(fields);
  if (!name || !attributes || !bytes) return std::nullopt;
  const auto kind = static_cast<ValueKind>(rest.front());
  rest = fields;
  if (is_member_note(*name, *attributes)) return StaticLeaf{kind, {*name, {}, *attributes}, *bytes};
  return StaticLeaf{kind, {*name, *attributes}, *bytes};
}

std::string_view without_notes(std::string_view leaves, std::string& room) {
  if (leaves.find(kMemberNote) == std::string_view::npos) return leaves;
  while (const auto leaf = take_static_leaf(leaves)) {
    room += static_cast<char>(leaf->kind);
    append_field(room, leaf->type.name);
    append_field(room, leaf->type.attributes);
    append_field(room, leaf->bytes);
  }
  return room;
}

}  // namespace nestbuf::detail
