#pragma once

#include <optional>

#include "manager/joint_save.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {

/// A state as one of several processes saves it. `division` is a `joint.Division`.
/// Make and destroy it with the GIL.
struct Divided {
  Divided(nb::handle given, nb::handle division, const Limits& limits);
  /// Has `joint` agree with the others in the rounds of this `rounds.Call`.
  void join(nb::handle call);

  nb::object encode;
  values::Converted state;
  std::optional<values::Converted> shards;
  Arena arena;
  detail::JointSave joint;
};

}  // namespace nestbuf::python::checkpoint
