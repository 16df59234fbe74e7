#pragma once

// Logs of messages, for the subcommands that take them. A path into a log starts with the number of
// a record.

#include <string>

#include "console.hpp"
#include "message/open_log.hpp"
#include "source.hpp"

namespace nestbuf::command {

using detail::wire::OpenLog;

/// By its first bytes, or by its name if those are no other format's.
[[nodiscard]] bool is_log(const std::string& file, const Source& source);

/// The part of a record that `path` leads to.
[[nodiscard]] Opened read_record(OpenLog& log, const Path& path);

/// How many records there are, and each schema. Complains of damage that opening the log has shown.
[[nodiscard]] Opened describe_log(OpenLog& log, const Console& console, Status& status);

[[nodiscard]] Status verify_log(OpenLog& log, const Console& console);

}  // namespace nestbuf::command
