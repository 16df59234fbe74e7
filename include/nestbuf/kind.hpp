#pragma once

#include <cstdint>

namespace nestbuf {

/// The kind of a node in a nest. The numbers are part of the file format and of digests.
enum class Kind : std::uint8_t {
  leaf,       ///< A value that is not a container.
  list,       ///< A sequence whose children are found by index.
  tuple,      ///< A sequence like a list, which Python loads as a tuple.
  dict,       ///< A container whose children are found by key.
  record,     ///< A container with a type name and named fields in a fixed order.
  composite,  ///< One value that is made of several, such as a sparse tensor.
};

}  // namespace nestbuf
