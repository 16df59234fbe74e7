#pragma once

#include <cstdint>

#include "manager/joint_save.hpp"
#include "nestbuf/manager.hpp"

namespace nestbuf::detail {

/// What the Python package does with a manager, beyond its public calls.
struct ManagerAccess {
  static constexpr auto kRead = &CheckpointManager::read;

  /// `reserve`, for the state and the shards of a `JointSave`.
  static void reserve(CheckpointManager& manager, View<const Value> state,
                      View<const Value> shards);
  /// `save`, together with other processes. A background save keeps a copy of `joint`.
  static void save(CheckpointManager& manager, std::uint64_t step, View<const Value> state,
                   const StepOptions& options, const JointSave& joint);
};

}  // namespace nestbuf::detail
