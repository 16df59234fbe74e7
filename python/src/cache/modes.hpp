#pragma once

#include <optional>

#include "nestbuf/hash.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::hashing {

/// The mode that `leaves=` names.
[[nodiscard]] LeafMode leaf_mode(nb::handle name);

/// `_keys.encode_in_process`.
[[nodiscard]] nb::handle encode_in_process();

void bind_cache_key(nb::module_& module, nb::module_& bound);
void bind_front(nb::module_& bound);

/// Runs `work`, which touches no Python object, and lets other threads run if `is_large`.
template <class F>
auto reading(bool is_large, F work) {
  std::optional<nb::gil_scoped_release> released;
  if (is_large) released.emplace();
  return work();
}

}  // namespace nestbuf::python::hashing
