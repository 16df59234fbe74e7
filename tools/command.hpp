#pragma once

#include <functional>
#include <iosfwd>
#include <optional>
#include <string>

#include "nestbuf/interop.hpp"
#include "storage/storage.hpp"

namespace nestbuf::command {

/// Throws `UsageError` for a URL.
[[nodiscard]] detail::Location locate_locally(const std::string& name);

/// What the program that runs the command adds to it, as the Python package does.
struct Host {
  /// Reads the files that only the host can, such as `.npz`, and gives none for others. The
  /// document may lack the values outside `subtree`.
  std::function<std::optional<Document>(const detail::Location& file, const Path& subtree)>
      read_foreign = {};
  /// Finds what an argument names.
  std::function<detail::Location(const std::string& name)> locate = locate_locally;
};

/// Where results and messages go. Borrows the streams.
struct Console {
  std::ostream& out;
  std::ostream& err;
  bool out_is_terminal = false;
  bool err_is_terminal = false;
  Host host = {};
};

/// Runs the `nestbuf` command and returns its exit status. `argv[0]` is ignored. It reports all
/// errors itself. Not thread-safe: `convert` holds off the signals that would end the process.
int run(int argc, const char* const* argv, const Console& console);

/// The same, on the process's standard output and error. The process ignores SIGXFSZ from then on.
int run(int argc, const char* const* argv, const Host& host = {});

}  // namespace nestbuf::command
