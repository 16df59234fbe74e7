#pragma once

// Ties the end of the process to its background saves: `exit` waits for them, and its status is
// not 0 if one has failed and nobody was told.

namespace nestbuf::detail {

/// Whether this process was forked from the one that loaded the library. Such a process commonly
/// ends with `_exit`, which waits for no thread.
[[nodiscard]] bool is_forked() noexcept;

void background_save_begins() noexcept;
void background_save_ends() noexcept;
/// Until `failure_was_reported`, the process is set to print `reason` and end with status 1.
void background_save_failed(const char* reason) noexcept;
void failure_was_reported() noexcept;

}  // namespace nestbuf::detail
