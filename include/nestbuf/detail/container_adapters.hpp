#pragma once

// Adapters of sequences and maps, which a restore may resize.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>

#include "nestbuf/detail/keys.hpp"
#include "nestbuf/detail/object.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/scalars.hpp"
#include "nestbuf/detail/typed_adapter.hpp"

namespace nestbuf::detail {

template <class T, class Extra>
class SequenceAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using Item = std::ranges::range_value_t<T>;
  static constexpr bool kCanGrow = requires(T& items) {
    T(items.get_allocator());
    items.push_back(Blank<Item>::make());
  };
  static constexpr bool kCanKeep =
      kCanGrow && std::is_move_assignable_v<Item> && !ContiguousNumbers<T>;

 public:
  constexpr SequenceAdapter() noexcept
      : TypedAdapter<T>(ContiguousNumbers<T> ? Form::numbers : Form::list) {
    if constexpr (std::is_array_v<T> || (TupleLike<std::remove_const_t<T>> &&
                                         !std::ranges::enable_view<std::remove_const_t<T>>)) {
      this->rigid_size = sizeof(T);
    }
    this->keeps_items = kCanKeep;
  }

  Value value(void* self, Arena& scratch) const override {
    if constexpr (ContiguousNumbers<T>) {
      T& items = get(self);
      return scratch.make<Tensor>(
          Tensor(std::ranges::data(items), number_dtype<Item>(), {std::ranges::size(items)}));
    } else {
      return Value::unknown();
    }
  }

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
    for (auto& item : get(self)) out.push_back({{}, object_of<Extra>(item)});
  }

  void* stage(void* self, View<const Value> saved, [[maybe_unused]] Resize which,
              Arena& scratch) const override {
    if constexpr (kCanGrow) {
      std::size_t size = saved.size();
      if (ContiguousNumbers<T> && saved.is_leaf()) {
        const Value& whole = saved.value();
        if (!whole.is_tensor() || whole.as_tensor().dims().size() != 1) return nullptr;
        size = static_cast<std::size_t>(whole.as_tensor().dims()[0]);
      }
      // An item that cannot be moved over would lose whatever is not restored.
      const bool may_resize = which == Resize::any && (kCanKeep || ContiguousNumbers<T>);
      if (size == get(self).size() || (!may_resize && !get(self).empty())) return nullptr;
      T& staged = scratch.make<T>(get(self).get_allocator());
      if constexpr (ContiguousNumbers<T>) staged.resize(size);
      while (staged.size() < size) staged.push_back(Blank<Item>::make());
      return std::addressof(staged);
    }
    return nullptr;
  }

  std::uint64_t held_bytes(void* self, Arena& /*scratch*/) const override {
    return sizeof(Item) * static_cast<std::uint64_t>(std::ranges::size(get(self)));
  }

  void keep_items(void* self, void* staged) const override {
    if constexpr (kCanKeep) {
      const auto count = std::min(std::ssize(get(self)), std::ssize(get(staged)));
      std::move(get(self).begin(), std::next(get(self).begin(), count), get(staged).begin());
    }
  }

  void commit(void* self, void* staged) const override {
    if constexpr (kCanGrow) get(self).swap(get(staged));
  }
};

template <class T, class Extra>
class MapAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using K = typename T::key_type;
  using Item = typename T::mapped_type;
  static constexpr bool kCanGrow = std::default_initializable<T> && requires(T& map, K key) {
    map.try_emplace(std::move(key), Blank<Item>::make());
  };

  static constexpr bool kCanKeep = kCanGrow && std::is_move_assignable_v<Item>;

  static bool has_keys_of(const T& map, const Structure& saved, Arena& scratch) {
    std::size_t found = 0;
    for (const auto& [key, item] : map) found += saved.find(to_key(key, scratch)).has_value();
    return found == map.size() && found == saved.size();
  }

 public:
  constexpr MapAdapter() noexcept
      : TypedAdapter<T>(requires { typename T::key_compare; } ? Form::dict : Form::unordered_dict) {
    this->respells = !std::same_as<K, std::string> && !std::same_as<K, Key> && kCanGrow;
    this->keeps_items = kCanKeep;
  }

  void substituted_keys(void* self, Children& out, Arena& scratch) const override {
    if constexpr (is_flat_key<K>()) {
      const auto has_substitute = [](const auto& item) { return is_substituted(item.first); };
      if (!std::any_of(get(self).begin(), get(self).end(), has_substitute)) return;
      for (auto&& [key, item] : get(self)) {
        out.push_back({to_key(key, scratch), object_of(std::as_const(key))});
      }
    }
  }

  std::optional<KeyView> own_key(KeyView saved, Arena& scratch) const override {
    if constexpr (FileName<K>) {
      // What `to_key` returns borrows from its argument.
      if (auto key = from_key<K>(saved)) return to_key(scratch.make<K>(std::move(*key)), scratch);
    } else if constexpr (!std::is_class_v<K> || !std::convertible_to<const K&, KeyView>) {
      if (const std::optional<K> key = from_key<K>(saved)) return to_key(*key, scratch);
    }
    return std::nullopt;
  }

  std::string_view unit_of_keys([[maybe_unused]] Arena& scratch) const override {
    if constexpr (HasScalar<K> && Time<K>) return Scalar<K>::write(K(), scratch).type().name;
    return {};
  }

  void children(void* self, Children& out, Arena& scratch) const override {
    for (auto&& [key, item] : get(self)) {
      out.push_back({to_key(key, scratch), object_of<Extra>(item)});
    }
  }

  void* stage(void* self, View<const Value> saved, [[maybe_unused]] Resize which,
              Arena& scratch) const override {
    if constexpr (kCanGrow) {
      const bool may_resize = which == Resize::any && kCanKeep;
      if (!get(self).empty() && (!may_resize || has_keys_of(get(self), saved, scratch))) {
        return nullptr;
      }
      // Keys that the map cannot hold, or cannot tell apart, are then reported as unexpected.
      T& staged = scratch.make<T>(empty_like(get(self)));
      for (std::size_t i = 0; i < saved.size(); ++i) {
        std::optional<K> key = from_key<K>(saved.key(i));
        if (key) staged.try_emplace(std::move(*key), Blank<Item>::make());
      }
      if (!staged.empty() || which == Resize::any) return std::addressof(staged);
    }
    return nullptr;
  }

  void keep_items(void* self, void* staged) const override {
    if constexpr (kCanKeep) {
      for (auto&& [key, item] : get(staged)) {
        const auto old = get(self).find(key);
        if (old != get(self).end()) item = std::move(old->second);
      }
    }
  }

  void commit(void* self, void* staged) const override {
    if constexpr (kCanGrow && (kIsInstance<T, std::map> || kIsInstance<T, std::unordered_map>)) {
      take_items(get(self), get(staged));
    } else if constexpr (kCanGrow) {  // Item by item, so that the map keeps all else that it has.
      get(self).clear();
      for (auto&& [key, item] : get(staged)) get(self).try_emplace(key, std::move(item));
    }
  }
};

}  // namespace nestbuf::detail
