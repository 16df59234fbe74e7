#pragma once

// The old names and the defaults of a struct's fields.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "nestbuf/detail/aggregates.hpp"
#include "nestbuf/detail/typed_adapter.hpp"
#include "nestbuf/struct.hpp"

namespace nestbuf::detail {

template <class T>
concept Evolved = decltype(nestbuf_fields(Tag<T>()))::kEvolved;

/// Calls `use(field)` for each field that is saved.
template <class T, class Use>
constexpr void for_each_kept(Use use) {
  const auto visit = [&]<class Field>([[maybe_unused]] const Field& field) {
    if constexpr (Field::kKept) use(field);
  };
  std::apply([&](const auto&... each) { (visit(each), ...); }, nestbuf_fields(Tag<T>()).each);
}

template <class T>
constexpr bool has_distinct_names() {
  bool distinct = true;
  for_each_kept<T>([&](const auto& field) {
    for (const std::string_view name : field.old_names) {
      std::ptrdiff_t uses = 0;
      for_each_kept<T>([&](const auto& other) {
        uses += (other.name == name ? 1 : 0) + std::ranges::count(other.old_names, name);
      });
      distinct = distinct && uses == 1;
    }
  });
  return distinct;
}

/// Today's name of the field that has or had this one.
template <class T>
std::optional<KeyView> field_once_named(KeyView name) {
  static_assert(has_distinct_names<T>(),
                "nestbuf: an old name in NESTBUF_RENAMED is also another name in the struct, so a "
                "file could mean either field");
  std::optional<KeyView> found;
  const auto is_name = [&](std::string_view text) { return name == text; };
  for_each_kept<T>([&](const auto& field) {
    if (is_name(field.name) || std::ranges::any_of(field.old_names, is_name)) found = field.name;
  });
  return found;
}

/// `self` is the whole struct.
template <class Struct, class Field>
class DefaultAdapter final : public TypedAdapter<Struct> {
  using Member = typename MemberType<std::invoke_result_t<typename Field::Get, Struct&>>::Type;
  static constexpr bool kCanSet = std::is_move_assignable_v<Member>;

 public:
  constexpr DefaultAdapter() noexcept : TypedAdapter<Struct>(Form::leaf) {}

  void* stage(void* /*self*/, View<const Value> /*saved*/, Resize /*which*/,
              [[maybe_unused]] Arena& scratch) const override {
    static_assert(kCanSet,
                  "nestbuf: NESTBUF_DEFAULT needs a member that can be assigned, which a const one "
                  "or a C array cannot");
    if constexpr (kCanSet) {
      return std::addressof(
          scratch.make<Member>(typename Field::Default()(std::type_identity<Member>())));
    }
    return nullptr;
  }

  void commit([[maybe_unused]] void* self, [[maybe_unused]] void* staged) const override {
    if constexpr (kCanSet) {
      typename Field::Set()(this->get(self), std::move(*static_cast<Member*>(staged)));
    }
  }
};

template <class T>
void add_defaults(Children& out) {
  for_each_kept<T>([&]<class Field>([[maybe_unused]] const Field& field) {
    if constexpr (Field::kHasDefault) {
      out.push_back({field.name, {nullptr, &kAdapter<DefaultAdapter<T, Field>>}});
    }
  });
}

}  // namespace nestbuf::detail
