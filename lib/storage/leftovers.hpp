#pragma once

// The names of temporary files, and the removal of those whose writer died. A name says which
// process made it, so this needs no locks, which some file systems lack and others keep per host.

#include <filesystem>
#include <string>
#include <string_view>

namespace nestbuf::detail {

/// `.nestbuf-SYSTEM-PID-NUMBER.tmp`. SYSTEM stands for the set of processes that share our pids.
[[nodiscard]] std::string own_temporary_name();
/// `.nestbuf-*.tmp`, which any storage may call an object that it has not finished.
[[nodiscard]] bool is_temporary_name(std::string_view name);

/// Removes the temporary files of processes that have ended. Where that cannot be told, as for
/// another host, it removes those of this user that nobody has written to for a day. A large folder
/// is listed only on some calls. Failures are passed over. Thread-safe.
void clear_leftovers(const std::filesystem::path& folder);

}  // namespace nestbuf::detail
