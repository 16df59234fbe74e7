// Columns of members that are not saved as their bytes. They are worked out as they are read, and
// restored through a copy, since each member may refuse its value.

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cache/columns.hpp"
#include "core/bytes.hpp"
#include "nestbuf/detail/adapters.hpp"
#include "nestbuf/literal.hpp"

namespace nestbuf::detail {
namespace {

// Computes each element from its member.
template <class F>
class CellSource final : public TensorSource {
 public:
  CellSource(Cells cells, std::size_t size, F element)
      : cells_(std::move(cells)), size_(size), element_(element) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    for (Arena scratch; !out.empty(); scratch.reset()) {
      const void* const element = element_(cells_.at(offset / size_), scratch);
      const std::size_t skip = offset % size_;
      const std::size_t size = std::min(size_ - skip, out.size());
      std::memcpy(out.data(), static_cast<const std::byte*>(element) + skip, size);
      offset += size;
      out = out.subspan(size);
    }
  }

 private:
  Cells cells_;
  std::size_t size_;
  F element_;
};

template <class F>
Tensor computed_tensor(const Cells& cells, DType dtype, F element) {
  return {std::make_shared<CellSource<F>>(cells, dtype_bits(dtype) / 8, element), dtype,
          cells.dims};
}

// A time in a unit that NumPy has is named as a scalar, and a column of them as an array.
constexpr std::string_view kScalarPrefix = "numpy.";
constexpr std::string_view kArrayPrefix = "numpy.ndarray[";

// Loads an integer or a float of a tensor as a leaf.
Value element_value(DType dtype, const std::byte* bytes) {
  switch (dtype) {
    case DType::int8: return read_as<std::int8_t>(bytes);
    case DType::int16: return read_as<std::int16_t>(bytes);
    case DType::int32: return read_as<std::int32_t>(bytes);
    case DType::int64: return read_as<std::int64_t>(bytes);
    case DType::uint8: return read_as<std::uint8_t>(bytes);
    case DType::uint16: return read_as<std::uint16_t>(bytes);
    case DType::uint32: return read_as<std::uint32_t>(bytes);
    case DType::uint64: return read_as<std::uint64_t>(bytes);
    case DType::float32: return read_as<float>(bytes);
    case DType::float64: return read_as<double>(bytes);
    default: throw UsageError("saved a column of " + std::string(dtype_name(dtype)));
  }
}

// `saved_` is what the column is saved as. A restore fills a nest, which takes whatever is there.
class ConvertedColumn : public Adapter {
 public:
  void children(void* /*self*/, Children& out, Arena& /*scratch*/) const override {
    out.push_back({{}, object_of(saved_)});
  }

  Object draft(void* /*self*/, Arena& scratch) const override {
    return object_of(scratch.make<Nest<Value>>(leaf(nullptr)));
  }

  void commit(void* /*self*/, void* staged) const override {
    const std::span finished = *static_cast<std::span<void*>*>(staged);
    for (std::size_t nth = 0; nth < finished.size(); ++nth) {
      member_->commit(cells_.at(nth), finished[nth]);
    }
  }

 protected:
  ConvertedColumn(const Adapter* member, Cells cells, const Nest<Value>& saved)
      : Adapter(Form::converted, &kTypeTag<ConvertedColumn>, member->writable),
        member_(member),
        cells_(std::move(cells)),
        saved_(saved) {}
  ~ConvertedColumn() = default;

  // What to commit: for each cell, what `make` returns for it and the saved element.
  template <class F>
  void* finish_each(View<const Value> saved, Arena& scratch, F make) const {
    if (!saved.is_leaf() || !saved.value().is_tensor() ||
        !std::ranges::equal(saved.value().as_tensor().dims(), cells_.dims)) {
      throw UsageError("what is saved is no tensor with the dims of this column");
    }
    const Tensor& tensor = saved.value().as_tensor();
    const std::byte* const elements = tensor.values<const std::byte>().data();
    const auto each = [&](std::size_t nth) {
      const std::byte* const element = elements + (nth * dtype_bits(tensor.dtype()) / 8);
      return make(cells_.at(nth), tensor.dtype(), element);
    };
    return &scratch.make<std::span<void*>>(scratch.generate<void*>(tensor.size(), each));
  }

  [[nodiscard]] const Nest<Value>& as_saved() const noexcept { return saved_; }
  [[nodiscard]] const Adapter& member() const noexcept { return *member_; }

 private:
  const Adapter* member_;
  Cells cells_;
  Nest<Value> saved_;
};

// Of bit-fields, or of a type whose `Conversion` gives a number.
class StateColumn final : public ConvertedColumn {
 public:
  StateColumn(const Adapter* adapter, const Cells& cells, DType dtype)
      : ConvertedColumn(adapter, cells,
                        leaf(computed_tensor(cells, dtype, [adapter](void* cell, Arena& scratch) {
                          return only_child({cell, adapter}, scratch).address;
                        }))) {}

  // A const nest keeps its dtype and dims, so the usual rules check and cast what goes into it.
  Object draft(void* /*self*/, Arena& scratch) const override {
    const Tensor states = as_saved().value().as_tensor().clone();
    return object_of(std::as_const(scratch.make<Nest<Value>>(leaf(states))));
  }

  void* finish(void* /*self*/, void* drafted, Arena& scratch) const override {
    const auto make = [&](void* cell, DType dtype, const std::byte* element) {
      void* const state = member().draft(cell, scratch).address;
      if (dtype == DType::boolean) {
        *static_cast<bool*>(state) = *element != std::byte{0};
      } else {
        std::memcpy(state, element, dtype_bits(dtype) / 8);
      }
      return member().finish(cell, state, scratch);
    };
    return finish_each(*static_cast<const Nest<Value>*>(drafted), scratch, make);
  }
};

class TimeColumn final : public ConvertedColumn {
 public:
  TimeColumn(const Adapter* adapter, const Cells& cells, const Value& first)
      : ConvertedColumn(adapter, cells, counts(adapter, cells, first)) {}

  void* finish(void* /*self*/, void* drafted, Arena& scratch) const override {
    const Nest<Value>& saved = *static_cast<const Nest<Value>*>(drafted);
    std::string name(saved.is_leaf() ? saved.value().type().name : "");
    if (name.starts_with(kArrayPrefix)) {
      name.replace(0, kArrayPrefix.size(), kScalarPrefix).pop_back();
    }
    const LeafType unit = {name};
    return finish_each(saved, scratch, [&](void* /*cell*/, DType dtype, const std::byte* element) {
      return member().parse(element_value(dtype, element).with_type(unit), false, scratch);
    });
  }

 private:
  static Nest<Value> counts(const Adapter* adapter, const Cells& cells, const Value& first) {
    const DType dtype = first.kind() == ValueKind::floating ? DType::float64 : DType::int64;
    const Tensor tensor = computed_tensor(cells, dtype, [adapter](void* cell, Arena& scratch) {
      const Value& count = scratch.make<Value>(adapter->value(cell, scratch));
      if (count.kind() == ValueKind::big_integer) throw UsageError("a time does not fit int64");
      return count.scalar_bytes().data();
    });
    std::string name(first.type().name);
    if (name.starts_with(kScalarPrefix)) name.replace(0, kScalarPrefix.size(), kArrayPrefix) += ']';
    const LeafType unit = {name};
    return leaf(Value(tensor).with_type(unit));
  }
};

// Each name is saved once, and each member as the index of its name.
class EnumColumn final : public ConvertedColumn {
 public:
  EnumColumn(const Adapter* adapter, const Cells& cells)
      : ConvertedColumn(adapter, cells, codes_and_names(adapter, cells)) {}

  void* finish(void* /*self*/, void* drafted, Arena& scratch) const override {
    const Nest<Value>& saved = *static_cast<const Nest<Value>*>(drafted);
    if (!saved.contains({"codes"}) || !saved.contains({"names"})) {  // Saved as numbers.
      return finish_each(saved, scratch, [&](void* /*cell*/, DType dtype, const std::byte* bytes) {
        return member().parse(element_value(dtype, bytes), false, scratch);
      });
    }
    const std::span<const Value> names = saved["names"].leaves();
    std::vector<void*> parsed(names.size());  // A name that is not used need not be a member.
    const auto make = [&](void* /*cell*/, DType dtype, const std::byte* element) {
      const std::uint64_t code = element_value(dtype, element).as_uint();
      if (code >= names.size()) throw UsageError("code " + std::to_string(code) + " has no name");
      if (parsed[code] == nullptr) parsed[code] = member().parse(names[code], false, scratch);
      return parsed[code];
    };
    return finish_each(saved["codes"], scratch, make);
  }

 private:
  static Nest<Value> codes_and_names(const Adapter* adapter, const Cells& cells) {
    const std::span<const EnumMember> members = adapter->enum_names->members;
    const Tensor codes = computed_tensor(cells, DType::uint8, [=](void* cell, Arena& scratch) {
      const auto found = std::ranges::find_if(members, [&](const EnumMember& each) {
        return std::memcmp(&each.bits, cell, adapter->object_size) == 0;
      });
      if (found == members.end()) static_cast<void>(adapter->value(cell, scratch));  // It throws.
      return &scratch.make<std::uint8_t>(static_cast<std::uint8_t>(found - members.begin()));
    });
    Builder<> builder;
    builder.begin_dict().add("codes", codes).key("names").begin_list();
    for (const EnumMember& each : members) builder.add(each.name);
    return builder.end().end().finish();
  }
};

}  // namespace

Object only_child(Object object, Arena& scratch) {
  Children children(&scratch);
  object.adapter->children(object.address, children, scratch);
  return children.front().object;
}

Object converted_column(Object member, const Cells& cells, Arena& scratch) {
  const Adapter* const adapter = cell_adapter(member.adapter, cells.is_packed, scratch);
  if (adapter->enum_names != nullptr) return make_column<EnumColumn>(scratch, adapter, cells);
  if (!adapter->stands_for_child()) {
    return make_column<TimeColumn>(scratch, adapter, cells,
                                   adapter->value(member.address, scratch));
  }
  const std::optional<DType> dtype = only_child(member, scratch).adapter->number;
  if (!dtype) throw UsageError("with NESTBUF_COLUMNS, a bit-field must be saved as a number");
  return make_column<StateColumn>(scratch, adapter, cells, *dtype);
}

}  // namespace nestbuf::detail
