#pragma once

// What the adapters of all types have in common.

#include <string_view>
#include <type_traits>

#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail {

struct AnyLeaf;

template <class Extra = void, class T>
Object object_of(T& object);

template <class T>
class TypedAdapter : public Adapter {
 protected:
  using Plain = std::remove_const_t<T>;
  static constexpr bool kWritable = !std::is_const_v<T>;

  constexpr explicit TypedAdapter(Form its_form, std::string_view name = {}) noexcept
      : Adapter(its_form, &kTypeTag<Plain>, kWritable, name) {
    object_size = sizeof(T);
  }
  ~TypedAdapter() = default;
  static T& get(void* self) noexcept { return *static_cast<T*>(self); }
};

template <class A>
inline constexpr A kAdapter{};

}  // namespace nestbuf::detail
