#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "nestbuf/detail/object.hpp"
#include "nestbuf/restore.hpp"
#include "restore/copies.hpp"

namespace nestbuf::detail {

/// How one saved node goes into objects of one type whose members lie at fixed offsets.
struct RowShape {
  struct Member {
    enum class Way : std::uint8_t {
      number,     // From a scalar.
      tensor,     // A few elements, as they are.
      text,       // Is assigned.
      converted,  // Stands for a number.
      parsed,
      defaulted,  // Is not saved.
    };

    Way way;
    const Adapter* adapter;
    std::size_t offset;    // In the object.
    std::size_t leaf = 0;  // Among the saved node's.
    DType dtype = {};
    std::size_t flat = 0;  // The offset among the bytes of `numbers` or `tensors`.
    Path path = {};
  };

  /// The members of one way, end to end.
  struct Flat {
    CopyList copies;
    std::size_t size = 0;
  };

  /// Matches `saved` with `first`. None unless that holds for all objects of the type.
  [[nodiscard]] static std::optional<RowShape> of(Object first, View<const Value> saved,
                                                  bool may_cast);

  std::size_t size = 0;  // Of an object.
  std::vector<Member> members;
  Flat numbers;
  Flat tensors;
  RestoreReport report;  // Of one object, less its casts.
};

}  // namespace nestbuf::detail
