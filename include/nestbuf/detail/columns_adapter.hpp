#pragma once

// Contiguous containers of a struct with `NESTBUF_COLUMNS`.

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nestbuf/columns.hpp"
#include "nestbuf/detail/aggregates.hpp"
#include "nestbuf/detail/evolved_fields.hpp"
#include "nestbuf/detail/object.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/scalars.hpp"
#include "nestbuf/detail/typed_adapter.hpp"

namespace nestbuf::detail {

template <class T>
concept InColumns = std::ranges::contiguous_range<T> &&
                    requires { nestbuf_columns(Tag<std::ranges::range_value_t<T>>()); };

template <class T>
constexpr bool fits_columns() noexcept;

template <class T, class... Each>
constexpr bool fields_fit_columns(const Fields<Each...>& /*fields*/) noexcept {
  return ((!Each::kKept ||
           fits_columns<std::remove_const_t<
               typename MemberType<std::invoke_result_t<typename Each::Get, T&>>::Type>>()) &&
          ...);
}

template <class T>
inline constexpr bool kItemsFitColumns = false;
template <class Item, std::size_t kSize>
inline constexpr bool kItemsFitColumns<std::array<Item, kSize>> =
    kSize > 0 && fits_columns<std::remove_const_t<Item>>();
template <class First, class Second>
inline constexpr bool kItemsFitColumns<std::pair<First, Second>> =
    fits_columns<First>() && fits_columns<Second>();
template <class... Items>
inline constexpr bool kItemsFitColumns<std::tuple<Items...>> = (fits_columns<Items>() && ...);

/// Whether every `T` has the same numbers at the same places.
template <class T>
constexpr bool fits_columns() noexcept {
  if constexpr (HasConversion<T>) {
    return Number<StateOf<T>>;
  } else if constexpr (DeclaredStruct<T>) {
    return fields_fit_columns<T>(nestbuf_fields(Tag<T>()));
  } else if constexpr (HasLeafTraits<T>) {
    return std::is_trivially_destructible_v<T> && requires(const T& leaf) {
      { LeafTraits<T>::view(leaf) } -> std::same_as<Tensor>;
    };
  } else if constexpr (std::is_array_v<T>) {
    return fits_columns<std::remove_const_t<std::remove_extent_t<T>>>();
  } else {
    return Number<T> || std::is_enum_v<T> || Duration<T> || TimePoint<T> || kItemsFitColumns<T>;
  }
}

/// Fails to compile, once for each `Item`, where it would return false.
template <class Item>
constexpr bool check_columns() noexcept {
  constexpr bool kIsRecord = DeclaredStruct<Item> && !HasConversion<Item>;
  constexpr bool kFits = fits_columns<Item>();
  static_assert(kIsRecord,
                "nestbuf: NESTBUF_COLUMNS needs a struct with NESTBUF_STRUCT and no Conversion");
  static_assert(!kIsRecord || kFits,
                "nestbuf: each field of a struct with NESTBUF_COLUMNS must be a number, an enum, "
                "a time, or a struct or fixed array of those: move the other "
                "fields out of the struct, or drop NESTBUF_COLUMNS");
  static_assert(!kIsRecord || !kFits || std::constructible_from<Item>,
                "nestbuf: a struct with NESTBUF_COLUMNS needs a default constructor");
  return kIsRecord && kFits && std::constructible_from<Item>;
}

/// Appends the columns of `count` structs of `size` bytes each, which lie end to end from `first`
/// on. If there are none, `first` is any such struct.
NESTBUF_API void add_columns(Object first, std::size_t count, std::size_t size, Children& out,
                             Arena& scratch);

/// Appends the defaults of the struct `item`, each to be set in all the structs that `rows` finds.
NESTBUF_API void add_column_defaults(const Adapter& item, std::span<std::byte> (*rows)(void* self),
                                     Children& out, Arena& scratch);

/// The length that the first of these columns has in `saved`. None if none of them is there.
[[nodiscard]] NESTBUF_API std::optional<std::size_t> count_rows(Object columns,
                                                                View<const Value> saved,
                                                                Arena& scratch);

/// Tells the system that all of this new memory is about to be written.
NESTBUF_API void prepare_to_fill(void* memory, std::size_t size) noexcept;

/// `AsList` is the adapter that `T` would have without `NESTBUF_COLUMNS`.
template <class T, class Extra, class AsList>
class ColumnsAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using Item = std::remove_reference_t<std::ranges::range_reference_t<T>>;
  using PlainItem = std::remove_const_t<Item>;

 public:
  constexpr ColumnsAdapter() noexcept
      : TypedAdapter<T>(Form::record, nestbuf_fields(Tag<PlainItem>()).type_name) {
    this->as_list = &kAdapter<AsList>;
    this->respells = Evolved<PlainItem> && !std::is_const_v<Item>;
  }

  std::optional<KeyView> own_key(KeyView saved, Arena& /*scratch*/) const override {
    if constexpr (Evolved<PlainItem>) return field_once_named<PlainItem>(saved);
    return saved;
  }

  void defaults([[maybe_unused]] Children& out, [[maybe_unused]] Arena& scratch) const override {
    if constexpr (Evolved<PlainItem> && !std::is_const_v<Item>) {
      const auto rows = [](void* self) {
        return std::as_writable_bytes(std::span<Item>(get(self)));
      };
      add_column_defaults(*object_of<Extra>(scratch.make<Item>()).adapter, rows, out, scratch);
    }
  }

  void children(void* self, Children& out, Arena& scratch) const override {
    const std::size_t count = std::ranges::size(get(self));
    Item& first = count > 0 ? *std::ranges::data(get(self)) : scratch.make<PlainItem>();
    add_columns(object_of<Extra>(first), count, sizeof(Item), out, scratch);
  }

  void* stage(void* self, View<const Value> saved, [[maybe_unused]] Resize which,
              Arena& scratch) const override {
    if constexpr (requires { get(self).resize(0); }) {
      // Items that remain are copied, so that they keep whatever is not restored.
      constexpr bool kCanKeep = std::copy_constructible<Item>;
      const T& items = get(self);
      if (!items.empty() && (which == Resize::empty || !kCanKeep)) return nullptr;
      const std::size_t size = count_rows({self, this}, saved, scratch).value_or(items.size());
      if (size == items.size()) return nullptr;
      T& staged = scratch.make<T>(items.get_allocator());
      staged.reserve(size);
      prepare_to_fill(staged.data(), size * sizeof(Item));
      if constexpr (kCanKeep) {
        std::copy_n(items.begin(), std::min(size, items.size()), std::back_inserter(staged));
      }
      staged.resize(size);
      return std::addressof(staged);
    }
    return nullptr;
  }

  void commit(void* self, void* staged) const override { this->as_list->commit(self, staged); }
};

}  // namespace nestbuf::detail
