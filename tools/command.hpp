#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>

#include "nestbuf/interop.hpp"

namespace nestbuf::command {

/// Gives `convert` the files that only its host can read, as Python does `.npz`. None for others.
/// The document may lack the values outside `subtree`.
using ForeignReader =
    std::function<std::optional<Document>(const std::string& file, const Path& subtree)>;

/// Where results and messages go. Borrows the streams.
struct Console {
  std::ostream& out;
  std::ostream& err;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  ForeignReader read_foreign = {};
};

/// Runs the `nestbuf` command and returns its exit status. `argv[0]` is ignored. It reports all
/// errors itself. Not thread-safe: `convert` holds off the signals that would end the process.
int run(int argc, const char* const* argv, const Console& console);

/// The same, on the process's standard output and error. The process ignores SIGXFSZ from then on.
int run(int argc, const char* const* argv, const ForeignReader& read_foreign = {});

}  // namespace nestbuf::command
