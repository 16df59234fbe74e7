#include "bindings.hpp"

NB_MODULE(_core, module) {
  using namespace nestbuf::python;
  // Policies and their rules live as long as the process.
  nb::set_leak_warnings(false);
  module.attr("__version__") = NESTBUF_VERSION;
  bind_errors(module);  // First, so that its translator comes after those for particular errors.
  bind_checkpoint(module);
  bind_command(module);
  bind_from_bytes(module);
  bind_keys();
  bind_messages(module);
  bind_package(module);
  bind_policy(module);
  bind_descriptor(module);
  bind_dropins(module);
  bind_stack(module);
  bind_trees(module);
  bind_values(module);
  bind_hashing(module);
}
