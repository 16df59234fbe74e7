#pragma once

#include "storage/storage.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

/// From a local path as bytes, or from a pair of a storage and a path in it. `Storage` in _core.pyi
/// has the methods that such an object needs.
[[nodiscard]] detail::Location to_location(nb::handle location);
/// The reverse.
[[nodiscard]] nb::object from_location(const detail::Location& location);

void bind_storage(nb::module_& module);

}  // namespace nestbuf::python::checkpoint
