#pragma once

// The words of `nestbuf diff`, which the Python package uses too.

#include <string>
#include <string_view>

#include "interop/comparison.hpp"

namespace nestbuf::command {

/// "changed", "added" or "removed".
[[nodiscard]] std::string_view status_of(const detail::Difference& difference) noexcept;

/// One line, without its end. `path` is the whole path of the difference.
[[nodiscard]] std::string line_of(const Path& path, const detail::Difference& difference);

}  // namespace nestbuf::command
