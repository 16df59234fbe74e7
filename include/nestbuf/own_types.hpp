#pragma once

// Standard containers, optionals and declared structs as nests; docs/own-types.md has the table.
// None of these calls keeps state, and only `borrow(object)` copies tensors' elements. A type that
// is not supported is a compile error. Keys and depth are checked as by a `Builder`.

#include <cstddef>
#include <filesystem>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestbuf/checkpoint.hpp"
#include "nestbuf/conversion.hpp"
#include "nestbuf/detail/adapters.hpp"
#include "nestbuf/digest.hpp"
#include "nestbuf/hash.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/struct.hpp"

namespace nestbuf {

/// Calls `use` with `object` as a nest, for any operation that takes one, and returns its result.
/// Tensors point into `object`, and are writable unless it is const. Scalars and text are copies,
/// so neither the nest nor a part of it may be kept beyond the call.
template <class T, class Use>
auto borrow(T& object, Use&& use) {
  const Nest<Value> nest =
      detail::borrow_object(detail::object_of(object), detail::Numbers::tensor);
  return std::invoke(std::forward<Use>(use), nest);
}

/// `object` as it is at this moment, in a nest that may be kept. Its tensors are read-only copies.
template <class T>
[[nodiscard]] Nest<Value> borrow(const T& object) {
  return detail::snapshot_object(detail::object_of(object));
}

/// The structure of `object`, with a pointer to each `Leaf` in it and null for all other leaves.
/// `Leaf` is any type, a struct or container too; if it is a number, containers of numbers are
/// lists. Const members are found only by a const `Leaf`, and a type with a `Conversion` is not
/// entered. Throws `UsageError` for a `Leaf` that is a bit-field or in a packed struct.
template <class Leaf, class T>
[[nodiscard]] Nest<Leaf*> pointers_to(T& object) {
  static_assert(std::is_const_v<Leaf> || !std::is_const_v<T>,
                "nestbuf: the object is const, so ask for const leaves");
  using Plain = std::remove_const_t<Leaf>;
  const Nest<void*> found = detail::find_objects(
      detail::object_of<Plain>(object), &detail::kTypeTag<Plain>, !std::is_const_v<Leaf>,
      detail::Number<Plain> ? detail::Numbers::list : detail::Numbers::tensor);
  return detail::generate_nest<Leaf*>(
      found, [&](std::size_t i) { return static_cast<Leaf*>(found.leaves()[i]); });
}
template <class Leaf, class T>
void pointers_to(const T&&) = delete;

/// A reference to each `Leaf` in `object`, in flatten order, as `pointers_to` finds them.
template <class Leaf, class T>
  requires(!NestLike<T>)
[[nodiscard]] std::vector<std::reference_wrapper<Leaf>> flatten(T& object) {
  const Nest<Leaf*> pointers = pointers_to<Leaf>(object);
  std::vector<std::reference_wrapper<Leaf>> leaves;
  for (Leaf* const leaf : pointers.leaves()) {
    if (leaf != nullptr) leaves.emplace_back(*leaf);
  }
  return leaves;
}
template <class Leaf, class T>
  requires(!NestLike<T>)
void flatten(const T&&) = delete;

// Each of these is the call of the same name on the borrowed nest.

template <class T>
  requires(!NestLike<T>)
void save(const std::filesystem::path& file, const T& object, const SaveOptions& options = {}) {
  nestbuf::borrow(object, [&](const Nest<>& nest) { nestbuf::save(file, nest, options); });
}

template <class T>
  requires(!NestLike<T>)
void save(const std::shared_ptr<Storage>& storage, const std::string& path, const T& object,
          const SaveOptions& options = {}) {
  nestbuf::borrow(object, [&](const Nest<>& nest) { nestbuf::save(storage, path, nest, options); });
}

template <class T>
  requires(!NestLike<T>)
void save(std::ostream& out, const T& object, const SaveOptions& options = {}) {
  nestbuf::borrow(object, [&](const Nest<>& nest) { nestbuf::save(out, nest, options); });
}

template <class T>
  requires(!NestLike<T>)
[[nodiscard]] std::vector<std::byte> dumps(const T& object, const SaveOptions& options = {}) {
  return nestbuf::borrow(object, [&](const Nest<>& nest) { return nestbuf::dumps(nest, options); });
}

template <class T>
  requires(!NestLike<T>)
[[nodiscard]] Digest structural_hash(const T& object, const HashOptions& options = {}) {
  return nestbuf::borrow(
      object, [&](const Nest<>& nest) { return nestbuf::structural_hash(nest, options); });
}

template <class A, class B>
  requires(!NestLike<A> || !NestLike<B>)
[[nodiscard]] bool structural_equal(const A& a, const B& b, const HashOptions& options = {}) {
  return nestbuf::borrow(a, [&](const Nest<>& left) {
    return nestbuf::borrow(
        b, [&](const Nest<>& right) { return nestbuf::structural_equal(left, right, options); });
  });
}

}  // namespace nestbuf
