#pragma once

// A step that several processes save together: see docs/jax.md. Each writes the shards that were
// given to it as one part. Process 0 leads: it alone locks the run, and writes the rest.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "manager/step_writer.hpp"

namespace nestbuf::detail {

using Words = std::vector<std::uint64_t>;
using Decide = std::function<Words(const std::vector<Words>& by_rank)>;
/// One round among the processes. Each runs `work`, and the leader then runs `decide` on the
/// results. All return its answer, or all throw if one of these threw or a process stayed away.
using Agree = std::function<Words(const std::function<Words()>& work, const Decide& decide)>;

/// One process's side of the save. The state has a spec for each tensor that is in shards.
struct JointSave {
  struct Place {
    std::size_t leaf;
    std::vector<std::int64_t> offsets;
  };

  std::size_t rank = 0;
  Agree agree;
  std::vector<std::size_t> sharded = {};         // The leaves of those tensors, less tied ones.
  std::map<std::size_t, std::size_t> ties = {};  // As in `StepIndex`.
  Nest<Value> shards = {};                       // A list of the tensors that this process writes,
  std::vector<Place> places = {};                // and where each belongs.

  /// Returns the token of the attempt that `lead` begins. Throws `UsageError`, with the path, if
  /// the processes differ in anything but their shards: only the leader's would be stored.
  [[nodiscard]] Token begin(const StepJob& job, const std::function<Token()>& lead) const;
  /// Writes the part, and has the leader `commit` the job, to which it adds the parts of all.
  void finish(const Attempt& attempt, StepJob job,
              const std::function<void(StepJob)>& commit) const;
};

}  // namespace nestbuf::detail
