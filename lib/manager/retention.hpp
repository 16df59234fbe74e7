#pragma once

// Which steps stay.

#include <cstdint>
#include <deque>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "nestbuf/manager.hpp"

namespace nestbuf::detail {

/// A step's place by its metric: the lower, the better.
using Rank = std::pair<double, std::uint64_t>;
/// None without a metric, and for NaN.
[[nodiscard]] std::optional<Rank> rank_of(std::uint64_t step, std::optional<double> metric,
                                          bool higher_is_better) noexcept;

[[nodiscard]] bool keeps_everything(const ManagerOptions& options) noexcept;

/// The rule of the `keep` options. It is told of sound steps alone, so no other can expire or take
/// the place of one. Each costs logarithmic time.
class Retention {
 public:
  Retention(const ManagerOptions& options, bool higher_is_better)
      : options_(options), higher_is_better_(higher_is_better) {}

  /// Takes a step above all before it, and appends those that it makes expire.
  void add(std::uint64_t step, std::optional<double> metric, std::vector<std::uint64_t>& expired);
  /// The steps that are among the last or the best, if there are at most `most` of each.
  [[nodiscard]] std::set<std::uint64_t> leaders(std::size_t most) const;

 private:
  struct Recent {
    std::uint64_t step;
    std::optional<Rank> rank;
  };

  ManagerOptions options_;
  bool higher_is_better_;
  std::deque<Recent> recent_;  // The last `keep`, and at least one.
  std::set<Rank> best_;        // At most `keep_best`.
};

}  // namespace nestbuf::detail
