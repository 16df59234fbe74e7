#pragma once

#include <cstddef>
#include <memory_resource>
#include <vector>

#include "nestbuf/detail/descriptor_builder.hpp"

namespace nestbuf::detail {

/// Replaces `calls` with those that build `shape`, which point into its table. They stop short at
/// static data, or once there are about `most`. Returns whether they are all there.
bool write_script(const Structure& shape, std::size_t most, std::pmr::vector<BuilderCall>& calls);

}  // namespace nestbuf::detail
