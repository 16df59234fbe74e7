#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "manager/names.hpp"
#include "nestbuf/limits.hpp"
#include "storage/storage.hpp"

namespace nestbuf::detail {

enum class StepState : std::uint8_t {
  absent,     ///< The folder has nothing of a step's, or what it has is being deleted.
  foreign,    ///< It holds a checkpoint in PyTorch's own format.
  saving,     ///< A save has begun, and has not committed. It may have died.
  orphaned,   ///< It has parts that no marker explains, and no index: the index may be lost.
  committed,  ///< It has an index, damaged or not.
};

/// The files of one step, and the markers beside them. It reads and removes only names that a step
/// writer gives. Everything throws `IoError`.
///
/// No lock is needed, because two rules keep a committed step whole. Whoever removes an attempt's
/// parts first removes its `saving` marker, and then looks whether the index names them. A writer
/// first publishes its index, and then looks whether its marker is still there. So one of the two
/// always sees the other.
class StepFolder {
 public:
  /// A folder that is named as a step belongs to the run above it, which holds its markers.
  /// Any other holds them itself. `limits` are those for reading the index.
  explicit StepFolder(Location folder, bool durable = false, const Limits& limits = {});

  [[nodiscard]] const Location& location() const noexcept { return folder_; }
  [[nodiscard]] const std::optional<std::uint64_t>& step() const noexcept { return step_; }

  [[nodiscard]] StepState state() const;
  [[nodiscard]] bool has_index() const;
  /// The token in the index, if there is an index. Throws what `load` throws.
  [[nodiscard]] std::optional<Token> committed_token() const;

  /// Tells this step from a later one of the same number, even if it is damaged. 0 without an
  /// index.
  [[nodiscard]] Token identity() const;
  /// The same, which also tells apart two steps without a sound index, by the tokens of their
  /// parts.
  using Version = std::pair<Token, std::set<Token>>;
  [[nodiscard]] Version version() const;
  [[nodiscard]] bool is_bypassed() const;
  /// Whether a marker says that the step was once found damaged.
  [[nodiscard]] bool is_suspect() const;

  void mark(Marker::Kind kind, Token token) const;
  void unmark(Marker::Kind kind, Token token) const;
  [[nodiscard]] bool is_marked(Marker::Kind kind, Token token) const;
  /// Takes the right to set a damaged step aside, or returns false if another writer has it. A
  /// claim lapses after five minutes, since its writer may have died.
  [[nodiscard]] bool claim() const;
  void release() const;
  /// This step's.
  [[nodiscard]] std::vector<Marker> markers() const;

  /// Ends an attempt. Its parts are removed, unless it has committed, and then its markers.
  /// With `drafts`, so are the unfinished files of any attempt, which makes that one fail.
  void discard(Token token, bool drafts) const;
  /// Deletes the step. It leaves attempts that are still `saving`, and of a link only the link
  /// goes.
  void remove() const;
  /// Gives each of the step's files a second name in `folder`, or else a copy.
  void copy_to(const Location& folder) const;

 private:
  [[nodiscard]] Location marker_folder() const { return step_ ? folder_.parent() : folder_; }
  [[nodiscard]] Location marker(Marker::Kind kind, Token token) const;
  /// The rest of `discard`, once the `deleting` marker is there.
  void clear(Token token, bool drafts) const;

  Location folder_;
  std::optional<std::uint64_t> step_;
  bool durable_;
  Limits limits_;
};

}  // namespace nestbuf::detail
