#pragma once

// Adapters of types that hold one of several things: optionals, `std::unique_ptr` and variants.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>

#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/typed_adapter.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {

/// A `std::optional` or a `std::unique_ptr`.
template <class T, class Extra>
class OptionalAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using Item = ContentOf<T>;
  using Seen = std::conditional_t<std::is_const_v<T>, const Item, Item>;
  static constexpr bool kIsPointer = UniquePointer<std::remove_const_t<T>>;
  static constexpr bool kCanFill =
      kIsPointer ? HasBlank<Item> : requires(T& held) { held.emplace(Blank<Item>::make()); };

 public:
  constexpr OptionalAdapter() noexcept : TypedAdapter<T>(Form::optional) {}

  Value value(void* /*self*/, Arena& /*scratch*/) const override { return nullptr; }

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
    if (T& held = get(self)) out.push_back({{}, object_of<Extra, Seen>(*held)});
  }

  void* stage(void* self, View<const Value> saved, Resize /*which*/,
              Arena& scratch) const override {
    if constexpr (!std::is_const_v<T>) {
      const bool null = saved.is_leaf() && saved.value().is_null();
      if (null == !get(self)) return nullptr;
      if (null) return &scratch.make<T>();
      if constexpr (kCanFill && kIsPointer) {
        return &scratch.make<T>(T(new Item(Blank<Item>::make())));
      } else if constexpr (kCanFill) {
        return &scratch.make<T>(std::in_place, Blank<Item>::make());
      }
    }
    return nullptr;
  }

  void commit(void* self, void* staged) const override {
    if constexpr (!std::is_const_v<T>) {
      get(self).reset();
      if constexpr (kIsPointer) {
        get(self).swap(get(staged));
      } else if constexpr (kCanFill) {
        if (T& held = get(staged)) get(self).emplace(std::move(*held));
      }
    }
  }
};

/// A dict of one item, whose key tells the alternative.
template <class T, class Extra>
class VariantAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  static constexpr std::size_t kCount = std::variant_size_v<T>;

  // Calls `use` with `index` as a constant.
  template <class Use>
  static void with_index(std::size_t index, Use use) {
    [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      ((index == kIndex ? use(std::integral_constant<std::size_t, kIndex>()) : void()), ...);
    }(std::make_index_sequence<kCount>());
  }

  template <std::size_t kIndex>
  static constexpr bool kCanMake = requires(T& held) {
    held.template emplace<kIndex>(Blank<std::variant_alternative_t<kIndex, T>>::make());
  };

  // A struct is known by its name, unless another alternative has that too.
  static KeyView key_of(std::size_t index) {
    static constexpr auto kNames = []<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::array{
          struct_name<std::remove_const_t<std::variant_alternative_t<kIndex, T>>>()...};
    }(std::make_index_sequence<kCount>());
    const std::string_view name = kNames[index];
    return !name.empty() && std::ranges::count(kNames, name) == 1 ? KeyView(name) : KeyView(index);
  }

  static std::size_t index_of(KeyView key) {
    std::size_t index = 0;
    while (index < kCount && key_of(index) != key) ++index;
    return index;
  }

 public:
  constexpr VariantAdapter() noexcept : TypedAdapter<T>(Form::dict) { this->respells = true; }

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
    T& held = get(self);
    if (held.valueless_by_exception()) throw UsageError("the variant holds no value");
    with_index(held.index(), [&](auto index) {
      out.push_back({key_of(index), object_of<Extra>(std::get<index()>(held))});
    });
  }

  std::optional<KeyView> own_key(KeyView saved, Arena& /*scratch*/) const override {
    return index_of(saved) < kCount ? std::optional(saved) : std::nullopt;
  }

  void* stage(void* self, View<const Value> saved, Resize /*which*/,
              Arena& scratch) const override {
    void* staged = nullptr;
    if (saved.size() != 1 || saved.kind() != Kind::dict) return staged;
    const std::size_t held = get(self).index();
    with_index(index_of(saved.key(0)), [&](auto index) {
      if constexpr (kCanMake<index()>) {
        if (index == held) return;
        staged = &scratch.make<T>(std::in_place_index<index()>,
                                  Blank<std::variant_alternative_t<index(), T>>::make());
      }
    });
    return staged;
  }

  void commit(void* self, void* staged) const override {
    T& held = get(self);
    T& next = get(staged);
    with_index(next.index(), [&](auto index) {
      if constexpr (kCanMake<index()>) {
        held.template emplace<index()>(std::move(std::get<index()>(next)));
      }
    });
  }
};

}  // namespace nestbuf::detail
