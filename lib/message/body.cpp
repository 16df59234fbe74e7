#include "message/body.hpp"

#include <algorithm>
#include <string>

#include "core/describe.hpp"
#include "core/scalar_codec.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "message/fit.hpp"
#include "message/scratch.hpp"
#include "restore/copies.hpp"
#include "restore/sink.hpp"

namespace nestbuf::detail::wire {
namespace {

constexpr std::uint64_t kWord = sizeof(std::uint64_t);

std::span<const Piece> pieces_of(const Layout& layout, View<const Value> value, Arena& scratch,
                                 Classes classes) {
  const std::span<const Place> places = match_paths(layout.signature, value, scratch, classes);
  return scratch.generate<Piece>(places.size(), [&](std::size_t leaf) {
    return piece_of(layout, leaf, value.leaves()[leaf_at(places[leaf], layout, leaf)]);
  });
}

// Calls `f` with each number that comes before the bytes of a variable leaf.
template <class F>
void for_each_size(const Field& field, const Piece& piece, F f) {
  if (field.is_text()) f(piece.size);
  if (!field.has_rank) f(piece.dims.size());
  for (std::size_t axis = 0; axis < piece.dims.size(); ++axis) {
    if (!field.has_rank || field.dims[axis] == kUnknownDim) {
      f(static_cast<std::uint64_t>(piece.dims[axis]));
    }
  }
}

void write_piece(const Piece& piece, std::byte* out) {
  if (piece.tensor != nullptr) {
    piece.tensor->read(piece.offset, {out, piece.size});
  } else {
    copy_bytes(out, piece.data, piece.size);
  }
}

bool overlaps(const Piece& piece, std::span<const std::byte> frame) noexcept {
  if (piece.size == 0 || (piece.tensor != nullptr && piece.tensor->data() == nullptr)) return false;
  const auto address = [](const std::byte* at) { return reinterpret_cast<std::uintptr_t>(at); };
  const Footprint read = piece.tensor != nullptr
                             ? footprint_of(*piece.tensor)
                             : Footprint{address(piece.data), address(piece.data) + piece.size};
  return read.begin < address(frame.data()) + frame.size() && address(frame.data()) < read.end;
}

// Takes the variable leaves from the end of a message, one after another.
class VariableReader {
 public:
  VariableReader(std::span<const std::byte> rest, Arena& scratch) noexcept
      : rest_(rest), scratch_(&scratch) {}

  Piece take(const Field& field) {
    Piece piece;
    if (field.is_text()) {
      piece.size = take_number();
    } else {
      piece.dims = take_dims(field);
      const Extent extent = extent_of(field.dtype, piece.dims);
      refuse(extent.fault);
      piece.size = extent.bytes;
    }
    piece.data = take_bytes(piece.size);
    if (field.is_text()) refuse(text_fault(field, as_text(std::span(piece.data, piece.size))));
    return piece;
  }
  [[nodiscard]] bool is_done() const noexcept { return rest_.empty(); }

 private:
  static void refuse(const char* fault) {
    if (fault != nullptr) throw CorruptError(std::string("malformed message: ") + fault);
  }
  static const char* text_fault(const Field& field, std::string_view text) noexcept {
    const bool is_small_integer = field.kind == ValueKind::big_integer && text.size() == kWord;
    return is_small_integer ? nullptr : scalar_fault(field.kind, text);
  }

  const std::byte* take_bytes(std::uint64_t size) {
    if (size > rest_.size() || padded(size) > rest_.size()) refuse("a leaf goes past its end");
    return std::exchange(rest_, rest_.subspan(padded(size))).data();
  }
  std::uint64_t take_number() { return read_as<std::uint64_t>(take_bytes(kWord)); }
  std::span<const std::int64_t> take_dims(const Field& field) {
    const std::uint64_t rank = field.has_rank ? field.dims.size() : take_number();
    if (rank > kMaxRank) refuse("a rank is past 64");
    return scratch_->generate<std::int64_t>(rank, [&](std::size_t axis) {
      const bool is_known = field.has_rank && field.dims[axis] != kUnknownDim;
      return is_known ? field.dims[axis] : static_cast<std::int64_t>(take_number());
    });
  }

  std::span<const std::byte> rest_;
  Arena* scratch_;
};

}  // namespace

Piece piece_of(const Layout& layout, std::size_t leaf, const Value& value) {
  const Field& field = layout.fields[leaf];
  if (value.kind() == ValueKind::spec || value.kind() == ValueKind::unknown) {
    throw_misfit(layout, leaf, std::string(describe(value.kind())), describe(field));
  }
  const Field found = Field::of(value);
  if (!fits(field, found)) throw_misfit(layout, leaf, describe(found), describe(field));
  if (value.is_tensor()) {
    const Tensor& tensor = value.as_tensor();
    return {static_cast<const std::byte*>(tensor.data()), found.size, found.dims,
            tensor.is_contiguous() ? nullptr : &tensor};
  }
  if (field.kind == ValueKind::string && !is_utf8(value.as_string())) {
    throw UsageError("the string is not UTF-8", layout.signature.leaf_path(leaf));
  }
  return {as_bytes(value.scalar_bytes()).data(), found.size};
}

Draft::Draft(const Layout& layout, View<const Value> value, Arena& scratch, Classes classes)
    : Draft(layout, pieces_of(layout, value, scratch, classes), scratch) {}

Draft::Draft(const Layout& layout, std::span<const Piece> pieces, Arena& scratch)
    : layout_(&layout), pieces_(pieces), scratch_(&scratch), size_(layout.fixed_end) {
  for (const std::uint32_t leaf : layout.variable) {
    for_each_size(layout.fields[leaf], pieces[leaf], [&](std::uint64_t) { size_ += kWord; });
    size_ += padded(pieces[leaf].size);
    if (size_ > kMaxFrameSize) {
      throw LimitError("a message is past the format's limit of 2^60 bytes",
                       layout.signature.leaf_path(leaf));
    }
  }
}

void Draft::write_body(std::span<std::byte> frame) const {
  if (std::ranges::none_of(pieces_, [&](const Piece& piece) { return overlaps(piece, frame); })) {
    write_apart(frame);
    return;
  }
  const std::span<std::byte> copy = reserve_bytes(*scratch_, size_);
  write_apart(copy);
  std::ranges::copy(copy.subspan(kHeaderSize), frame.begin() + kHeaderSize);
}

// Padding is written first, as a whole word that the leaf before it then partly covers.
void Draft::write_apart(std::span<std::byte> frame) const {
  std::byte* out = frame.data() + layout_->fixed_end;
  std::memset(out - kWord, 0, kWord);
  for (const std::uint32_t leaf : layout_->fixed) {
    write_piece(pieces_[leaf], frame.data() + layout_->fields[leaf].offset);
  }
  for (const std::uint32_t leaf : layout_->variable) {
    const Piece& piece = pieces_[leaf];
    for_each_size(layout_->fields[leaf], piece, [&](std::uint64_t number) {
      std::memcpy(std::exchange(out, out + kWord), &number, kWord);
    });
    if (piece.size == 0) continue;
    std::memset(out + padded(piece.size) - kWord, 0, kWord);
    write_piece(piece, std::exchange(out, out + padded(piece.size)));
  }
}

std::size_t Draft::write(std::span<std::byte> buffer) const {
  if (buffer.size() < size_) throw_buffer_too_small(size_, buffer.size());
  write_body(buffer.first(size_));
  seal(buffer.first(size_), layout_->lone_header(size_), layout_->digest.high);
  return size_;
}

std::vector<std::byte> Draft::to_bytes() const {
  std::vector<std::byte> bytes(size_);
  static_cast<void>(write(bytes));
  return bytes;
}

void throw_buffer_too_small(std::uint64_t needed, std::size_t size) {
  throw UsageError("the message needs " + std::to_string(needed) + " bytes, but the buffer has " +
                   std::to_string(size));
}

void check_header(const Layout& layout, std::span<const std::byte> message) {
  const FrameHeader header = message.size() < kHeaderSize ? FrameHeader() : header_of(message);
  const bool can_have_size =
      message.size() == layout.fixed_end || (!layout.is_fixed() && header.is_intact());
  if (can_have_size && header.is_like(layout.lone_header(message.size()))) return;
  const std::uint64_t size = size_in_header(message);
  if (header.tag != layout.least_header.tag) {
    throw CorruptError(ErrorCode::wrong_format, "the message is of another schema");
  }
  if (size == message.size()) throw CorruptError("malformed message: its size is wrong");
  throw CorruptError(std::string(size > message.size() ? "the message is cut off"
                                                       : "other bytes follow the message") +
                     ": it has " + std::to_string(size) + " bytes, and " +
                     std::to_string(message.size()) + " were given");
}

void check_message(const Layout& layout, std::span<const std::byte> message) {
  check_header(layout, message);
  check_body(message, layout.digest.high);
}

void Body::locate(std::span<const std::byte> frame, Arena& scratch) {
  if (frame.size() < layout_->fixed_end) throw CorruptError("malformed message: it is too short");
  VariableReader reader(frame.subspan(layout_->fixed_end), scratch);
  const auto take = [&](std::size_t nth) {
    const std::uint32_t leaf = layout_->variable[nth];
    return with_path([&] { return reader.take(layout_->fields[leaf]); },
                     [&] { return layout_->signature.leaf_path(leaf); });
  };
  variable_ = scratch.generate<Piece>(layout_->variable.size(), take).data();
  if (!reader.is_done()) throw CorruptError("malformed message: it is longer than its leaves");
}

Value Body::scalar(std::size_t leaf) const noexcept {
  const Piece piece = (*this)[leaf];
  const std::string_view bytes = as_text(std::span(piece.data, piece.size));
  switch (const ValueKind kind = layout_->fields[leaf].kind) {
    case ValueKind::boolean: return bytes.front() != 0;
    case ValueKind::big_integer: return Value::integer(bytes);
    default: return decode_scalar(kind, bytes);
  }
}

View<const Value> Body::view(Arena& arena, const std::shared_ptr<const void>& owner,
                             bool writable) const {
  const auto value_of = [&](std::size_t leaf) -> Value {
    const Field& field = layout_->fields[leaf];
    if (field.kind != ValueKind::tensor) return scalar(leaf);
    const Piece piece = (*this)[leaf];
    if (!writable) return arena.make<Tensor>(piece.data, field.dtype, piece.dims, Dims(), owner);
    return arena.make<Tensor>(const_cast<std::byte*>(piece.data), field.dtype, piece.dims, Dims(),
                              owner);
  };
  const std::span values = arena.generate<Value>(layout_->fields.size(), [&](std::size_t leaf) {
    return with_type_of(*layout_, leaf, value_of(leaf));
  });
  return Access::make<View<const Value>>(layout_->signature, values.data());
}

Nest<Value> Body::nest(const std::shared_ptr<const void>& owner) const {
  const Scratch scratch;
  return Nest<Value>(view(*scratch, owner, owner != nullptr));
}

}  // namespace nestbuf::detail::wire
