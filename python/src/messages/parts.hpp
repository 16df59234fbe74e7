#pragma once

#include <utility>

#include "calls.hpp"

namespace nestbuf::python::messages {

void bind_schema(nb::module_& module);
void bind_streams(nb::module_& module);

/// Runs `work`, without the GIL if it moves enough bytes for that to pay.
template <class F>
decltype(auto) unlocked_if(bool is_large, F&& work) {
  return is_large ? checkpoint::unlocked(std::forward<F>(work)) : std::forward<F>(work)();
}

inline constexpr std::size_t kLargeMessage = std::size_t{1} << 18;

}  // namespace nestbuf::python::messages
