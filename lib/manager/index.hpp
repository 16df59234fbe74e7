#pragma once

// The index of a step: see docs/folders.md.

#include <chrono>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "manager/names.hpp"
#include "manager/slices.hpp"
#include "nestbuf/checkpoint.hpp"
#include "storage/input.hpp"

namespace nestbuf::detail {

/// The names, as DCP has them, on which the ranks of a sharded save did not agree. The state has
/// the lowest rank's value for each. A rank's part says what that rank had.
struct RankNames {
  std::size_t count = 0;               // Of the ranks. 0 if they agreed on everything.
  std::vector<std::string> differing;  // Ranks had different values for these,
  std::vector<std::string> partial;    // and not every rank had these.
};

struct StepIndex {
  Nest<Value> state;  // With a spec in place of each tensor.
  Token token = 0;
  std::optional<double> metric;
  bool higher_is_better = false;
  std::optional<std::chrono::system_clock::time_point> time;  // `index_file` writes the present.
  Metadata metadata;
  RankNames ranks;
  std::vector<Digest> parts;                // The `manifest_digest` of each.
  std::vector<Slice> slices;                // By rising `leaf`.
  std::map<std::size_t, std::size_t> ties;  // From a leaf to an earlier one with the same tensor.
  std::shared_ptr<Arena> numbers = std::make_shared<Arena>();  // Keeps what the slices refer to.

  /// Copies the slice's offsets and dims.
  void add_slice(const Slice& slice);
  /// Lists a whole tensor as one slice.
  void add_whole(std::size_t leaf, std::size_t part, std::size_t part_leaf, Dims dims);

  /// None for a leaf that is tied or is no tensor.
  [[nodiscard]] std::span<const Slice> slices_of(std::size_t leaf) const noexcept;
  /// Of a leaf that is a tensor.
  [[nodiscard]] const TensorSpec& spec_of(std::size_t leaf) const {
    return state.leaves()[leaf].as_spec();
  }
  /// The first leaf that has this one's tensor.
  [[nodiscard]] std::size_t untied(std::size_t leaf) const noexcept;
};

/// `value`, with the `LeafType` of `model`. Borrows from both.
[[nodiscard]] inline Value with_type_of(const Value& model, const Value& value) noexcept {
  const LeafType* const type = ValueAccess::type(model);
  return type != nullptr ? value.with_type(*type) : value;
}

/// What an index holds of a state.
[[nodiscard]] Nest<Value> without_tensors(View<const Value> state);

/// Adds the ties among the tensors of `state` to `index`. Returns the other tensors' leaves,
/// rising.
[[nodiscard]] std::vector<std::size_t> tie_tensors(View<const Value> state, StepIndex& index);

/// What the index's file holds. Sets the options to those that it is saved with.
[[nodiscard]] Nest<Value> index_file(const StepIndex& index, SaveOptions& options);
/// For a file that lists the shards of several processes. Throws a `UsageError` that names the leaf
/// if a reader would refuse it, or if one of the `sharded` leaves has no slice.
void check_index(const Nest<Value>& root, std::span<const std::size_t> sharded);

/// Checks all that can be checked without the parts. Throws what `load` throws.
[[nodiscard]] StepIndex read_index(const std::shared_ptr<const Input>& input, const Limits& limits);

/// Stands for every byte of a `.nestbuf` file, as the manifest has the checksums of the tensors.
/// The input must have been validated or just written.
[[nodiscard]] Digest manifest_digest(const Input& input);

}  // namespace nestbuf::detail
