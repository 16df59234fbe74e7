#pragma once

// The parts of the module, each defined beside its code.

#include "support.hpp"

namespace nestbuf::python {

void bind_checkpoint(nb::module_& module);
void bind_command(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_from_bytes(nb::module_& root);
void bind_keys();
void bind_messages(nb::module_& module);
void bind_package(nb::module_& module);
void bind_policy(nb::module_& module);
void bind_descriptor(nb::module_& module);
void bind_dropins(nb::module_& module);
void bind_stack(nb::module_& module);
void bind_trees(nb::module_& module);
void bind_values(nb::module_& module);
void bind_hashing(nb::module_& module);

}  // namespace nestbuf::python
