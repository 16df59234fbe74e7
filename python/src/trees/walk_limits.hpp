#pragma once

#include <cstddef>

#include "nestbuf/limits.hpp"
#include "trees/policy.hpp"

namespace nestbuf::python {

/// The `Limits` in the form in which a walk of Python objects checks them at each step.
class WalkLimits {
 public:
  /// The defaults, for a call that takes no limits.
  constexpr WalkLimits() noexcept : WalkLimits({}, false) {}
  /// For a call that takes limits. Its errors tell the user which one to raise.
  constexpr explicit WalkLimits(const Limits& limits) noexcept : WalkLimits(limits, true) {}

  [[nodiscard]] std::size_t max_depth() const noexcept { return max_depth_; }
  [[nodiscard]] std::size_t max_leaves() const noexcept { return max_leaves_; }
  /// At least `max_leaves`. A reader allows more containers than `max_nodes` in a large manifest,
  /// and the writer pads its manifest to match, so `max_nodes` alone would refuse too much.
  [[nodiscard]] std::size_t max_containers() const noexcept { return max_containers_; }

  [[noreturn]] void throw_too_deep() const;
  [[noreturn]] void throw_too_many_leaves() const;
  [[noreturn]] void throw_too_many_containers() const;

  /// Throws `LimitError` if a census (core/census.hpp) shows that `tree` is past the limits.
  void check_census(nb::handle tree, Policy& policy, nb::handle is_leaf, std::size_t walked) const;

 private:
  static constexpr std::size_t kMaxCount = INT32_MAX;  // What a descriptor can count.

  constexpr WalkLimits(const Limits& limits, bool can_be_raised) noexcept
      : max_depth_(limits.max_depth),
        max_leaves_(std::min(limits.max_leaves, kMaxCount)),
        max_containers_(
            std::clamp<std::uint64_t>(std::max<std::uint64_t>(limits.max_nodes, limits.max_leaves),
                                      Limits().max_leaves, kMaxCount)),
        can_be_raised_(can_be_raised) {}

  [[nodiscard]] std::string reason(const std::string& fault, const char* field,
                                   std::size_t limit) const;

  std::size_t max_depth_;
  std::size_t max_leaves_;
  std::size_t max_containers_;
  bool can_be_raised_;
};

inline constexpr WalkLimits kDefaultWalkLimits;
/// For a tape that is copied from another, which has met its own limits.
inline constexpr WalkLimits kNoWalkLimits({SIZE_MAX, SIZE_MAX, UINT64_MAX});

}  // namespace nestbuf::python
