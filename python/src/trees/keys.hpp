#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "support.hpp"

namespace nestbuf::python {

/// The keys of a dict or the fields of a record, and the order in which to visit them.
/// It is an immutable Python object, and its three arrays follow it in the same allocation. A key
/// is built-in if the file format can hold it (see key_convert.hpp), and foreign otherwise.
struct Keys {
  PyVarObject header;
  PyObject* blank;       // A dict with these keys, or null. Copying it beats filling a new one.
  std::uint64_t serial;  // No other `Keys` ever has it.
  std::uint64_t hash;
  std::size_t weight;  // Roughly, the bytes that it keeps alive.
  bool builtin;        // No key is foreign.
  bool comparable;     // Python's `<` is sure to work on the keys.
  bool rebuilt;        // A dict was made of them before.

  [[nodiscard]] static Keys& of(nb::handle keys) noexcept {
    return *reinterpret_cast<Keys*>(keys.ptr());
  }
  [[nodiscard]] std::size_t size() const noexcept {
    return static_cast<std::size_t>(header.ob_size);
  }
  /// The keys in insertion order.
  [[nodiscard]] std::span<PyObject*> inserted() noexcept {
    return {reinterpret_cast<PyObject**>(this + 1), size()};
  }
  /// For each key in insertion order, its position in flatten order.
  [[nodiscard]] std::span<std::uint32_t> positions() noexcept {
    return {reinterpret_cast<std::uint32_t*>(inserted().data() + size()), size()};
  }
  /// The inverse of `positions`.
  [[nodiscard]] std::span<std::uint32_t> order() noexcept {
    return {positions().data() + size(), size()};
  }
  [[nodiscard]] PyObject* at(std::size_t position) noexcept {
    return inserted()[order()[position]];
  }

  /// A new dict, in insertion order, of values that come in flatten order.
  [[nodiscard]] nb::object make_dict(Objects values);
};

/// The `Keys` of a dict whose keys are `keys`, in insertion order. The caller may borrow them.
///
/// Built-in keys go in the core's total order, and come from a bounded cache that matches them by
/// type and value. With a foreign key, `sort` gets a tuple of all and returns their indices in
/// flatten order.
[[nodiscard]] nb::object dict_keys(Objects keys, nb::handle sort);

/// As `dict_keys`, but only from the cache, and only for `comparable` keys, which every policy
/// sorts alike. Otherwise it returns null. It runs no Python code, and the result is borrowed until
/// Python code next runs.
[[nodiscard]] nb::handle cached_keys(Objects keys) noexcept;

/// The `Keys` of a record, which stay in the order given.
[[nodiscard]] nb::object record_keys(Objects fields);

/// Whether both have the same key at each position. Built-in keys must have one type too.
[[nodiscard]] bool same_keys(Keys& a, Keys& b);

/// Sets `keys.order()`, `builtin`, `comparable` and `weight`, as `dict_keys` describes.
void sort_keys(Keys& keys, nb::handle sort);

}  // namespace nestbuf::python
