#pragma once

#include <optional>

#include "nestbuf/checkpoint.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

/// The base of a delta, from None, a `Part`, or a tuple that holds live state. It keeps all that it
/// refers to alive, and any thread may drop it.
[[nodiscard]] std::optional<Nest<Value>> to_base(nb::handle base, const Limits& limits);

}  // namespace nestbuf::python::checkpoint
