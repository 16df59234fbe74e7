#pragma once

// A restore in stages that know nothing of the template's real objects:
//
//     RestorePlan plan = plan_restore(select_saved(source, options), like, options, abilities);
//     carry_out(plan, like, options, {.commit = ...});
//
// The first matches. The second checks that every write can be made, and only then writes. The
// caller's `commit` gives the plan's steps and fills to its own objects, or it takes `merge`.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "nestbuf/arena.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/restore.hpp"
#include "restore/sink.hpp"

namespace nestbuf::detail {

struct RestorePlan;

/// What can be done to the template. Leaves are numbered in its flatten order.
/// The defaults are for building a new object.
struct Abilities {
  /// Whether a tensor gets the saved elements in its own memory.
  std::function<bool(std::size_t leaf)> overwrites = [](std::size_t) { return false; };
  /// Whether a leaf can be replaced by this value. Not asked for a scalar that would not change.
  std::function<bool(std::size_t leaf, const Value&)> accepts = [](std::size_t, const Value&) {
    return true;
  };
  /// Whether an empty list or dict, or a null, can be replaced by a saved container.
  std::function<bool(const Path&)> can_fill = [](const Path&) { return true; };
  /// Whether a number only holds the place for a saved number of any kind, as one does in Python.
  std::function<bool(std::size_t leaf)> is_placeholder = [](std::size_t) { return false; };
  /// Whether a container's static data and order are state, to be taken from the saved container.
  /// If not, the static data must agree.
  std::function<bool(const Structure&)> adopts = [](const Structure&) { return false; };
  /// Whether a leaf stands for a container that has been matched with the saved one already. It
  /// then sets its own step, and adds to the report.
  std::function<bool(std::size_t leaf, const Path&, RestorePlan&)> settles = {};
};

/// What becomes of one leaf of the template.
struct Step {
  enum class Action : std::uint8_t { keep, replace, overwrite };

  Action action = Action::keep;
  /// The leaf to be, of the template's dtype. Until `carry_out`, a tensor may be deferred.
  Value value;
  /// For a tensor that is not kept: the saved one, before any cast.
  const Tensor* origin = nullptr;
  /// Where that tensor goes, if the caller sets this. By default it goes to new host memory, or to
  /// that of the template's tensor.
  const TensorSink* sink = nullptr;
};

/// A saved container that takes the place of an empty one, or of a null.
struct Fill {
  Path path;
  Nest<Value> saved;
  bool stays_deferred = false;  // Set by a caller that reads the tensors itself, in `prepare`.
};

/// Names a container. A composite has the path of its components, but not their depth.
using ContainerPlace = std::pair<Path, std::size_t>;

/// Borrows from the template's leaves.
struct RestorePlan {
  RestoreReport report = {};
  std::vector<Step> steps = {};  // One for each leaf of the template.
  std::vector<Fill> fills = {};  // In the order of a walk that follows dicts' insertion order.
  // The saved containers whose static data or order differs, where the template's `adopts` them.
  std::map<ContainerPlace, Structure> adopted = {};
  Nest<Value> saved = {};                                    // What the steps borrow from,
  std::unique_ptr<Arena> arena = std::make_unique<Arena>();  // along with this.
};

/// The source's `subtree` with its `renames` applied. Reads no tensor.
/// Of `like`, only the keys are used, and only for renames.
[[nodiscard]] Nest<Value> select_saved(const RestoreSource& source, const RestoreOptions& options,
                                       const Structure* like = nullptr);

/// Matches by path. Reads no tensor, and throws for no mismatch: they are all in the report.
[[nodiscard]] RestorePlan plan_restore(const Nest<Value>& saved, View<const Value> like,
                                       const RestoreOptions& options,
                                       const Abilities& abilities = {});

/// The caller's share of `carry_out`. A dry run calls neither.
struct Stages {
  /// Once the new tensors are filled, and before any change: the last that may fail. It returns
  /// whether to go on.
  std::function<bool()> prepare = {};
  /// Once the template's tensors are overwritten. It should not fail.
  std::function<void()> commit = {};
};

/// Throws `RestoreError` if the report is not `ok` or, once tensors are read, a cast or a tie turns
/// out not to hold. Then overwrites the template's tensors, and puts all others in new memory that
/// they own, tied as they were saved. A dry run only completes the report.
void carry_out(RestorePlan& plan, View<const Value> like, const RestoreOptions& options,
               const Stages& stages = {});

/// The template with the plan's leaves and fills. It borrows nothing but the template's elements.
[[nodiscard]] Nest<Value> merge(const RestorePlan& plan, View<const Value> like);

/// The error for a report that is not `ok`. It lists what the options do not allow.
[[nodiscard]] RestoreError restore_error(const RestoreReport& report,
                                         const RestoreOptions& options);

}  // namespace nestbuf::detail
