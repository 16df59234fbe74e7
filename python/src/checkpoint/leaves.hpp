#pragma once

// From the core's leaves to Python objects. What a type name stands for is up to a `Loader`, which
// nestbuf/_checkpoint/loader.py defines.

#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "hash/aliases.hpp"
#include "nestbuf/value.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

/// How leaves of one type become objects. A member that Python gave as None is null.
struct Recipe {
  explicit Recipe(nb::handle fields);
  Recipe() = default;

  nb::object dtype;  // Of the NumPy array that a tensor becomes. Without one it becomes a `Source`.
  nb::object make;   // Takes that, or a scalar. Without it, that is the result.
  nb::object boxes;  // Says which boxes of a `Source` are read, if not all of it is.
};

/// A tensor that Python reads piece by piece, into memory of its own.
struct Source {
  Tensor tensor;
  unsigned threads;

  /// Without the GIL.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
};

/// A tuple, with None for an unknown dim.
[[nodiscard]] nb::object from_dims(std::span<const std::int64_t> dims);

/// A value's type name, attributes and dtype, the last being None for a scalar.
[[nodiscard]] nb::object type_of(const Value& value);

/// Makes objects of leaves, which it borrows. What leaves share, their objects share.
/// A tensor is deferred, or else contiguous with an owner; then its array takes over that memory.
class LeafMaker {
 public:
  LeafMaker(std::span<const Value> leaves, nb::handle loader, unsigned threads);

  /// For the leaf's own type.
  [[nodiscard]] const Recipe& recipe_of(std::size_t leaf);
  [[nodiscard]] nb::object make(std::size_t leaf, const Recipe& recipe);

 private:
  struct Made {
    Recipe recipe;
    nb::object stored;
    nb::object result;
  };
  using RecipeKey = std::pair<const LeafType*, int>;

  nb::object make_shared(std::size_t leaf, const Recipe& recipe);
  nb::object to_stored(const Value& value, const Recipe& recipe);
  nb::object to_array(const Tensor& tensor, nb::handle dtype);

  std::span<const Value> leaves_;
  nb::handle loader_;
  unsigned threads_;
  std::map<RecipeKey, Recipe> recipes_;
  const std::pair<const RecipeKey, Recipe>* last_recipe_ = nullptr;
  detail::AliasSet aliases_;
  std::vector<Made> first_;  // By alias.
  std::map<std::tuple<std::uint32_t, PyObject*, PyObject*>, Made> others_;
  // By a tensor's owner: the object that keeps it alive for its arrays.
  std::unordered_map<const void*, nb::object> bases_;
};

void bind_source(nb::module_& module);

}  // namespace nestbuf::python::checkpoint
