#pragma once

// Adapters of containers whose items cannot be written where they lie: sets, and those of bits.
// A restore fills a vector, from which the container is made anew.

#include <concepts>
#include <cstddef>
#include <deque>
#include <set>
#include <span>
#include <string>
#include <type_traits>
#include <unordered_set>
#include <utility>
#include <vector>

#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/keys.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/typed_adapter.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {

template <class T>
concept UniqueSet = kIsInstance<T, std::set> || kIsInstance<T, std::unordered_set>;

template <class T>
concept SetLike =
    UniqueSet<T> || kIsInstance<T, std::multiset> || kIsInstance<T, std::unordered_multiset>;

/// Whether it becomes something that a set of Python's can hold, which a tensor is not.
template <class T>
constexpr bool is_hashable() noexcept {
  if constexpr (HasConversion<T> || HasLeafTraits<T>) {
    return false;
  } else if constexpr (kIsInstance<T, std::pair> || kIsInstance<T, std::tuple>) {
    return all_items<T>([]<class Item>(Tag<Item>) { return is_hashable<Item>(); });
  } else {
    return !TupleLike<T> && is_key<T>();
  }
}

/// Each puts items in an order that depends only on their values.
NESTBUF_API void sort_by_key(std::span<Child> items);
NESTBUF_API void sort_by_digest(std::span<Child> items, Arena& scratch);

/// A set as a list of its items.
template <class T, class Extra>
class SetItemsAdapter final : public TypedAdapter<const T> {
  static constexpr bool kHashable = is_hashable<typename T::key_type>();

 public:
  constexpr SetItemsAdapter() noexcept
      : TypedAdapter<const T>(Form::list, UniqueSet<T> && kHashable ? "set" : "") {}

  void children(void* self, Children& out, [[maybe_unused]] Arena& scratch) const override {
    const std::size_t first = out.size();
    for (const auto& item : this->get(self)) {
      out.push_back({{}, object_of<Extra>(item)});
      if constexpr (kHashable) out.back().key = to_key(item, scratch);
    }
    [[maybe_unused]] const std::span<Child> items = std::span(out).subspan(first);
    // A comparator's state shows only in the order.
    if constexpr (requires { requires !std::is_empty_v<typename T::key_compare>; }) {
      return;
    } else if constexpr (kHashable) {
      sort_by_key(items);
    } else if constexpr (!requires { typename T::key_compare; }) {
      sort_by_digest(items, scratch);
    }
  }
};

template <class T, class Extra>
class SetAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using Plain = std::remove_const_t<T>;
  using Item = typename T::key_type;
  // Unlike a vector, it also holds `bool`s that have addresses.
  using Draft = std::conditional_t<std::same_as<Item, bool>, std::deque<Item>, std::vector<Item>>;

 public:
  constexpr SetAdapter() noexcept : TypedAdapter<T>(Form::converted) {}

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
    out.push_back({{}, {self, &kAdapter<SetItemsAdapter<Plain, Extra>>}});
  }

  Object draft(void* /*self*/, Arena& scratch) const override {
    if constexpr (!std::is_const_v<T>) return object_of<Extra>(scratch.make<Draft>());
    return {};
  }

  void* finish(void* self, void* drafted, Arena& scratch) const override {
    if constexpr (!std::is_const_v<T>) {
      Draft& items = *static_cast<Draft*>(drafted);
      T& staged = scratch.make<T>(empty_like(get(self)));
      for (Item& item : items) staged.insert(staged.end(), std::move(item));
      if (staged.size() == items.size()) return &staged;
    }
    throw UsageError("a set cannot hold the saved items, as some of them are equal");
  }

  void commit(void* self, void* staged) const override {
    if constexpr (!std::is_const_v<T>) take_items(get(self), get(staged));
  }
};

template <class T>
concept BitVector = kIsInstance<T, std::vector> && std::same_as<typename T::value_type, bool>;

template <class T>
concept BitSet = requires(T& bits) {
  bits.to_ullong();
  bits.test(0);
  { bits.flip() } -> std::same_as<T&>;
};

/// A `std::vector<bool>` or a `std::bitset`.
template <class T>
class BitsAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;

  static std::vector<Bit>& unpack(const T& bits, Arena& scratch) {
    auto& cells = scratch.make<std::vector<Bit>>(bits.size());
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = bits[i] ? Bit{1} : Bit{0};
    return cells;
  }

 public:
  constexpr BitsAdapter() noexcept : TypedAdapter<T>(Form::converted) {}

  void children(void* self, Children& out, Arena& scratch) const override {
    out.push_back({{}, object_of(std::as_const(unpack(get(self), scratch)))});
  }

  Object draft(void* self, Arena& scratch) const override {
    return object_of(unpack(get(self), scratch));
  }

  void* finish(void* self, void* drafted, Arena& scratch) const override {
    const auto& cells = *static_cast<const std::vector<Bit>*>(drafted);
    std::remove_const_t<T>* staged = nullptr;
    if constexpr (BitVector<std::remove_const_t<T>>) {
      staged =
          &scratch.make<std::remove_const_t<T>>(cells.size(), false, get(self).get_allocator());
    } else if (cells.size() == get(self).size()) {
      staged = &scratch.make<std::remove_const_t<T>>();
    } else {
      throw UsageError("saved " + std::to_string(cells.size()) + " bits, the bitset has " +
                       std::to_string(get(self).size()));
    }
    for (std::size_t i = 0; i < cells.size(); ++i) (*staged)[i] = cells[i] != Bit{0};
    return staged;
  }

  void commit(void* self, void* staged) const override {
    if constexpr (!std::is_const_v<T>) get(self) = std::move(get(staged));
  }
};

}  // namespace nestbuf::detail
