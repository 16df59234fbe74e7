#pragma once

// The one way in which a step is written: its parts first, and its index last.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "manager/attempt.hpp"
#include "manager/index.hpp"

namespace nestbuf::detail {

struct StepJob {
  View<const Value> state;
  std::optional<double> metric;
  SaveOptions options;
  bool higher_is_better = false;
  /// In a sharded save, the `parts` that the processes have written, with their `ties` and, in any
  /// order, their `slices`. The state has specs for those tensors, at the leaves in `sharded`.
  StepIndex shards = {};
  std::vector<std::size_t> sharded = {};
};

using Warn = std::function<void(std::string)>;

/// Writes the tensors of the job's state and commits the step. Unchanged tensors are shared with
/// the step in `base`; what keeps them from that is only warned of. Throws `UsageError` if the
/// shards do not make up their tensors. After any error, the attempt has been abandoned.
void write_step(const Attempt& attempt, StepJob job, const std::optional<Location>& base,
                const Warn& warn);

}  // namespace nestbuf::detail
