#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <string_view>
#include <utility>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/detail/descriptor_builder.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/leaf.hpp"
#include "nestbuf/limits.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf {
namespace detail {

// A temporary of this type would take along the elements that its `Value`s point to.
template <class U>
inline constexpr bool kHoldsViewed = HasLeafTraits<U> && !std::same_as<U, OwnedValue>;
template <class Leaf>
inline constexpr bool kHoldsViewed<Nest<Leaf>> = kHoldsViewed<Leaf>;

template <class U, class Leaf>
concept MustBeTaken = std::same_as<Leaf, Value> && kHoldsViewed<std::remove_const_t<U>>;

}  // namespace detail

/// A shape that is prepared for building many nests of it: see `Builder`. It owns all that it
/// needs. Immutable and thread-safe, and copying is O(1).
class Blueprint {
 public:
  /// Takes time and memory in proportion to the leaves and containers of `shape`.
  explicit Blueprint(const Structure& shape) : script_(detail::script_of(shape)) {}
  Blueprint(const Blueprint&) = default;
  Blueprint& operator=(const Blueprint&) = default;
  ~Blueprint() = default;

 private:
  template <class>
  friend class Builder;

  std::shared_ptr<const detail::BuilderScript> script_;
};

/// Builds one nest, front to back, in time linear in its size (plus sorting each distinct dict).
///
///     Builder<> b;
///     b.begin_dict().add("step", 1).key("layers").begin_list();
///     for (const Tensor& layer : layers) b.add(layer);
///     Nest<Value> state = b.end().end().finish();
///
/// Keys, names and static data are copied, as is all that a `Value` borrows, tensor elements apart.
/// Not thread-safe. A call out of turn, a repeated key or text that is not UTF-8 throws
/// `UsageError` with the path; too deep a nest or too long a key throws `LimitError`.
/// After an error or `finish`, every call throws.
template <class T = Value>
class Builder {
 public:
  /// Given an arena, the builder and the nest take all their memory from it, and share it.
  /// Of the limits, only `max_depth` applies here.
  explicit Builder(std::shared_ptr<Arena> arena = {}, const Limits& limits = {})
      : structure_(arena, limits.max_depth),
        arena_(arena ? std::move(arena) : std::make_shared<Arena>()),
        keeper_(*arena_),
        leaves_(structure_.scratch()) {}

  /// As long as the calls follow the blueprint, with each dict's keys in its insertion order, they
  /// are only compared with it, and the nest shares its descriptor. From any other call on, and
  /// from one that adds static data or a whole nest, the builder works as it does without a
  /// blueprint.
  explicit Builder(const Blueprint& blueprint, std::shared_ptr<Arena> arena = {})
      : structure_(arena, Limits().max_depth, blueprint.script_),
        arena_(arena ? std::move(arena) : std::make_shared<Arena>()),
        keeper_(*arena_),
        leaves_(structure_.scratch()) {
    leaves_.reserve(blueprint.script_->descriptor.leaf_count());
  }

  Builder& begin_list(std::string_view type_name = {}) { return begin(Kind::list, type_name); }
  Builder& begin_tuple(std::string_view type_name = {}) { return begin(Kind::tuple, type_name); }
  /// Keys come in any order, which is remembered. A dict cannot hold two keys that Python would
  /// merge, such as `1`, `1.0` and `true`.
  Builder& begin_dict(std::string_view type_name = {}) { return begin(Kind::dict, type_name); }
  /// A dict whose insertion order counts with `check_types`. Its leaves are still in key order.
  Builder& begin_ordered_dict(std::string_view type_name = "OrderedDict") {
    return begin(Kind::dict, type_name, true);
  }
  /// Fields are strings, and stay in the order given.
  Builder& begin_record(std::string_view type_name) { return begin(Kind::record, type_name); }
  /// Takes exactly one item, its components.
  Builder& begin_composite(std::string_view type_name) { return begin(Kind::composite, type_name); }
  /// Begins a container with the kind, type name and static data of `model`.
  Builder& begin_like(const Structure& model) {
    begin(model.kind(), model.type_name(), model.is_ordered());
    if (const auto data = model.static_data()) static_data(*data);
    return *this;
  }

  /// Attaches a nest of scalars to the open container, as part of its structure.
  template <NestLike N>
  Builder& static_data(const N& data) {
    Arena scratch;
    structure_.static_data(detail::value_view(data, scratch));
    return *this;
  }

  /// Names the next item of a dict or record.
  [[gnu::always_inline]] Builder& key(const KeyView& key) {
    structure_.key(key);
    return *this;
  }

  /// Adds a leaf, or a copy of a nest or view as a subtree. In a nest of `Value`s, a leaf with
  /// `LeafTraits` is borrowed, unless it is a temporary: that is moved into the nest.
  template <class U>
  Builder& add(U&& item) {
    if constexpr (detail::MustBeTaken<U, T>) {
      const auto held = std::make_shared<std::remove_const_t<U>>(std::forward<U>(item));
      std::size_t added = leaves_.size();
      for (add(*held); added < leaves_.size(); ++added) {
        leaves_[added].leaf = keeper_.with_owner(leaves_[added].leaf, held);
      }
    } else if constexpr (NestLike<U> && !std::same_as<std::remove_cvref_t<U>, T>) {
      structure_.graft(item);
      for (auto& leaf : item.leaves()) append(leaf);
    } else {
      structure_.leaf();
      append(std::forward<U>(item));
    }
    return *this;
  }
  template <class U>
  Builder& add(const KeyView& name, U&& item) {
    return key(name).add(std::forward<U>(item));
  }

  /// Ends the innermost open container.
  Builder& end() {
    structure_.end();
    return *this;
  }

  [[nodiscard]] Nest<T> finish() {
    const Descriptor descriptor = structure_.finish();
    if (descriptor.leaf_count() != leaves_.size()) throw UsageError("adding a leaf failed earlier");
    const auto order = structure_.arrival_order();
    const auto leaves = arena_->generate<T>(leaves_.size(), [&](std::size_t i) {
      return std::move(leaves_[order.empty() ? i : order[i]].leaf);
    });
    return detail::Access::make<Nest<T>>(descriptor, arena_, leaves.data());
  }

 private:
  struct Slot {  // Keeps `std::vector<bool>` and allocator propagation out of it.
    template <class F>
    Slot(std::in_place_t, F make) : leaf(make()) {}

    T leaf;
  };

  [[gnu::always_inline]] Builder& begin(Kind kind, std::string_view type_name,
                                        bool ordered = false) {
    structure_.begin(kind, type_name, ordered);
    return *this;
  }

  // NOLINTBEGIN(modernize-avoid-c-arrays): the lambdas may capture a string literal.
  template <class U>
  void append(U&& leaf) {
    if constexpr (std::same_as<T, Value>) {
      static_assert(
          ValueLike<std::remove_cvref_t<U>>,
          "a Value is a scalar, string or tensor: wrap numbers in a Tensor, pass a struct "
          "or container through nestbuf::borrow, or specialize nestbuf::LeafTraits");
      leaves_.emplace_back(std::in_place, [&] { return keeper_.keep(leaf); });
    } else {
      static_assert(std::constructible_from<T, U>, "this item does not make the nest's leaf type");
      leaves_.emplace_back(std::in_place, [&] { return static_cast<T>(std::forward<U>(leaf)); });
    }
  }
  // NOLINTEND(modernize-avoid-c-arrays)

  detail::DescriptorBuilder structure_;
  std::shared_ptr<Arena> arena_;
  detail::ValueKeeper keeper_;
  std::pmr::vector<Slot> leaves_;
};

}  // namespace nestbuf
