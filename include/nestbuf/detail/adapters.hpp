#pragma once

// The adapter of each supported type. `T` may be const, and then nothing can be restored into it.
// `Extra` is one more type to allow as a leaf, or `AnyLeaf` to allow all.

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <variant>

#include "nestbuf/detail/aggregates.hpp"
#include "nestbuf/detail/choice_adapters.hpp"
#include "nestbuf/detail/columns_adapter.hpp"
#include "nestbuf/detail/container_adapters.hpp"
#include "nestbuf/detail/evolved_fields.hpp"
#include "nestbuf/detail/indirect_adapters.hpp"
#include "nestbuf/detail/keys.hpp"
#include "nestbuf/detail/object.hpp"
#include "nestbuf/detail/object_traits.hpp"
#include "nestbuf/detail/random_states.hpp"
#include "nestbuf/detail/scalars.hpp"
#include "nestbuf/detail/set_adapters.hpp"
#include "nestbuf/detail/typed_adapter.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {

template <class T>
class LeafAdapter final : public TypedAdapter<T> {
  using Plain = std::remove_const_t<T>;
  using TypedAdapter<T>::get;
  static constexpr bool kIsNumber = Number<Plain> || std::is_enum_v<T>;
  static constexpr bool kCanMake = !std::is_const_v<T> && requires(DType dtype, Dims dims) {
    LeafTraits<Plain>::make(dtype, dims);
  };

 public:
  constexpr LeafAdapter() noexcept : TypedAdapter<T>(Form::leaf) {
    if constexpr (kIsNumber && !HasLeafTraits<T>) {
      this->number = number_dtype<T>();
      this->rigid_size = sizeof(T);
    }
    this->takes_lists = HasLeafTraits<T> && this->writable;
  }

  Value value(void* self, Arena& scratch) const override {
    if constexpr (requires { LeafTraits<Plain>::view(get(self)); }) {
      using Seen = std::remove_cvref_t<decltype(LeafTraits<Plain>::view(get(self)))>;
      return Value(scratch.make<Seen>(LeafTraits<Plain>::view(get(self))));
    } else if constexpr (std::same_as<Plain, Bit>) {
      return get(self) != Bit{0};
    } else if constexpr (std::same_as<Plain, std::monostate>) {
      return nullptr;
    } else if constexpr (std::is_enum_v<T>) {
      return enum_number(get(self));
    } else if constexpr (LeafLike<T>) {
      return Value(get(self));
    } else {
      return Value::unknown();
    }
  }

  Value target(void* self, Arena& scratch) const override {
    if constexpr (kIsNumber && !std::is_const_v<T>) {
      return scratch.make<Tensor>(self, number_dtype<T>(), Dims());
    } else if constexpr (std::same_as<T, Tensor>) {
      return get(self).size() == 0 ? Value::unknown() : Value(get(self));
    } else {
      return value(self, scratch);
    }
  }

  [[nodiscard]] bool accepts(const Value& value) const override {
    if constexpr (std::same_as<T, Value>) return !ValueAccess::borrows(value);
    return (std::same_as<T, std::string> && value.kind() == ValueKind::string) ||
           (std::same_as<T, Tensor> && value.is_tensor()) ||
           (std::same_as<T, TensorSpec> && value.kind() == ValueKind::spec);
  }

  void assign(void* self, const Value& value) const override {
    if constexpr (std::same_as<T, std::string>) {
      get(self) = value.as_string();
    } else if constexpr (std::same_as<T, Tensor>) {
      get(self) = value.as_tensor();
    } else if constexpr (std::same_as<T, TensorSpec>) {
      get(self) = value.as_spec();
    } else if constexpr (std::same_as<T, Value>) {
      static constexpr LeafType kNoType;
      const LeafType* const own_type = ValueAccess::type(get(self));
      get(self) = value.with_type(own_type != nullptr ? *own_type : kNoType);
    }
  }

  void* stage(void* self, View<const Value> saved, [[maybe_unused]] Resize which,
              Arena& scratch) const override {
    if constexpr (kCanMake || std::same_as<T, Tensor>) {
      if (!saved.is_leaf() || !saved.value().is_tensor()) return nullptr;
      const Tensor& tensor = saved.value().as_tensor();
      const Tensor& held = value(self, scratch).as_tensor();
      const bool differs = which == Resize::any && !std::ranges::equal(held.dims(), tensor.dims());
      if constexpr (kCanMake) {
        if (held.size() != 0 && !differs) return nullptr;
        std::optional<T> made = LeafTraits<T>::make(tensor.dtype(), Dims(tensor.dims()));
        if (made) return std::addressof(scratch.make<T>(std::move(*made)));
      } else if (differs && held.size() != 0 && held.dtype() == tensor.dtype()) {
        return &scratch.make<Tensor>();  // Having no elements, it takes any.
      }
    }
    return nullptr;
  }

  std::uint64_t held_bytes(void* self, Arena& scratch) const override {
    const Value held = value(self, scratch);
    return held.is_tensor() ? held.as_tensor().byte_size() : 0;
  }

  void commit(void* self, void* staged) const override {
    if constexpr (kCanMake || std::same_as<T, Tensor>) get(self) = std::move(get(staged));
  }
};

/// An array of `char`. It is restored from a string or from bytes, and `kSaved` tells which.
template <class T, ValueKind kSaved = ValueKind::string>
class CharsAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;

 public:
  constexpr CharsAdapter() noexcept : TypedAdapter<T>(Form::leaf) {}

  Value value(void* self, Arena& /*scratch*/) const override {
    return chars_value({get(self), std::extent_v<T>});
  }

  [[nodiscard]] const Adapter* facing(ValueKind saved) const override {
    if (saved == ValueKind::bytes) return &kAdapter<CharsAdapter<T, ValueKind::bytes>>;
    return this;
  }

  Value target(void* self, Arena& scratch) const override {
    const std::string_view chars = value(self, scratch).scalar_bytes();
    return kSaved == ValueKind::bytes ? Value::bytes(chars) : Value(chars);
  }

  [[nodiscard]] bool accepts(const Value& value) const override {
    return this->writable && value.kind() == kSaved &&
           value.scalar_bytes().size() <= std::extent_v<T>;
  }

  void assign(void* self, const Value& value) const override {
    if constexpr (!std::is_const_v<T>) {
      const std::string chars(value.scalar_bytes());  // It may view this very array.
      std::fill(std::ranges::copy(chars, get(self)).out, std::end(get(self)), '\0');
    }
  }
};

template <class T>
inline constexpr bool kHasReference = false;
template <template <class...> class Tuple, class... Items>
inline constexpr bool kHasReference<Tuple<Items...>> =
    std::disjunction_v<std::is_reference<Items>...>;

/// A tuple, a pair or a declared struct.
template <class T, class Extra>
class ItemsAdapter final : public TypedAdapter<T> {
  using Plain = std::remove_const_t<T>;

 public:
  constexpr ItemsAdapter() noexcept
      : TypedAdapter<T>(DeclaredStruct<Plain> ? Form::record : Form::tuple, struct_name<Plain>()) {
    this->respells = Evolved<Plain> && !std::is_const_v<T>;
    // A reference among the members keeps a struct from being assigned.
    if constexpr (!std::is_polymorphic_v<T> && std::is_move_assignable_v<Plain> &&
                  !kHasReference<Plain>) {
      this->rigid_size = sizeof(T);
    }
  }

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
#ifdef __cpp_rtti
    if constexpr (std::is_polymorphic_v<T>) {
      if (const T& object = this->get(self); typeid(object) != typeid(T)) {
        throw UsageError("the object is of a derived class, whose fields would be left out");
      }
    }
#endif
    if constexpr (DeclaredStruct<Plain>) {
      check_all_members_named<Plain>(nestbuf_fields(Tag<Plain>()));
      for_each_field(this->get(self), [&]<class Field, class Got>([[maybe_unused]] Field field,
                                                                  [[maybe_unused]] Got&& member) {
        if constexpr (Field::kKept) {
          out.push_back(
              {field.name, member_object<Extra, T, Field>(self, std::forward<Got>(member))});
        }
      });
    } else {
      std::apply([&](auto&... items) { (out.push_back({{}, object_of<Extra>(items)}), ...); },
                 this->get(self));
    }
  }

  std::optional<KeyView> own_key(KeyView saved, Arena& /*scratch*/) const override {
    if constexpr (Evolved<Plain>) return field_once_named<Plain>(saved);
    return saved;
  }

  void defaults([[maybe_unused]] Children& out, Arena& /*scratch*/) const override {
    if constexpr (Evolved<Plain> && !std::is_const_v<T>) add_defaults<T>(out);
  }
};

template <class T, class Extra>
class NestAdapter final : public TypedAdapter<T> {
 public:
  constexpr NestAdapter() noexcept : TypedAdapter<T>(Form::nest) {}

  const Structure* structure(void* self) const override { return &this->get(self); }

  void children(void* self, Children& out, Arena& /*scratch*/) const override {
    static_assert(LeafLike<typename T::Leaf> || std::same_as<Extra, AnyLeaf> ||
                      std::same_as<Extra, typename T::Leaf>,
                  "nestbuf: this nest's leaves are not scalars, strings or tensors: specialize "
                  "nestbuf::LeafTraits");
    for (auto& leaf : this->get(self).leaves()) {
      using Leaf = std::remove_reference_t<decltype(leaf)>;
      Object object = object_of<AnyLeaf>(leaf);
      // It stays a leaf even if its type also has fields or a conversion.
      if constexpr (LeafLike<Leaf>) object.adapter = &kAdapter<LeafAdapter<Leaf>>;
      out.push_back({{}, object});
    }
  }

  Nest<Value>* as_nest(void* self) const override {
    return std::same_as<T, Nest<Value>> ? static_cast<Nest<Value>*>(self) : nullptr;
  }
};

template <class T>
void refuse_type() {
  constexpr bool kIsPointer = std::is_pointer_v<T> || requires { typename T::element_type; };
  constexpr bool kIsEigen = requires { T::RowsAtCompileTime; };
  constexpr bool kIsLong = std::same_as<T, long double> ||
                           requires { requires std::same_as<typename T::rep, long double>; };
  constexpr bool kIsHalfConverted = requires { &Conversion<T>::from_state; };
  static_assert(!kIsPointer,
                "nestbuf: a pointer may share its object or lead to several, which would be lost: "
                "hold a std::unique_ptr of one object, an index, or write NESTBUF_SKIP(member)");
  static_assert(!std::same_as<T, char>,
                "nestbuf: a plain char is signed on some machines only: use std::int8_t, "
                "std::uint8_t or an array of char");
  static_assert(!kIsEigen,
                "nestbuf: for Eigen's dense types, include <nestbuf/eigen.hpp>; give a sparse "
                "matrix or a derived class a Conversion");
  static_assert(!kIsLong,
                "nestbuf: a long double has other bits on other machines: use double, also as "
                "the count of a duration");
  static_assert(!std::is_abstract_v<T>,
                "nestbuf: a file cannot say which class derives from an abstract one: hold a "
                "std::variant of the derived classes");
  static_assert(!kIsHalfConverted,
                "nestbuf: this Conversion needs a static to_state that takes the type by const "
                "reference");
  static_assert(kIsPointer || std::same_as<T, char> || kIsEigen || kIsLong ||
                    std::is_abstract_v<T> || kIsHalfConverted,
                "nestbuf: this type is not supported: declare a struct with NESTBUF_STRUCT, or "
                "specialize nestbuf::LeafTraits or nestbuf::Conversion");
}

template <class T, class Extra>
const Adapter* adapter_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (NestLike<T>) {
    return &kAdapter<NestAdapter<T, Extra>>;
  } else if constexpr (HasConversion<T>) {
    return &kAdapter<ConvertedAdapter<T, Extra>>;
  } else if constexpr (DeclaredStruct<Plain>) {
    return &kAdapter<ItemsAdapter<T, Extra>>;
  } else if constexpr (std::same_as<std::remove_extent_t<Plain>, char> && std::extent_v<T> > 0) {
    return &kAdapter<CharsAdapter<T>>;
  } else if constexpr (HasScalar<T>) {
    return &kAdapter<ScalarAdapter<T>>;
  } else if constexpr (LeafLike<T> || std::same_as<Plain, std::monostate>) {
    return &kAdapter<LeafAdapter<T>>;
  } else if constexpr (OptionalLike<Plain>) {
    using Content = std::remove_const_t<ContentOf<T>>;
    static_assert(!OptionalLike<Content> && !std::same_as<Content, std::monostate>,
                  "nestbuf: an optional of an optional or of a pointer has two empty states, but "
                  "there is one null: put the inner one in a struct");
    return &kAdapter<OptionalAdapter<T, Extra>>;
  } else if constexpr (kIsInstance<Plain, std::variant>) {
    return &kAdapter<VariantAdapter<T, Extra>>;
  } else if constexpr (SetLike<Plain>) {
    return &kAdapter<SetAdapter<T, Extra>>;
  } else if constexpr (BitVector<Plain> || BitSet<Plain>) {
    return &kAdapter<BitsAdapter<T>>;
  } else if constexpr (MapLike<T>) {
    constexpr bool kHasKeys = is_key<typename T::key_type>();
    static_assert(kHasKeys,
                  "nestbuf: a map's key must be a time, or a string, number, enum, path or a tuple "
                  "of those: give any other map a Conversion to a vector of pairs");
    if constexpr (kHasKeys) return &kAdapter<MapAdapter<T, Extra>>;
    return nullptr;
  } else if constexpr (SequenceLike<T> && InColumns<T>) {
    if constexpr (check_columns<std::ranges::range_value_t<T>>()) {
      return &kAdapter<ColumnsAdapter<T, Extra, SequenceAdapter<T, Extra>>>;
    } else {
      return nullptr;
    }
  } else if constexpr (SequenceLike<T>) {
    return &kAdapter<SequenceAdapter<T, Extra>>;
  } else if constexpr (TupleLike<Plain>) {
    return &kAdapter<ItemsAdapter<T, Extra>>;
  } else {
    if constexpr (!std::same_as<Extra, AnyLeaf> && !std::same_as<Extra, Plain>)
      refuse_type<Plain>();
    return &kAdapter<LeafAdapter<T>>;
  }
}

template <class Extra, class T>
Object object_of(T& object) {
  if constexpr (kIsInstance<std::remove_const_t<T>, std::reference_wrapper>) {
    Object referred = object_of<Extra>(object.get());
    referred.is_referred_to = true;
    return referred;
  } else {
    return {const_cast<void*>(static_cast<const void*>(std::addressof(object))),
            adapter_of<T, Extra>()};
  }
}

}  // namespace nestbuf::detail
