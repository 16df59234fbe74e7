#pragma once

// What the importers share.

#include <cstddef>
#include <string>

#include "core/describe.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/limits.hpp"

namespace nestbuf::detail {

inline void check_imported_leaves(std::size_t count, const Limits& limits) {
  if (count > limits.max_leaves)
    throw limit_error("too many leaves", "max_leaves", limits.max_leaves);
}

/// Runs `work`, which builds a nest from `file`. What a builder refuses, such as a repeated key,
/// is then a fault of the file and not of the caller. What is only unsupported stays so.
template <class F>
auto importing(const std::string& file, F work) {
  return with_file(file, [&] {
    try {
      return work();
    } catch (const UsageError& misuse) {
      if (misuse.code() == ErrorCode::unsupported) throw;
      CorruptError error(misuse.reason());
      if (misuse.path()) error.set_path(*misuse.path());
      throw CorruptError(error);
    }
  });
}

}  // namespace nestbuf::detail
