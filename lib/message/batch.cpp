#include "message/batch.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "core/buffer.hpp"
#include "core/describe.hpp"
#include "core/shape.hpp"
#include "core/text.hpp"
#include "core/walker.hpp"
#include "message/fit.hpp"
#include "message/scratch.hpp"
#include "message/targets.hpp"
#include "nestbuf/detail/descriptor_builder.hpp"
#include "restore/copies.hpp"

namespace nestbuf::detail::wire {
namespace {

// Says which message of a batch a `CorruptError` is about.
template <class F>
decltype(auto) in_message(std::size_t index, F work) {
  try {
    return work();
  } catch (const CorruptError& error) {
    throw CorruptError(error.code(),
                       "message " + std::to_string(index) + " of the batch: " + error.what());
  }
}

// These containers hold only single values, so no reader could build one from columns.
void expect_stackable(const Layout& layout) {
  for (Walker walker(layout.signature); walker.next();) {
    if (walker.event() != Walker::Event::enter) continue;
    const Structure node = walker.node();
    const std::string_view name = node.type_name();
    if (name != "set" && name != "frozenset" && name != "range" && name != "torch.Size") continue;
    for (std::size_t i = 0; i < node.leaf_count(); ++i) {
      const std::size_t leaf = walker.first_leaf() + i;
      if (layout.fields[leaf].kind == ValueKind::null) continue;
      throw UsageError(ErrorCode::unsupported,
                       "cannot stack the items of a " + std::string(name) +
                           ": store a list or an array, or read one message at a time",
                       layout.signature.leaf_path(leaf));
    }
  }
}

// The schema's structure, with a list of `count` leaves in place of each listed one.
Descriptor batch_structure(const Layout& layout, std::size_t count) {
  if (std::ranges::none_of(layout.fields, &Field::is_listed)) return layout.signature;
  DescriptorBuilder builder(nullptr, SIZE_MAX);
  for (Walker walker(layout.signature, Walker::Order::insertion); walker.next();) {
    const Structure node = walker.node();
    if (walker.event() == Walker::Event::leave) {
      builder.end();
      continue;
    }
    if (walker.depth() > 0 && Access::node(walker.parent()).is_keyed()) builder.key(walker.key());
    if (!node.is_leaf()) {
      builder.begin(node.kind(), node.type_name(), node.is_ordered());
      if (const auto data = node.static_data()) builder.static_data(*data);
    } else if (layout.fields[walker.first_leaf()].is_listed()) {
      builder.begin(Kind::list, {}, false);
      for (std::size_t row = 0; row < count; ++row) builder.leaf();
      builder.end();
    } else {
      builder.leaf();
    }
  }
  return builder.finish();
}

// Takes the columns of a batch, which must all have one length, apart into pieces.
class ColumnSplitter {
 public:
  ColumnSplitter(const Layout& layout, View<const Value> batch, Arena& scratch)
      : layout_(layout),
        batch_(batch),
        places_(match_paths(layout.signature, batch, scratch, Classes::same)) {
    for (std::size_t leaf = 0; leaf < places_.size(); ++leaf) check_column(leaf);
    if (!count_) throw UsageError("no leaf gives the size of the batch");
    if (*count_ > Limits().max_leaves) {
      throw LimitError("a batch is past its fixed limit of " + std::to_string(Limits().max_leaves) +
                       " messages");
    }
  }

  [[nodiscard]] std::size_t count() const noexcept { return count_.value_or(0); }

  [[nodiscard]] Piece piece(std::size_t leaf, std::size_t row) const {
    const Field& field = layout_.fields[leaf];
    const Place& place = places_[leaf];
    if (field.kind == ValueKind::null) return {};
    if (field.is_listed()) {
      const Place item = {place.structure.child(row),
                          place.first_leaf + place.structure.leaf_offset(row)};
      return piece_of(layout_, leaf, batch_.leaves()[leaf_at(item, layout_, leaf)]);
    }
    const Tensor& column = batch_.leaves()[place.first_leaf].as_tensor();
    const std::uint64_t size = column.byte_size() / count();
    if (!column.is_contiguous()) {
      return {nullptr, size, column.dims().subspan(1), &column, row * size};
    }
    return {static_cast<const std::byte*>(column.data()) + (row * size), size,
            column.dims().subspan(1)};
  }

 private:
  void check_column(std::size_t leaf) {
    const Field& field = layout_.fields[leaf];
    const Structure& node = places_[leaf].structure;
    if (field.is_listed()) {
      if (node.kind() != Kind::list && node.kind() != Kind::tuple) {
        throw_misfit(layout_, leaf, describe(node), "a list with an item for each message");
      }
      note_count(leaf, node.size());
      return;
    }
    const Value& value = batch_.leaves()[leaf_at(places_[leaf], layout_, leaf)];
    if (field.kind == ValueKind::null) {
      static_cast<void>(piece_of(layout_, leaf, value));
      return;
    }
    if (!value.is_tensor() || !rows_fit(field, Field::of(value))) {
      throw_misfit(layout_, leaf, describe(value), "a stack of " + describe(field));
    }
    note_count(leaf, static_cast<std::size_t>(value.as_tensor().dims().front()));
  }

  static bool rows_fit(const Field& field, Field column) noexcept {
    if (column.dims.empty()) return false;
    column.dims = column.dims.subspan(1);
    return field.covers(column.dims) && fits(field.as_tensor(column.dims), column) &&
           extent_of(column.dtype, column.dims).fault == nullptr;
  }

  void note_count(std::size_t leaf, std::size_t count) {
    if (!count_) count_ = count;
    if (*count_ == count) return;
    throw_misfit(layout_, leaf, "a stack of " + std::to_string(count),
                 "one of " + std::to_string(*count_) + " as the leaves before it are");
  }

  const Layout& layout_;
  View<const Value> batch_;
  std::span<const Place> places_;
  std::optional<std::size_t> count_;
};

}  // namespace

Frames split_messages(const Layout& layout, std::span<const std::byte> bytes, Arena& scratch) {
  auto& messages = scratch.make<std::pmr::vector<std::span<const std::byte>>>(&scratch);
  while (!bytes.empty()) {
    // A size that is wrong is found when the message is checked.
    std::uint64_t size = bytes.size() < kHeaderSize ? bytes.size() : header_of(bytes).size;
    if (size < layout.fixed_end || size > bytes.size()) size = bytes.size();
    messages.push_back(bytes.first(size));
    bytes = bytes.subspan(size);
  }
  return messages;
}

Batch::Batch(const Layout& layout, std::span<const Body> rows, Arena& scratch)
    : layout_(&layout), rows_(rows), scratch_(&scratch) {
  expect_stackable(layout);
  for (const std::uint32_t leaf : layout.variable) {
    for (std::size_t row = 1; row < rows.size(); ++row) {
      if (std::ranges::equal(rows[row][leaf].dims, rows[0][leaf].dims)) continue;
      throw StructureError(ErrorCode::type_mismatch,
                           "cannot stack dims " + format_dims(rows[row][leaf].dims) +
                               " of message " + std::to_string(row) + " on " +
                               format_dims(rows[0][leaf].dims),
                           layout.signature.leaf_path(leaf));
    }
  }
}

Batch Batch::copy_of(const Layout& layout, Frames messages, Arena& scratch) {
  std::uint64_t total = 0;
  for (std::size_t row = 0; row < messages.size(); ++row) {
    in_message(row, [&] { check_header(layout, messages[row]); });
    total += messages[row].size();
  }
  std::byte* next = reserve_bytes(scratch, total).data();
  const std::span rows = scratch.generate<Body>(messages.size(), [&](std::size_t row) {
    const std::span copy(next, messages[row].size());
    next = std::ranges::copy(messages[row], next).out;
    return in_message(row, [&] {
      check_message(layout, copy);
      return Body(layout, copy, scratch);
    });
  });
  return {layout, rows, scratch};
}

std::span<const std::int64_t> Batch::dims(std::size_t leaf) const {
  const auto row = rows_.empty() ? layout_->fields[leaf].dims : rows_.front()[leaf].dims;
  return scratch_->generate<std::int64_t>(row.size() + 1, [&](std::size_t axis) {
    // With no message to say, an unknown dim is 0.
    return axis == 0 ? std::ssize(rows_) : std::max<std::int64_t>(row[axis - 1], 0);
  });
}

void Batch::gather(std::size_t leaf, std::byte* out) const noexcept {
  for (const Body& row : rows_) {
    const Piece piece = row[leaf];
    copy_bytes(out, piece.data, piece.size);
    out += piece.size;
  }
}

Nest<Value> Batch::nest() const {
  std::vector<Value> values;
  for (std::size_t leaf = 0; leaf < layout_->fields.size(); ++leaf) {
    const Field& field = layout_->fields[leaf];
    if (field.is_listed()) {
      for (const Body& row : rows_) {
        values.push_back(with_type_of(*layout_, leaf, row.scalar(leaf)));
      }
    } else if (field.has_elements()) {
      const auto shape = dims(leaf);
      const std::shared_ptr memory = allocate_buffer(extent_of(field.dtype, shape).bytes);
      gather(leaf, memory.get());
      const Value column = scratch_->make<Tensor>(memory.get(), field.dtype, shape, Dims(), memory);
      values.push_back(layout_->is_scalar(leaf) ? column : with_type_of(*layout_, leaf, column));
    } else {
      values.push_back(with_type_of(*layout_, leaf, Value()));
    }
  }
  const Descriptor structure = batch_structure(*layout_, rows_.size());
  return generate_nest<Value>(structure, [&](std::size_t i) { return values[i]; });
}

void Batch::write_into(View<const Value> out) const {
  const std::span<const Place> places = match_paths(layout_->signature, out, *scratch_);
  const auto column_of = [&](std::size_t leaf) -> const Tensor* {
    const Field& wanted = layout_->fields[leaf];
    if (wanted.is_listed()) {
      throw UsageError(ErrorCode::unsupported,
                       "a batch that holds " + describe(wanted) + " needs new memory",
                       layout_->signature.leaf_path(leaf));
    }
    const Value& value = out.leaves()[leaf_at(places[leaf], *layout_, leaf)];
    if (!wanted.has_elements()) return nullptr;
    return &target_of(*layout_, leaf, dims(leaf), value);
  };
  const std::span columns = scratch_->generate<const Tensor*>(places.size(), column_of);
  expect_apart(columns, *layout_, *scratch_);
  for (std::size_t leaf = 0; leaf < columns.size(); ++leaf) {
    const Tensor* const column = columns[leaf];
    if (column == nullptr) continue;
    std::byte* const bytes = column->is_contiguous()
                                 ? column->values<std::byte>().data()
                                 : reserve_bytes(*scratch_, column->byte_size()).data();
    gather(leaf, bytes);
    if (!column->is_contiguous()) write_elements(*column, bytes, *scratch_);
  }
}

std::span<const Draft> split_batch(const Layout& layout, View<const Value> batch, Arena& scratch) {
  const ColumnSplitter columns(layout, batch, scratch);
  return scratch.generate<Draft>(columns.count(), [&](std::size_t row) {
    const auto piece = [&](std::size_t leaf) { return columns.piece(leaf, row); };
    return Draft(layout, scratch.generate<Piece>(layout.fields.size(), piece), scratch);
  });
}

}  // namespace nestbuf::detail::wire
