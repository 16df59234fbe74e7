// The columns of structs that lie end to end. They are worked out from the adapters of the first
// struct, so whatever those know of its fields holds for the columns too.

#include "cache/columns.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>
#include <memory>
#include <vector>

#include "cache/fitter.hpp"
#include "cache/object_walk.hpp"
#include "core/buffer.hpp"
#include "nestbuf/detail/columns_adapter.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// Throws unless a part lies within the whole, as what a member refers or points to does not.
std::size_t offset_within(const void* whole, std::size_t size, const void* part) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(part) - reinterpret_cast<std::uintptr_t>(whole);
  if (offset < size) return offset;
  throw UsageError("a field of a struct with NESTBUF_COLUMNS lies outside the struct");
}

Object column_of(Object member, std::size_t room, Cells cells, Arena& scratch);

class MemoryColumn final : public Adapter {
 public:
  MemoryColumn(const Cells& cells, DType dtype, bool is_writable)
      : Adapter(Form::leaf, &kTypeTag<MemoryColumn>, is_writable),
        tensor_(is_writable ? Tensor(cells.first, dtype, cells.dims, cells.strides)
                            : Tensor(static_cast<const void*>(cells.first), dtype, cells.dims,
                                     cells.strides)) {}

  Value value(void* /*self*/, Arena& /*scratch*/) const override { return tensor_; }
  Value target(void* /*self*/, Arena& /*scratch*/) const override { return marking_bools(tensor_); }

 private:
  Tensor tensor_;
};

// Lets the adapter of a trivially copyable type work on objects that are not aligned.
class UnalignedAdapter final : public Adapter {
 public:
  UnalignedAdapter(const Adapter& inner, Arena& scratch)
      : Adapter(inner), inner_(inner), spare_(allocate(scratch)) {}

  Value value(void* self, Arena& scratch) const override {
    return inner_.value(copy_of(self, scratch), scratch);
  }
  void children(void* self, Children& out, Arena& scratch) const override {
    inner_.children(copy_of(self, scratch), out, scratch);
  }
  void* stage(void* self, View<const Value> saved, Resize which, Arena& scratch) const override {
    return inner_.stage(self, saved, which, scratch);  // Only for defaults, which do not read it.
  }
  void* parse(const Value& saved, bool may_cast, Arena& scratch) const override {
    return inner_.parse(saved, may_cast, scratch);
  }
  Object draft(void* self, Arena& scratch) const override {
    return inner_.draft(copy_of(self, scratch), scratch);
  }
  void* finish(void* self, void* drafted, Arena& scratch) const override {
    return inner_.finish(std::memcpy(spare_, self, object_size), drafted, scratch);
  }
  void commit(void* self, void* staged) const override {
    inner_.commit(std::memcpy(spare_, self, object_size), staged);
    std::memcpy(self, spare_, object_size);
  }

 private:
  // A type's alignment is a power of two that divides its size.
  void* allocate(Arena& scratch) const {
    return scratch.allocate(object_size, std::size_t{1} << std::countr_zero(object_size));
  }
  void* copy_of(const void* self, Arena& scratch) const {
    return std::memcpy(allocate(scratch), self, object_size);
  }

  const Adapter& inner_;
  void* spare_;  // Many threads may read cells, but only one writes them.
};

// Sets one field to its default in many structs.
class DefaultColumn final : public Adapter {
 public:
  using FindCells = std::function<Cells(void* self)>;

  DefaultColumn(const Adapter* setter, FindCells find)
      : Adapter(Form::leaf, &kTypeTag<DefaultColumn>, true),
        setter_(setter),
        find_(std::move(find)) {}

  static void add_all(const Adapter& item, const FindCells& find, bool is_packed, Children& out,
                      Arena& scratch) {
    const std::size_t start = out.size();
    item.defaults(out, scratch);
    for (Child& field : std::span(out).subspan(start)) {
      field.object.adapter = &scratch.make<DefaultColumn>(
          cell_adapter(field.object.adapter, is_packed, scratch), find);
    }
  }

  void* stage(void* self, View<const Value> saved, Resize which, Arena& scratch) const override {
    static_cast<void>(setter_->stage(self, saved, which, scratch));  // It may throw, but not later.
    return &scratch.make<View<const Value>>(saved);
  }

  void commit(void* self, void* staged) const override {
    const Cells cells = find_(self);
    std::size_t count = 1;
    for (const std::int64_t dim : cells.dims) count *= static_cast<std::size_t>(dim);
    const auto& saved = *static_cast<const View<const Value>*>(staged);
    Arena scratch;
    for (std::size_t nth = 0; nth < count; ++nth, scratch.reset()) {
      setter_->commit(cells.at(nth), setter_->stage(cells.at(nth), saved, Resize::any, scratch));
    }
  }

 private:
  const Adapter* setter_;
  FindCells find_;
};

// The columns of a struct or tuple, of which `first` is the first or a copy of that.
class ColumnGroup final : public Adapter {
 public:
  ColumnGroup(Object first, std::size_t room, Cells cells)
      : Adapter(first.adapter->form, &kTypeTag<ColumnGroup>, first.adapter->writable,
                first.adapter->type_name),
        first_(first),
        room_(room),
        cells_(std::move(cells)) {
    respells = first.adapter->respells;
  }

  std::optional<KeyView> own_key(KeyView saved, Arena& scratch) const override {
    return first_.adapter->own_key(saved, scratch);
  }

  void defaults(Children& out, Arena& scratch) const override {
    DefaultColumn::add_all(
        *first_.adapter, [this](void*) { return cells_; }, cells_.is_packed, out, scratch);
  }

  void children(void* /*self*/, Children& out, Arena& scratch) const override {
    const std::size_t start = out.size();
    first_.adapter->children(first_.address, out, scratch);
    for (Child& child : std::span(out).subspan(start)) {
      const std::size_t offset = offset_within(first_.address, room_, child.object.address);
      Cells cells = cells_;
      cells.first += offset;
      child.object = column_of(child.object, room_ - offset, std::move(cells), scratch);
    }
  }

 private:
  Object first_;
  std::size_t room_;
  Cells cells_;
};

// A class with `LeafTraits`. One that holds nothing but its elements cannot vary in size.
Object column_of_tensors(Object member, Cells cells, Arena& scratch) {
  const Tensor& tensor = member.adapter->value(member.address, scratch).as_tensor();
  if (tensor.data() != member.address || tensor.byte_size() != member.adapter->object_size) {
    throw UsageError("with NESTBUF_COLUMNS, a class with LeafTraits must hold just its elements");
  }
  auto row_major = static_cast<std::int64_t>(tensor.byte_size());
  for (std::size_t axis = 0; axis < tensor.dims().size(); ++axis) {
    row_major /= tensor.dims()[axis];
    cells.add_axis(tensor.dims()[axis],
                   tensor.is_contiguous() ? row_major : tensor.strides()[axis]);
  }
  return make_column<MemoryColumn>(scratch, cells, tensor.dtype(), tensor.is_writable());
}

// `member` is the first of the cells, or a copy of it. `room` is what is left of its struct.
// NOLINTNEXTLINE(misc-no-recursion): only as deep as the user's types.
Object column_of(Object member, std::size_t room, Cells cells, Arena& scratch) {
  const Adapter& adapter =
      member.adapter->as_list != nullptr ? *member.adapter->as_list : *member.adapter;
  if (adapter.number) {
    return make_column<MemoryColumn>(scratch, cells, *adapter.number, adapter.writable);
  }
  if (adapter.form == Form::leaf) {
    const bool is_tensor =
        adapter.enum_names == nullptr && adapter.value(member.address, scratch).is_tensor();
    return is_tensor ? column_of_tensors(member, std::move(cells), scratch)
                     : converted_column(member, cells, scratch);
  }
  if (adapter.form == Form::record || adapter.form == Form::tuple) {
    return make_column<ColumnGroup>(scratch, member, room, std::move(cells));
  }
  if (adapter.copies_bytes) {
    const Object copy =
        adapter.writable ? adapter.draft(member.address, scratch) : only_child(member, scratch);
    cells.is_packed = true;
    return column_of(copy, room, std::move(cells), scratch);
  }
  if (adapter.stands_for_child()) return converted_column(member, cells, scratch);
  Children items(&scratch);
  adapter.children(member.address, items, scratch);
  cells.add_axis(std::ssize(items), static_cast<std::int64_t>(adapter.rigid_size / items.size()));
  return column_of(items.front().object, room, std::move(cells), scratch);
}

}  // namespace

const Adapter* cell_adapter(const Adapter* member, bool is_packed, Arena& scratch) {
  return is_packed ? &scratch.make<UnalignedAdapter>(*member, scratch) : member;
}

void add_columns(Object first, std::size_t count, std::size_t size, Children& out, Arena& scratch) {
  Cells cells = {static_cast<std::byte*>(first.address), {}, {}};
  cells.add_axis(static_cast<std::int64_t>(count), static_cast<std::int64_t>(size));
  ColumnGroup(first, size, std::move(cells)).children(nullptr, out, scratch);
}

void add_column_defaults(const Adapter& item, std::span<std::byte> (*rows)(void* self),
                         Children& out, Arena& scratch) {
  const auto find = [rows, size = static_cast<std::int64_t>(item.object_size)](void* self) {
    const std::span<std::byte> bytes = rows(self);
    Cells cells = {bytes.data(), {}, {}};
    cells.add_axis(std::ssize(bytes) / size, size);
    return cells;
  };
  DefaultColumn::add_all(item, find, false, out, scratch);
}

// NOLINTNEXTLINE(misc-no-recursion): only as deep as the user's types.
std::optional<std::size_t> count_rows(Object columns, View<const Value> saved, Arena& scratch) {
  const Form form = columns.adapter->form;
  if (form != Form::record && form != Form::tuple) {
    for (const Value& leaf : saved.leaves()) {  // A named enum's column has several.
      if (!leaf.is_tensor() || leaf.as_tensor().dims().empty()) continue;
      const auto rows = static_cast<std::size_t>(leaf.as_tensor().dims()[0]);
      if (rows <= leaf.as_tensor().size()) return rows;  // Empty rows would cost a file nothing.
    }
    return std::nullopt;
  }
  Fitter(scratch, false).fit(columns, saved);  // For old names.
  Children fields(&scratch);
  columns.adapter->children(columns.address, fields, scratch);
  for (std::size_t nth = 0; nth < fields.size(); ++nth) {
    const auto position = saved.find(form == Form::record ? fields[nth].key : KeyView(nth));
    if (!position) continue;
    if (const auto rows = count_rows(fields[nth].object, saved.child(*position), scratch)) {
      return rows;
    }
  }
  return std::nullopt;
}

void prepare_to_fill(void* memory, std::size_t size) noexcept { advise_huge_pages(memory, size); }

}  // namespace nestbuf::detail
