#pragma once

// Nests written the way Python writes them:
//
//     const auto state = dict({{"params", dict({{"w", Tensor(w, {2, 3})}})},
//                              {"betas", tuple({0.9, 0.999})},
//                              {"step", 1}});
//
// Leaves are `Value`s unless a type is named: `list<float>({1.0F, 2.0F})`. Each call copies its
// items as `Builder::add` does, and throws what that throws. For large nests, use a `Builder`.

#include <concepts>
#include <initializer_list>
#include <string_view>
#include <type_traits>

#include "nestbuf/builder.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/nest.hpp"

namespace nestbuf {
namespace detail {

// Refers to a leaf or nest that was written in the same expression.
template <class T>
class Item {
 public:
  template <class U>
    requires(!std::same_as<U, Item>)
  Item(const U& item) noexcept
      : address_(static_cast<const void*>(&item)),
        add_([](Builder<T>& builder, const void* address) {
          builder.add(*static_cast<const U*>(address));
        }) {}
  template <MustBeTaken<T> U>
  Item(U&& temporary) noexcept  // NOLINT(bugprone-forwarding-reference-overload)
      : address_(&temporary), add_([](Builder<T>& builder, const void* address) {
          builder.add(std::move(*static_cast<U*>(const_cast<void*>(address))));
        }) {}
  void add_to(Builder<T>& builder) const { add_(builder, address_); }

 private:
  const void* address_;
  void (*add_)(Builder<T>&, const void*);
};

template <class T>
struct KeyedItem {
  KeyView key;
  Item<T> item;

  void add_to(Builder<T>& builder) const { item.add_to(builder.key(key)); }
};

template <class T>
using Items = std::type_identity_t<std::initializer_list<Item<T>>>;
template <class T>
using KeyedItems = std::type_identity_t<std::initializer_list<KeyedItem<T>>>;

template <class T, class I>
Nest<T> fill(Builder<T>& builder, std::initializer_list<I> items) {
  for (const I& item : items) item.add_to(builder);
  return builder.end().finish();
}

}  // namespace detail

/// A nest that is a single leaf.
template <class T = Value>
[[nodiscard]] Nest<T> leaf(std::type_identity_t<detail::Item<T>> item) {
  Builder<T> builder;
  item.add_to(builder);
  return builder.finish();
}

template <class T = Value>
[[nodiscard]] Nest<T> list(detail::Items<T> items = {}) {
  return detail::fill(Builder<T>().begin_list(), items);
}

template <class T = Value>
[[nodiscard]] Nest<T> tuple(detail::Items<T> items = {}) {
  return detail::fill(Builder<T>().begin_tuple(), items);
}

template <class T = Value>
[[nodiscard]] Nest<T> dict(detail::KeyedItems<T> items = {}) {
  return detail::fill(Builder<T>().begin_dict(), items);
}

template <class T = Value>
[[nodiscard]] Nest<T> ordered_dict(detail::KeyedItems<T> items = {}) {
  return detail::fill(Builder<T>().begin_ordered_dict(), items);
}

/// A namedtuple or struct: its fields stay in the order given.
template <class T = Value>
[[nodiscard]] Nest<T> record(std::string_view type_name, detail::KeyedItems<T> fields = {}) {
  return detail::fill(Builder<T>().begin_record(type_name), fields);
}

/// One thing made of several, such as a sparse tensor. It adds no step to its components' paths.
template <class T = Value>
[[nodiscard]] Nest<T> composite(std::string_view type_name,
                                std::type_identity_t<detail::Item<T>> components) {
  return detail::fill(Builder<T>().begin_composite(type_name), {components});
}

/// The same, with static data: scalars that are part of the structure, such as a dense shape.
template <class T = Value>
[[nodiscard]] Nest<T> composite(std::string_view type_name,
                                std::type_identity_t<detail::Item<T>> components,
                                const Nest<Value>& static_data) {
  return detail::fill(Builder<T>().begin_composite(type_name).static_data(static_data),
                      {components});
}

}  // namespace nestbuf
