#include "cache/fitter.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "nestbuf/builder.hpp"
#include "nestbuf/detail/keys.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/literal.hpp"

namespace nestbuf::detail {
namespace {

// Stands for an object that has already taken a saved value, and so matches that.
class TakenAdapter final : public Adapter {
 public:
  constexpr TakenAdapter() noexcept : Adapter(Form::leaf, &kTypeTag<TakenAdapter>, true) {
    is_parsed = true;
  }

  Value value(void* self, Arena& /*scratch*/) const override { return *static_cast<Value*>(self); }
  [[nodiscard]] bool accepts(const Value& /*value*/) const override { return true; }
};

class KeepingAdapter final : public Adapter {
 public:
  explicit KeepingAdapter(Object original) noexcept
      : Adapter(original.adapter->form, original.adapter->type, true), original_(original) {}

  void children(void* self, Children& out, Arena& scratch) const override {
    const std::size_t first = out.size();
    original_.adapter->children(self, out, scratch);
    const std::span<Child> items = std::span(out).subspan(first);
    Children old(&scratch);
    original_.adapter->children(original_.address, old, scratch);
    if (form == Form::list) {
      std::copy_n(old.begin(), std::min(old.size(), items.size()), items.begin());
      return;
    }
    std::ranges::sort(old, {}, &Child::key);
    for (Child& item : items) {
      const auto twin = std::ranges::lower_bound(old, item.key, {}, &Child::key);
      if (twin != old.end() && twin->key == item.key) item = *twin;
    }
  }

  void substituted_keys(void* self, Children& out, Arena& scratch) const override {
    original_.adapter->substituted_keys(self, out, scratch);
  }

 private:
  Object original_;
};

void add_rows(const Tensor& tensor, Children& out, Arena& scratch);

// Of a part of a tensor: a list of its rows, or one element.
class RowAdapter final : public Adapter {
 public:
  constexpr explicit RowAdapter(Form its_form) noexcept
      : Adapter(its_form, &kTypeTag<RowAdapter>, true) {}

  Value value(void* self, Arena& /*scratch*/) const override { return *static_cast<Tensor*>(self); }
  void children(void* self, Children& out, Arena& scratch) const override {
    add_rows(*static_cast<Tensor*>(self), out, scratch);
  }
};

void add_rows(const Tensor& tensor, Children& out, Arena& scratch) {
  static constexpr RowAdapter kRow(Form::list);
  static constexpr RowAdapter kElement(Form::leaf);
  const std::int64_t count = tensor.dims().front();
  for (std::int64_t row = 0; row < count; ++row) {
    const bool is_strided = !tensor.strides().empty();
    const std::int64_t step = is_strided ? tensor.strides().front()
                                         : static_cast<std::int64_t>(tensor.byte_size()) / count;
    void* const first = static_cast<std::byte*>(const_cast<void*>(tensor.data())) + (row * step);
    auto& part = scratch.make<Tensor>(first, tensor.dtype(), tensor.dims().subspan(1),
                                      tensor.strides().subspan(is_strided ? 1 : 0));
    out.push_back({{}, {&part, part.dims().empty() ? &kElement : &kRow}});
  }
}

// A user's tensor class as nested lists of its elements, which is how JSON holds one.
class NestedLists final : public Adapter {
 public:
  NestedLists(const Adapter& inner, void* resized) noexcept
      : Adapter(Form::list, inner.type, true), inner_(inner), resized_(resized) {}

  void children(void* self, Children& out, Arena& scratch) const override {
    add_rows(inner_.value(self, scratch).as_tensor(), out, scratch);
  }

  void* stage(void* /*self*/, View<const Value> /*saved*/, Resize /*which*/,
              Arena& /*scratch*/) const override {
    return resized_;
  }
  void commit(void* self, void* staged) const override { inner_.commit(self, staged); }

 private:
  const Adapter& inner_;
  void* resized_;
};

bool is_row(const Structure& part) noexcept {
  return part.kind() == Kind::list || part.kind() == Kind::tuple;
}

bool has_dims(const Structure& part, std::span<const std::int64_t> dims) {
  if (dims.empty()) return part.is_leaf();
  if (!is_row(part) || std::cmp_not_equal(part.size(), dims.front())) return false;
  for (std::size_t i = 0; i < part.size(); ++i) {
    if (!has_dims(part.child(i), dims.subspan(1))) return false;
  }
  return true;
}

// The lists stand for one tensor, so they fit as a whole or not at all.
const Adapter& as_nested_lists(Object object, const Tensor& held, const Structure& saved,
                               Resize resize, Arena& scratch) {
  std::vector<std::int64_t> dims;
  for (Structure part = saved; is_row(part) && dims.size() < kMaxRank; part = part.child(0)) {
    dims.push_back(static_cast<std::int64_t>(part.size()));
    if (part.size() != 0) continue;
    // An empty list does not show the dims below it.
    while (dims.size() < held.dims().size()) dims.push_back(held.dims()[dims.size()]);
    break;
  }
  if (!has_dims(saved, dims)) throw UsageError("saved lists that are not the rows of a tensor");
  const Value shape_only = scratch.make<Tensor>(static_cast<const void*>(&held), held.dtype(), dims,
                                                std::vector<std::int64_t>(dims.size()));
  const Nest<Value> whole = leaf(shape_only);
  void* const resized = object.adapter->stage(object.address, whole, resize, scratch);
  if (resized == nullptr && !std::ranges::equal(dims, held.dims())) {
    throw UsageError("saved lists for " + to_string(shape_only) + ", the template has " +
                     to_string(Value(held)));
  }
  return scratch.make<NestedLists>(*object.adapter, resized);
}

template <class T>
std::optional<T> whole_text_as(std::string_view text) {
  T number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

// What the text may stand for, as JSON has no other keys.
std::vector<Key> keys_spelled(std::string_view text, Arena& scratch) {
  std::vector<Key> keys;
  if (const auto number = whole_text_as<std::uint64_t>(text)) {
    keys.emplace_back(to_key(*number, scratch));
  }
  try {
    if (Path path = parse_path(text); path.size() == 1) keys.push_back(std::move(path.front()));
  } catch (const UsageError&) {
    return keys;
  }
  if (const auto number = whole_text_as<double>(text); number && !std::isnan(*number)) {
    keys.emplace_back(*number);
  }
  return keys;
}

std::optional<KeyView> own_key_of(const Adapter& adapter, KeyView saved, bool may_cast,
                                  Arena& scratch) {
  std::optional<KeyView> own = adapter.own_key(saved, scratch);
  if (own || !may_cast || saved.kind() != KeyKind::string) return own;
  for (Key& key : keys_spelled(saved.as_string(), scratch)) {
    own = adapter.own_key(scratch.make<Key>(std::move(key)), scratch);
    if (own) break;
  }
  return own;
}

// Keys are only counts. Their unit is in the static data, with the keys as they were.
void check_unit_of_keys(const Adapter& adapter, const Structure& saved, Arena& scratch) {
  const std::string_view own = adapter.unit_of_keys(scratch);
  if (own.empty()) return;
  const std::optional<Nest<Value>> data = saved.static_data();
  if (!data || data->leaf_count() == 0) return;
  const std::string_view found = data->leaves().front().type().name;
  if (!is_time_type(found) || found == own) return;
  throw UsageError("saved keys of " + shorten(printable(found), 100) + ", the template's are " +
                   std::string(own));
}

}  // namespace

// A dict or record with the keys of one saved node, less the fields that take their defaults.
class Fitter::Respelled final : public Adapter {
 public:
  using Spellings = std::pmr::map<KeyView, KeyView>;  // From an own key to the saved one.

  Respelled(const Adapter& inner, Spellings spellings, Children defaults,
            const Nest<Value>& own_keys)
      : Adapter(inner.form, inner.type, inner.writable, inner.type_name),
        defaulted(std::move(defaults)),
        inner_(inner),
        spellings_(std::move(spellings)),
        own_keys_(own_keys) {
    keeps_items = inner.keeps_items;
    as_list = inner.as_list;
  }

  void children(void* self, Children& out, Arena& scratch) const override {
    const std::size_t first = out.size();
    inner_.children(self, out, scratch);
    std::size_t end = first;
    for (Child child : std::span(out).subspan(first)) {
      if (std::ranges::count(defaulted, child.key, &Child::key) != 0) continue;
      if (const auto found = spellings_.find(child.key); found != spellings_.end()) {
        child.key = found->second;
      }
      out[end++] = child;
    }
    out.resize(end);
  }

  void* stage(void* self, View<const Value> saved, Resize which, Arena& scratch) const override {
    return inner_.stage(self, form == Form::record ? saved : own_keys_.view(), which, scratch);
  }
  void keep_items(void* self, void* staged) const override { inner_.keep_items(self, staged); }
  void commit(void* self, void* staged) const override { inner_.commit(self, staged); }

  Children defaulted;

 private:
  const Adapter& inner_;
  Spellings spellings_;
  Nest<Value> own_keys_;  // The saved node as the object would spell it, with nulls for children.
};

Fitter::Fitter(Arena& scratch, bool may_cast, Resize resize)
    : writes(&scratch), scratch_(scratch), may_cast_(may_cast), resize_(resize), known_(&scratch) {}

void Fitter::fit(Object& object, View<const Value> saved) {
  const Adapter& adapter = *object.adapter;
  if (adapter.is_parsed && saved.is_leaf()) {
    writes.push_back({object, adapter.parse(saved.value(), may_cast_, scratch_)});
    object.address = &scratch_.make<Value>(saved.value());
    object.adapter = &kAdapter<TakenAdapter>;
  }
  if (adapter.takes_lists && is_row(saved)) {
    const Value held = adapter.value(object.address, scratch_);
    if (!held.is_tensor()) return;
    const Tensor& tensor = held.as_tensor();
    if (tensor.is_writable() && !tensor.dims().empty() && dtype_bits(tensor.dtype()) % 8 == 0) {
      object.adapter = &as_nested_lists(object, tensor, saved, resize_, scratch_);
    }
  }
  if (!adapter.respells || (saved.kind() != Kind::dict && saved.kind() != Kind::record)) return;
  const std::tuple place(&adapter, &Access::table(saved), Access::id(saved));
  auto known = known_.find(place);
  if (known == known_.end()) known = known_.emplace(place, respell(object, saved)).first;
  if (known->second == nullptr) return;
  for (const Child& field : known->second->defaulted) {
    const Adapter* const setter = field.object.adapter;
    writes.push_back({{object.address, setter, object.is_copy},
                      setter->stage(object.address, saved, Resize::any, scratch_)});
  }
  object.adapter = known->second;
}

const Fitter::Respelled* Fitter::respell(Object object, const Structure& saved) {
  const Adapter& adapter = *object.adapter;
  check_unit_of_keys(adapter, saved, scratch_);
  // A key that is saved as the object spells it wins, and any other for it is left unexpected.
  Respelled::Spellings spellings(&scratch_);
  for (std::size_t i = 0; i < saved.size(); ++i) {
    const KeyView key = saved.key(i);
    const std::optional<KeyView> own = own_key_of(adapter, key, may_cast_, scratch_);
    if (own && *own != key && !saved.find(*own)) spellings.emplace(*own, key);
  }
  Children defaults(&scratch_);
  adapter.defaults(defaults, scratch_);
  std::erase_if(defaults, [&](const Child& field) {
    return saved.find(field.key) || spellings.contains(field.key);
  });
  if (spellings.empty() && defaults.empty()) return nullptr;

  Builder<> own_keys;
  own_keys.begin_dict();
  for (std::size_t i = 0; i < saved.size(); ++i) {
    const KeyView key = saved.key(i);
    if (adapter.own_key(key, scratch_) == key) own_keys.add(key, nullptr);
  }
  for (const auto& [own, key] : spellings) own_keys.add(own, nullptr);
  return &scratch_.make<Respelled>(adapter, std::move(spellings), std::move(defaults),
                                   own_keys.end().finish());
}

Object keeping_items(Object original, void* staged, Arena& scratch) {
  return {staged, &scratch.make<KeepingAdapter>(original), original.is_copy};
}

}  // namespace nestbuf::detail
