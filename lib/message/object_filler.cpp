#include "message/object_filler.hpp"

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <ranges>
#include <vector>

#include "cache/fitter.hpp"
#include "cache/object_walk.hpp"
#include "core/describe.hpp"
#include "message/fit.hpp"
#include "message/objects.hpp"
#include "message/targets.hpp"

namespace nestbuf::detail::wire {
namespace {

// Parts that must change size, or that are written through a copy, are replaced by stand-ins. Those
// are filled first, so whatever can fail does so before the object itself is touched.
class ObjectFiller final : public Guide {
 public:
  ObjectFiller(const Body& body, const Scratch& scratch)
      : body_(body),
        layout_(body.layout()),
        scratch_(scratch),
        message_(body.view(*scratch)),
        levels_(&*scratch),
        stand_ins_(&*scratch),
        fitter_(*scratch, false) {}

  void run(Object root, const Binding& binding) {
    const std::span leaves = binding.members.empty() ? walk(root) : members_of(root, binding);
    const std::span tensors = scratch_->generate<const Tensor*>(
        leaves.size(), [&](std::size_t leaf) { return plan(leaf, leaves[leaf]); });
    expect_apart(tensors, layout_, *scratch_);
    for (const bool in_copies : {true, false}) {
      for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
        if (leaves[leaf].is_copy == in_copies) write(leaf, leaves[leaf], tensors[leaf]);
      }
      for (StandIn& stand_in : std::views::reverse(stand_ins_)) {  // Children before parents.
        const auto& [address, adapter, is_copy, is_referred_to] = stand_in.original;
        if (in_copies && adapter->stands_for_child()) {
          stand_in.address = adapter->finish(address, stand_in.address, *scratch_);
        }
        if (is_copy == in_copies) commit(stand_in);
      }
    }
  }

 private:
  struct StandIn {
    Object original;
    void* address;
  };

  std::span<Object> walk(Object root) {
    const ObjectLayout parts = lay_out(root, *this, *scratch_, scratch_.shared());
    const std::span<const Place> places =
        match_paths(layout_.signature, parts.structure, *scratch_);
    return scratch_->generate<Object>(places.size(), [&](std::size_t leaf) {
      return parts.leaves[leaf_at(places[leaf], layout_, leaf)];
    });
  }

  std::span<Object> members_of(Object root, const Binding& binding) {
    const Structure leaf_node = Access::structure(Access::table(message_), kLeafNode);
    return scratch_->generate<Object>(binding.members.size(), [&](std::size_t leaf) {
      const auto [offset, adapter] = binding.members[leaf];
      Object member = {static_cast<std::byte*>(root.address) + offset, adapter};
      const auto part = Access::make<View<const Value>>(leaf_node, &message_.leaves()[leaf]);
      with_path([&] { adapt(member, part); }, [&] { return layout_.signature.leaf_path(leaf); });
      return member;
    });
  }

  bool visit(Object& object, std::size_t depth, KeyView key) override {
    levels_.resize(depth);
    std::optional<View<const Value>> part;
    if (depth == 0) {
      part = message_;
    } else if (const auto& parent = levels_.back()) {
      if (const auto position = parent->find(key)) part = parent->child(*position);
    }
    levels_.push_back(part);
    if (part) adapt(object, *part);
    return object.adapter->form == Form::numbers && (!part || part->is_leaf());
  }

  void adapt(Object& object, View<const Value> part) {
    while (object.adapter->stands_for_child() && object.adapter->writable) {
      const Object draft = object.adapter->draft(object.address, *scratch_);
      stand_ins_.push_back({object, draft.address});
      object = draft;
      object.is_copy = true;
    }
    object.adapter = adapter_facing(*object.adapter, part);
    if (Fitter::concerns(*object.adapter)) fit(object, part);
    // Whether a `Tensor` may take other dims is for the schema to say.
    if (part.is_leaf() && part.value().is_tensor() && object.adapter->accepts(part.value())) return;
    const Nest<Value>* const nest = object.adapter->as_nest(object.address);
    void* const stand_in =
        nest != nullptr ? stage_nest(*nest, part)
                        : object.adapter->stage(object.address, part, Resize::any, *scratch_);
    if (stand_in == nullptr) return;
    stand_ins_.push_back({object, stand_in});
    if (object.adapter->keeps_items) {
      object = keeping_items(object, stand_in, *scratch_);
      return;
    }
    object.address = stand_in;
    object.is_copy = true;
  }

  void fit(Object& object, View<const Value> part) {
    try {
      fitter_.fit(object, part);
    } catch (const UsageError& error) {
      throw StructureError(ErrorCode::type_mismatch, error.reason());
    }
    for (const auto& [original, staged] : fitter_.writes) stand_ins_.push_back({original, staged});
    fitter_.writes.clear();
  }

  // The leaves of a nest cannot change size, so a new nest takes its place if they may have to.
  void* stage_nest(const Nest<Value>& nest, View<const Value> part) {
    const auto first = static_cast<std::size_t>(part.leaves().data() - message_.leaves().data());
    const std::span fields = std::span(layout_.fields).subspan(first, part.leaf_count());
    const bool is_blank = nest.leaf_count() == 0 || (nest.is_leaf() && nest.value().is_null());
    if (!is_blank && std::ranges::none_of(fields, &Field::is_variable)) return nullptr;
    return &scratch_->make<Nest<Value>>(generate_nest<Value>(part, [&](std::size_t i) {
      const Value& value = part.leaves()[i];
      if (!value.is_tensor()) return value;
      return with_type_of(layout_, first + i, scratch_->make<Tensor>(value.as_tensor().clone()));
    }));
  }

  // Checks a leaf. Returns the tensor to copy its elements into, if that is how it is written.
  const Tensor* plan(std::size_t leaf, Object object) {
    Field wanted = layout_.fields[leaf];
    wanted.has_rank = true;
    wanted.dims = body_[leaf].dims;
    const Value& value = message_.leaves()[leaf];
    const Value now = with_path([&] { return exact_value(object, *scratch_); },
                                [&] { return layout_.signature.leaf_path(leaf); });
    const Field found = Field::of(now);
    if (!fits(wanted, found)) {
      const bool is_blank = now.is_null() || (now.is_tensor() && found.size == 0);
      const bool can_change = is_blank || (wanted.is_variable && found.dtype == wanted.dtype);
      if (can_change && object.adapter->accepts(value)) return nullptr;
      throw_misfit(layout_, leaf, describe(found), describe(wanted));
    }
    const Value target = object.adapter->target(object.address, *scratch_);
    if (target.is_tensor()) {
      expect_writable(target.as_tensor(), layout_, leaf);
      return &target.as_tensor();
    }
    if (object.adapter->accepts(value) || (!wanted.has_elements() && now == value)) return nullptr;
    throw UsageError("cannot decode into this: it is const, borrows its text or is too short",
                     layout_.signature.leaf_path(leaf));
  }

  void write(std::size_t leaf, Object object, const Tensor* tensor) {
    const Value& value = message_.leaves()[leaf];
    if (object.adapter->number == DType::boolean) {
      const bool truth = *body_[leaf].data != std::byte{0};
      std::memcpy(object.address, &truth, sizeof truth);
    } else if (tensor != nullptr && tensor->dtype() == DType::boolean) {
      const std::span truths = scratch_->generate<std::byte>(tensor->size(), [&](std::size_t i) {
        return std::byte{body_[leaf].data[i] != std::byte{0}};
      });
      write_elements(*tensor, truths.data(), *scratch_);
    } else if (tensor != nullptr) {
      write_elements(*tensor, body_[leaf].data, *scratch_);
    } else if (object.adapter->accepts(value)) {
      const Value owned =
          value.is_tensor() ? Value(scratch_->make<Tensor>(value.as_tensor().clone())) : value;
      object.adapter->assign(object.address, owned);
    }
  }

  static void commit(const StandIn& stand_in) {
    const Object original = stand_in.original;
    if (Nest<Value>* const nest = original.adapter->as_nest(original.address)) {
      *nest = *static_cast<const Nest<Value>*>(stand_in.address);
    } else {
      original.adapter->keep_items(original.address, stand_in.address);
      original.adapter->commit(original.address, stand_in.address);
    }
  }

  const Body& body_;
  const Layout& layout_;
  const Scratch& scratch_;
  View<const Value> message_;
  // The message's part at each object from the root to the one being visited, if it has one.
  std::pmr::vector<std::optional<View<const Value>>> levels_;
  std::pmr::vector<StandIn> stand_ins_;
  Fitter fitter_;
};

}  // namespace

void fill_object(const Body& body, Object out, const Binding& binding, const Scratch& scratch) {
  ObjectFiller(body, scratch).run(out, binding);
}

}  // namespace nestbuf::detail::wire
