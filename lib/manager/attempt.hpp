#pragma once

#include <cstddef>
#include <utility>

#include "manager/step_folder.hpp"
#include "nestbuf/checkpoint.hpp"

namespace nestbuf::detail {

/// One try at saving a step. Its parts are named for it, so whatever it does, it cannot touch
/// those of another. Every process of a sharded save makes one from the same token.
class Attempt {
 public:
  Attempt(StepFolder folder, Token token) : folder_(std::move(folder)), token_(token) {}

  /// Makes a new attempt known. One process does this, before any part is written.
  [[nodiscard]] static Attempt begin(StepFolder folder);

  [[nodiscard]] const StepFolder& folder() const noexcept { return folder_; }
  [[nodiscard]] Token token() const noexcept { return token_; }
  [[nodiscard]] Location part(std::size_t number) const {
    return folder_.location() / part_name(number, token_);
  }

  /// Returns the part's `manifest_digest`. Throws what `save` throws.
  [[nodiscard]] Digest write_part(std::size_t number, View<const Value> tensors,
                                  SaveOptions options) const;
  /// Throws `UsageError` unless the first `count` parts are in the folder.
  void expect_parts(std::size_t count) const;
  /// Publishes the index, which commits the step. Throws `UsageError` if a rival was first.
  void commit(View<const Value> index, const SaveOptions& options) const;
  /// Whether its marker is known to be gone, so that it will commit nothing from now on.
  [[nodiscard]] bool is_over() const noexcept;
  /// Removes what a failed attempt has written, as far as it can. If a store may still be at work
  /// on its index, all is left to the next commit, or the step could appear without its parts.
  void abandon() const noexcept;

 private:
  void expect_marker() const;

  StepFolder folder_;
  Token token_;
  mutable bool may_yet_commit_ = false;
};

/// Throws the `UsageError` for saving to a folder that has a step.
[[noreturn]] void throw_already_saved(const StepFolder& folder);

}  // namespace nestbuf::detail
