#pragma once

// `nestbuf.Descriptor`: a tape as an immutable Python object. It is a plain CPython type, since
// one is made by every flatten.

#include "trees/tape.hpp"

namespace nestbuf::python {

[[nodiscard]] nb::object wrap_tape(Tape&& tape);

/// The tape that a descriptor owns. Raises TypeError for any other object.
[[nodiscard]] const Tape& tape_of(nb::handle descriptor);

/// Flattens a tree into the tuple `(leaves, descriptor)`.
[[nodiscard]] nb::object flatten_to_pair(nb::handle tree, Policy& policy, nb::handle is_leaf);

/// `descriptor.unflatten(leaves)`, for any iterable.
[[nodiscard]] nb::object unflatten_iterable(nb::handle descriptor, nb::handle leaves);

/// Adds, through nanobind, the methods that are not called often enough for its overhead to show.
void bind_descriptor_methods(nb::module_& module, nb::handle type);

}  // namespace nestbuf::python
