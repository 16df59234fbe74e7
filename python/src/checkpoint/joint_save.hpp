#pragma once

#include <optional>

#include "manager/joint_save.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {

/// A state as one of several processes saves it. `call` is a `rounds.Call`, and `division` a
/// `joint.Division`. Make and destroy it with the GIL.
struct Divided {
  Divided(nb::handle given, nb::handle call, nb::handle division, const Limits& limits);

  nb::object encode;
  values::Converted state;
  std::optional<values::Converted> shards;
  Arena arena;
  detail::JointSave joint;
};

}  // namespace nestbuf::python::checkpoint
