#pragma once

// From a tape to the core's descriptor.

#include <functional>

#include "hash/meaning.hpp"
#include "nestbuf/descriptor.hpp"
#include "nestbuf/nest.hpp"
#include "trees/tape.hpp"

namespace nestbuf::python {

struct StaticEncoder {
  /// The static data of a container that has some, as a nest of scalars.
  std::function<Nest<Value>(const Head&)> function = {};
  /// Leaves out all static data but that of sparse tensors, whose shape is a part of their value.
  bool only_sparse = false;

  [[nodiscard]] bool takes(const Head& head) const noexcept {
    return head.static_data.is_valid() && function &&
           (!only_sparse || head.rule->name == detail::kSparseName);
  }
};

/// The core's descriptor of a tape, with the same leaf order. Static data is left out without
/// `encode`. The tables of the last few structures without static data are kept, so asking again
/// costs one pass over the steps.
///
/// A dict with a foreign key (`!Keys::builtin`) gets stand-ins `(position, repr)` for its keys.
/// Those serve messages only: whoever hashes or saves must refuse or replace such keys.
[[nodiscard]] Descriptor to_table(const Tape& tape, const StaticEncoder& encode = {});

/// One container with leaves for children, or a leaf for null.
[[nodiscard]] Descriptor to_level(const Head* head, bool with_children);

}  // namespace nestbuf::python
