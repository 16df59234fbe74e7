#pragma once

// Composites as leaves. A nest holds its composites expanded, so every operation sees their
// components. To have one treat them as leaves, as tf.nest does without `expand_composites`, give
// it the collapsed nest.

#include <cstddef>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/flatten.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/shallow.hpp"

namespace nestbuf {

/// The structure with a leaf in place of each outermost composite. Thread-safe.
[[nodiscard]] NESTBUF_API Descriptor collapse_composites(const Structure& structure);

/// A nest of that structure whose leaves are views, each of one whole composite or plain leaf.
/// They borrow from `nest`. `splice` is the inverse.
template <detail::Borrowable N>
[[nodiscard]] Nest<detail::ViewOf<N>> collapse_composites(N&& nest) {
  const Descriptor collapsed = collapse_composites(static_cast<const Structure&>(nest));
  const auto views = flatten_up_to(collapsed, nest);
  return detail::generate_nest<detail::ViewOf<N>>(collapsed,
                                                  [&](std::size_t i) { return views[i]; });
}

/// The views would outlive a temporary nest: name it.
template <NestLike N>
  requires(!detail::Borrowable<N>)
void collapse_composites(N&& nest) = delete;

}  // namespace nestbuf
