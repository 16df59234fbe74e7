#pragma once

// What the bindings for the writer and the reader of nestbuf/distributed share.

#include <cstdint>
#include <vector>

#include "nestbuf/digest.hpp"
#include "support.hpp"

namespace nestbuf::python::checkpoint {

[[nodiscard]] std::vector<std::int64_t> to_numbers(nb::handle numbers);
[[nodiscard]] nb::tuple from_digest(const Digest& digest);

void bind_shard_reading(nb::module_& module);

}  // namespace nestbuf::python::checkpoint
