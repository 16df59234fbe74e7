#pragma once

#include <filesystem>
#include <optional>

namespace nestbuf::detail {

/// How many cores' worth of time the control groups of this process allow it, rounded up. It is the
/// least quota of its group and all groups above, in versions 1 and 2 of the kernel's interface.
/// None if there is no quota, or it cannot be read. Tests pass a folder of their own as `root`.
[[nodiscard]] std::optional<unsigned> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace nestbuf::detail
