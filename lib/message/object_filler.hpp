#pragma once

#include "message/body.hpp"
#include "message/scratch.hpp"
#include "nestbuf/detail/object.hpp"

namespace nestbuf::detail::wire {

/// Decodes a message into any object, leaf by leaf. Unless all fits, it throws and changes nothing.
void fill_object(const Body& body, Object out, const Binding& binding, const Scratch& scratch);

}  // namespace nestbuf::detail::wire
