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
      number,     // Takes a saved scalar.
      tensor,     // A short array, which takes a saved tensor of its dtype and dims.
      text,       // A string or an array of `char`.
      converted,  // A bit-field, a packed number, or a type whose `Conversion` gives a number.
      parsed,     // Checks its saved value itself, as a named enum or a time does.
      defaulted,  // Was not saved, and takes its `NESTBUF_DEFAULT`.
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
