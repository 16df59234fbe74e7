#pragma once

// The standard library's streams as inputs and sinks. Their failures become `IoError`.

#include <iosfwd>
#include <memory>

#include "nestbuf/storage.hpp"

namespace nestbuf::detail {

/// The rest of `in`, which it borrows. A stream that cannot seek is read into memory at once. Any
/// other is left at its end when the input is destroyed.
[[nodiscard]] std::shared_ptr<const Input> stream_input(std::istream& in);

/// Gives `fill` a sink for `out`, and then flushes it.
void write_stream(std::ostream& out, const Storage::Fill& fill);

}  // namespace nestbuf::detail
