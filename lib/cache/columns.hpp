#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail {

/// Where one member lies in each struct, and in each element of the arrays around it.
struct Cells {
  std::byte* first;
  std::vector<std::int64_t> dims;
  std::vector<std::int64_t> strides;
  bool is_packed = false;  // They lie in a packed struct, and so may not be aligned.

  void add_axis(std::int64_t dim, std::int64_t stride) {
    dims.push_back(dim);
    strides.push_back(stride);
  }

  [[nodiscard]] std::byte* at(std::size_t nth) const noexcept {
    auto rest = static_cast<std::int64_t>(nth);
    std::byte* cell = first;
    for (std::size_t axis = dims.size(); --axis > 0; rest /= dims[axis]) {
      cell += rest % dims[axis] * strides[axis];
    }
    return cell + (rest * strides[0]);
  }
};

/// The adapter of a column is its own object.
template <class Column, class... Args>
Object make_column(Arena& scratch, Args&&... args) {
  auto& column = scratch.make<Column>(std::forward<Args>(args)...);
  return {&column, &column};
}

[[nodiscard]] Object only_child(Object object, Arena& scratch);

/// The adapter to use on these cells, whose type has the adapter `member`. In a packed struct, it
/// works on an aligned copy of each cell.
[[nodiscard]] const Adapter* cell_adapter(const Adapter* member, bool is_packed, Arena& scratch);

/// The column of a named enum, a time, a bit-field or a type with a `Conversion`. `member` is the
/// first of the cells, or a copy of it.
[[nodiscard]] Object converted_column(Object member, const Cells& cells, Arena& scratch);

}  // namespace nestbuf::detail
