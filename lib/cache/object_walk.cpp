#include "cache/object_walk.hpp"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "core/census.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "nestbuf/detail/descriptor_builder.hpp"
#include "nestbuf/detail/set_adapters.hpp"
#include "nestbuf/detail/unshare.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/literal.hpp"
#include "nestbuf/restructure.hpp"

namespace nestbuf::detail {
namespace {

Kind kind_of(Form form) {
  if (form == Form::list || form == Form::numbers) return Kind::list;
  if (form == Form::tuple) return Kind::tuple;
  return form == Form::record ? Kind::record : Kind::dict;
}

// References can make a few objects stand for a huge tree. One that is large in memory too is left
// to the limits of the call, which may have been raised.
void check_sharing(Object root, std::size_t walked, Arena& scratch) {
  Children found(&scratch);
  const auto split = [&](Object object, std::vector<Object>& children, std::size_t room) {
    const Form form = object.adapter->form;
    if (form == Form::leaf || form == Form::numbers || form == Form::nest) return false;
    found.clear();
    if (room > 0) object.adapter->children(object.address, found, scratch);
    for (const Child& child : found) children.push_back(child.object);
    return true;
  };
  const auto identify = [](Object object) { return std::pair(object.address, object.adapter); };
  const TreeSize size = take_census(root, walked, identify, split);
  if (size.leaves <= Limits().max_leaves && size.containers <= 2 * Limits().max_leaves) return;
  throw LimitError("your own types share parts that expand past their fixed limit of " +
                       std::to_string(Limits().max_leaves) + " items",
                   Path());
}

// Items that are already objects, as a tuple.
class KeysAdapter final : public Adapter {
 public:
  constexpr KeysAdapter() noexcept : Adapter(Form::tuple, &kTypeTag<KeysAdapter>, false) {}

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
    const Children& keys = *static_cast<const Children*>(self);
    out.insert(out.end(), keys.begin(), keys.end());
  }
};

// What Python keeps with a dict that has substituted keys.
Nest<Value> static_data_of(Children& keys) {
  sort_by_key(keys);
  const Nest<Value> all = borrow_object({&keys, &kAdapter<KeysAdapter>}, Numbers::list);
  return tuple({list_to_tuple(all), nullptr});
}

class ObjectWalk {
 public:
  ObjectWalk(Guide& guide, Arena& scratch, std::shared_ptr<Arena> home)
      : guide_(guide),
        scratch_(scratch),
        builder_(std::move(home), SIZE_MAX),
        open_(&scratch),
        children_(&scratch),
        leaves_(&scratch) {}

  ObjectLayout run(Object root) {
    with_path([&] { walk(root); }, [&] { return builder_.path(); });
    const Descriptor structure = builder_.finish();
    const auto order = builder_.arrival_order();
    return {structure, scratch_.generate<Object>(leaves_.size(), [&](std::size_t i) {
              return leaves_[order.empty() ? i : order[i]];
            })};
  }

 private:
  // The children of the innermost container are the last of `children_`.
  struct Frame {
    std::size_t first_child;
    std::size_t visited;
    bool keyed;
  };

  void walk(Object root) {
    add(root, {});
    for (std::size_t next_census = kFirstCensus; !open_.empty();) {
      if (containers_ >= next_census) {
        check_sharing(root, containers_, scratch_);
        next_census *= kCensusGrowth;
      }
      Frame& frame = open_.back();
      const std::size_t nth = frame.visited++;
      if (frame.first_child + nth == children_.size()) {
        children_.resize(frame.first_child);
        open_.pop_back();
        builder_.end();
        continue;
      }
      const Child child = children_[frame.first_child + nth];
      if (frame.keyed) builder_.key(child.key);
      add(child.object, frame.keyed ? child.key : KeyView(nth));
    }
  }

  void add(Object object, KeyView key) {
    const std::size_t first = children_.size();
    while (!guide_.visit(object, open_.size(), key) && object.adapter->form != Form::leaf) {
      const Form form = object.adapter->form;
      object.adapter->children(object.address, children_, scratch_);
      if (object.is_copy || object.adapter->stands_for_child()) {
        for (Child& child : std::span(children_).subspan(first)) child.object.is_copy = true;
      }
      if (form != Form::optional && !object.adapter->stands_for_child()) {
        form == Form::nest ? add_nest(object, first) : begin(object, first);
        return;
      }
      if (children_.size() == first) break;
      object = children_.back().object;
      children_.pop_back();
    }
    builder_.leaf();
    leaves_.push_back(object);
  }

  void add_nest(Object nest, std::size_t first) {
    builder_.graft(*nest.adapter->structure(nest.address));
    for (const Child& leaf : std::span(children_).subspan(first)) leaves_.push_back(leaf.object);
    children_.resize(first);
  }

  void begin(Object object, std::size_t first) {
    const Adapter& adapter = *object.adapter;
    // A cycle of references ends here. A `Nest` within the object may go deeper.
    if (open_.size() == Limits().max_depth) {
      throw LimitError("your own types nest deeper than their fixed limit of 1000");
    }
    // The order of a hash table is an accident, which must not reach files or cache keys.
    if (adapter.form == Form::unordered_dict) {
      sort_by_key(std::span(children_).subspan(first));
    }
    ++containers_;
    const Kind kind = kind_of(adapter.form);
    Children keys(&scratch_);
    if (kind == Kind::dict && guide_.wants_own_keys()) {
      adapter.substituted_keys(object.address, keys, scratch_);
    }
    builder_.begin(kind, keys.empty() ? adapter.type_name : "keyed[]", false);
    if (!keys.empty()) {
      const Nest<Value> data = static_data_of(keys);
      builder_.static_data(data.view());
    }
    open_.push_back({first, 0, kind == Kind::dict || kind == Kind::record});
  }

  Guide& guide_;
  Arena& scratch_;
  DescriptorBuilder builder_;
  std::pmr::vector<Frame> open_;
  Children children_;
  std::pmr::vector<Object> leaves_;  // In the order met.
  std::size_t containers_ = 0;
};

// Stops at containers of numbers if those are tensors, and at one type if there is one. Columns
// are tensors too, so where single objects count, their container is a list.
class StopAt final : public Guide {
 public:
  explicit StopAt(Numbers numbers, const char* type = nullptr) : numbers_(numbers), type_(type) {}

  bool visit(Object& object, std::size_t /*depth*/, KeyView /*key*/) override {
    if (object.adapter->as_list != nullptr && (type_ != nullptr || numbers_ == Numbers::list)) {
      object.adapter = object.adapter->as_list;
    }
    return object.adapter->type == type_ ||
           (object.adapter->form == Form::converted && type_ != nullptr) ||
           (object.adapter->form == Form::numbers && numbers_ == Numbers::tensor);
  }

 private:
  Numbers numbers_;
  const char* type_;
};

Value leaf_value(const ObjectLayout& layout, std::size_t index, Arena& scratch) {
  const Object leaf = layout.leaves[index];
  return with_path([&] { return leaf.adapter->value(leaf.address, scratch); },
                   [&] { return layout.structure.leaf_path(index); });
}

// `leaf`, with a contiguous copy in place of its tensor. A write to that would miss the object.
Value read_only(Value leaf, const Tensor& copy, Arena& scratch) {
  ValueAccess::repoint(
      leaf, &scratch.make<Tensor>(copy.data(), copy.dtype(), copy.dims(), Dims(), copy.owner()));
  return leaf;
}

}  // namespace

const Adapter* adapter_facing(const Adapter& adapter, View<const Value> saved) {
  if (saved.is_leaf()) return adapter.facing(saved.value().kind());
  const bool is_sequence = saved.kind() == Kind::list || saved.kind() == Kind::tuple;
  return is_sequence && adapter.as_list != nullptr ? adapter.as_list : &adapter;
}

ObjectLayout lay_out(Object root, Guide& guide, Arena& scratch, std::shared_ptr<Arena> home) {
  return ObjectWalk(guide, scratch, std::move(home)).run(root);
}

View<const Value> view_object(Object root, Numbers numbers, const std::shared_ptr<Arena>& scratch) {
  StopAt guide(numbers);
  const ObjectLayout layout = lay_out(root, guide, *scratch, scratch);
  static constexpr LeafType kEmptyOptional = {"std::nullopt"};  // Not one that holds a null.
  const auto values = scratch->generate<Value>(layout.leaves.size(), [&](std::size_t i) {
    const Value value = leaf_value(layout, i, *scratch);
    return layout.leaves[i].adapter->form == Form::optional ? value.with_type(kEmptyOptional)
                                                            : value;
  });
  return Access::make<View<const Value>>(layout.structure, values.data());
}

Nest<Value> borrow_object(Object root, Numbers numbers) {
  const auto shared_scratch = std::make_shared<Arena>();
  Arena& scratch = *shared_scratch;
  StopAt guide(numbers);
  const ObjectLayout layout = lay_out(root, guide, scratch);
  bool reads_scratch = false;  // A converted column is read later, maybe from a converted state.
  const Nest<Value> nest = generate_nest<Value>(layout.structure, [&](std::size_t i) {
    Value value = leaf_value(layout, i, scratch);
    const bool is_copy = layout.leaves[i].is_copy;
    if (is_copy && value.is_tensor() && !value.as_tensor().owner()) {  // It may lie in `scratch`.
      value = read_only(value, value.as_tensor().clone(), scratch);
    }
    reads_scratch |= is_copy && value.is_tensor() && value.as_tensor().source() != nullptr;
    if (is_copy || !value.is_tensor() || value.as_tensor().size() == 0) {
      ValueAccess::mark_borrowed_copy(value);
    }
    return value;
  });
  if (reads_scratch) Access::arena(nest).make<std::shared_ptr<Arena>>(shared_scratch);
  return nest;
}

Nest<Value> snapshot_object(Object root) {
  const Nest<Value> live = borrow_object(root, Numbers::tensor);
  Arena scratch;
  TensorCopier copier;
  return generate_nest<Value>(live, [&](std::size_t i) {
    Value value = live.leaves()[i];
    if (value.is_tensor()) value = read_only(value, copier.copy(value.as_tensor()), scratch);
    ValueAccess::mark_borrowed_copy(value);
    return value;
  });
}

Value chars_value(std::string_view chars) noexcept {
  chars = chars.substr(0, chars.find_last_not_of('\0') + 1);
  const bool is_text = chars.find('\0') == std::string_view::npos && is_utf8(chars);
  return is_text ? Value(chars) : Value::bytes(chars);
}

Nest<void*> find_objects(Object root, const char* type, bool writable, Numbers numbers) {
  Arena scratch;
  StopAt guide(numbers, type);
  const ObjectLayout layout = lay_out(root, guide, scratch);
  return generate_nest<void*>(layout.structure, [&](std::size_t i) {
    const auto [address, adapter, is_copy, is_referred_to] = layout.leaves[i];
    if (adapter->type == type && is_copy) {
      throw UsageError("no pointer can refer to a bit-field or to a member of a packed struct",
                       layout.structure.leaf_path(i));
    }
    return adapter->type == type && (adapter->writable || !writable) ? address : nullptr;
  });
}

}  // namespace nestbuf::detail
