#pragma once

#include <string>

#include "nestbuf/manager.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

/// An open file, or a subtree of one.
struct Part {
  Reader reader;
  std::string file;  // For messages.
  LoadOptions options;
  Path path = {};
};

/// From the dict that `_manager.run_options` makes.
[[nodiscard]] ManagerOptions to_manager_options(const nb::dict& options, const SaveOptions& saving);
[[nodiscard]] nb::list from_warnings(const std::vector<std::string>& warnings);

void bind_diff(nb::module_& module);
void bind_folders(nb::module_& module);
void bind_manager(nb::module_& module);
void bind_part(nb::module_& module);
void bind_restore(nb::module_& module);
void bind_shards(nb::module_& module);

}  // namespace nestbuf::python::checkpoint
