#pragma once

// The names in a run's folder and in a step's. docs/folders.md describes them.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nestbuf::detail {

inline constexpr const char* kIndexName = "index.nestbuf";
/// Marks a checkpoint in the format of torch.distributed.checkpoint itself.
inline constexpr const char* kDcpMetadataName = ".metadata";

/// Tells one attempt to save a step from every other. The steps of index version 1 all have 0.
using Token = std::uint64_t;
/// From 1 to 2^63 - 1.
[[nodiscard]] Token random_token();

/// `step-00000100`.
[[nodiscard]] std::string step_name(std::uint64_t step);
[[nodiscard]] std::optional<std::uint64_t> parse_step_name(std::string_view name);
/// The steps that have these names, rising.
[[nodiscard]] std::vector<std::uint64_t> steps_among(const std::vector<std::string>& names);

/// `part-00000-TOKEN.nestbuf`. No name is stored, so none can lead out of the folder.
[[nodiscard]] std::string part_name(std::size_t part, Token token);
/// The token in a name that `part_name` gives.
[[nodiscard]] std::optional<Token> token_of_part(std::string_view name);

/// An empty file that says something about a step which the step's own files cannot.
struct Marker {
  enum class Kind : std::uint8_t {
    saving,    ///< The attempt may still commit.
    deleting,  ///< The attempt's parts are rubbish, unless the index names them.
    passed,    ///< A restore has passed over the step.
    bypassed,  ///< The run has gone on below the damaged step. The token stands for its index.
  };

  Kind kind;
  std::optional<std::uint64_t> step;  ///< None for a checkpoint outside a run.
  Token token;

  /// `.step-00000100-TOKEN.saving`.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool is_of_attempt() const noexcept { return kind <= Kind::deleting; }
};
[[nodiscard]] std::vector<Marker> markers_among(const std::vector<std::string>& names);

/// Whether this is `.step-00000100-4821.tmp`, in which release 0.1 built or deleted a step.
[[nodiscard]] bool is_scratch_folder_name(std::string_view name);

}  // namespace nestbuf::detail
