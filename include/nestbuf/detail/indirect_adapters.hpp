#pragma once

// Adapters of objects that are read and written through a copy: types with a `Conversion`,
// bit-fields, and members of packed structs.

#include <array>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <memory>
#include <type_traits>
#include <utility>

#include "nestbuf/conversion.hpp"
#include "nestbuf/detail/typed_adapter.hpp"
#include "nestbuf/detail/unshare.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/struct.hpp"

namespace nestbuf::detail {

template <class T, class Extra>
class ConvertedAdapter final : public TypedAdapter<T> {
  using TypedAdapter<T>::get;
  using Hook = Conversion<std::remove_const_t<T>>;
  using State = StateOf<T>;

 public:
  constexpr ConvertedAdapter() noexcept : TypedAdapter<T>(Form::converted) {
    this->writable = std::is_move_assignable_v<T>;
  }

  void children(void* self, Children& out, Arena& scratch) const override {
    static_assert(!std::same_as<const State, const T>,
                  "nestbuf: the to_state of a Conversion must return another type");
    const State& state = scratch.make<State>(Hook::to_state(std::as_const(get(self))));
    out.push_back({{}, object_of<Extra>(state)});
  }

  // A container or tensor starts empty, so that it takes the size that was saved.
  Object draft(void* self, Arena& scratch) const override {
    if constexpr (std::same_as<State, Tensor> || requires(State state) {
                    typename State::allocator_type;
                    State();
                  }) {
      return object_of<Extra>(scratch.make<State>());
    } else {
      auto& state = scratch.make<State>(Hook::to_state(std::as_const(get(self))));
      TensorCopier copier;
      unshare<false>(state, copier);
      return object_of<Extra>(state);
    }
  }

  void* finish(void* /*self*/, void* drafted, Arena& scratch) const override {
    constexpr bool kComesBack = requires(State state) {
      { Hook::from_state(std::move(state)) } -> std::convertible_to<T>;
    };
    static_assert(kComesBack || std::is_const_v<T>,
                  "nestbuf: this Conversion needs a from_state that takes what to_state returns, "
                  "and returns the type");
    if constexpr (std::is_move_assignable_v<T> && kComesBack) {
      State& state = *static_cast<State*>(drafted);
      return std::addressof(scratch.make<T>(Hook::from_state(std::move(state))));
    } else {
      return nullptr;
    }
  }

  void commit(void* self, void* staged) const override {
    if constexpr (std::is_move_assignable_v<T>) get(self) = std::move(get(staged));
  }
};

/// `self` is the whole struct.
template <class Struct, class Field, class Member>
class BitFieldAdapter final : public Adapter {
  using Plain = std::remove_const_t<Member>;
  static constexpr bool kWritable = !std::is_const_v<Struct> && !std::is_const_v<Member>;

  static Plain read(void* self) { return typename Field::Get()(*static_cast<Struct*>(self)).value; }
  static void write(void* self, Plain bits) {
    if constexpr (kWritable) typename Field::Set()(*static_cast<Struct*>(self), bits);
  }

 public:
  constexpr BitFieldAdapter() noexcept
      : Adapter(Form::copied, &kTypeTag<BitField<Member>>, kWritable) {
    object_size = sizeof(Struct);
  }

  void children(void* self, Children& out, Arena& scratch) const override {
    out.push_back({{}, object_of(std::as_const(scratch.make<Plain>(read(self))))});
  }

  Object draft(void* self, Arena& scratch) const override {
    return object_of(scratch.make<Plain>(read(self)));
  }

  // Only writing to a bit-field tells how wide it is.
  void* finish(void* self, void* drafted, Arena& /*scratch*/) const override {
    const Plain before = read(self);
    commit(self, drafted);
    const bool fits = read(self) == *static_cast<Plain*>(drafted);
    write(self, before);
    if (!fits) throw UsageError("the saved number does not fit the bit-field");
    return drafted;
  }

  void commit(void* self, void* staged) const override {
    write(self, *static_cast<Plain*>(staged));
  }
};

template <class T, class Extra>
class PackedAdapter final : public Adapter {
  struct alignas(T) Aligned {
    std::array<std::byte, sizeof(T)> bytes;
  };

  static T& aligned_copy(void* self, Arena& scratch) {
    return *static_cast<T*>(std::memcpy(&scratch.make<Aligned>(), self, sizeof(T)));
  }

 public:
  constexpr PackedAdapter() noexcept
      : Adapter(Form::copied, &kTypeTag<Packed<T>>, !std::is_const_v<T>) {
    copies_bytes = true;
  }

  void children(void* self, Children& out, Arena& scratch) const override {
    out.push_back({{}, object_of<Extra>(std::as_const(aligned_copy(self, scratch)))});
  }
  Object draft(void* self, Arena& scratch) const override {
    return object_of<Extra>(aligned_copy(self, scratch));
  }
  void commit(void* self, void* staged) const override { std::memcpy(self, staged, sizeof(T)); }
};

/// The object for a member of the struct at `self`, given what its field gets.
template <class Extra, class Struct, class Field, class Got>
Object member_object([[maybe_unused]] void* self, [[maybe_unused]] Got&& member) {
  if constexpr (std::is_lvalue_reference_v<Got>) {
    return object_of<Extra>(member);
  } else if constexpr (kIsInstance<Got, BitField>) {
    return {self, &kAdapter<BitFieldAdapter<Struct, Field, typename Got::Type>>};
  } else {
    using Member = typename Got::Type;
    using Seen = std::conditional_t<std::is_const_v<Struct>, const Member, Member>;
    return {const_cast<void*>(member.address), &kAdapter<PackedAdapter<Seen, Extra>>};
  }
}

}  // namespace nestbuf::detail
