#include <vector>

#include "bindings.hpp"
#include "checkpoint/convert.hpp"
#include "command.hpp"
#include "support.hpp"

namespace nestbuf::python {

void bind_command(nb::module_& module) {
  module.def("run_command", [](const nb::list& arguments) {
    const nb::tuple held(arguments);
    std::vector<const char*> argv;
    for (const nb::handle argument : held) argv.push_back(nb::cast<nb::bytes>(argument).c_str());
    argv.push_back(nullptr);
    checkpoint::ForeignFiles foreign;
    const nb::gil_scoped_release released;
    command::Host host;
    host.read_foreign = [&](const detail::Location& file, const Path& subtree) {
      return foreign.read(file, subtree);
    };
    host.locate = checkpoint::locate_argument;
    return command::run(static_cast<int>(argv.size() - 1), argv.data(), host);
  });
}

}  // namespace nestbuf::python
