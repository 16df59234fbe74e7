#include "manager/retention.hpp"

#include <algorithm>
#include <cmath>

namespace nestbuf::detail {

std::optional<Rank> rank_of(std::uint64_t step, std::optional<double> metric,
                            bool higher_is_better) noexcept {
  if (!metric || std::isnan(*metric)) return std::nullopt;
  return Rank(higher_is_better ? -*metric : *metric, step);
}

bool keeps_everything(const ManagerOptions& options) noexcept {
  return options.keep == 0 && options.keep_every == 0 && options.keep_best == 0;
}

std::set<std::uint64_t> Retention::leaders(std::size_t most) const {
  std::set<std::uint64_t> steps;
  if (recent_.size() <= most) {
    for (const Recent& recent : recent_) steps.insert(recent.step);
  }
  if (best_.size() <= most) {
    for (const Rank& rank : best_) steps.insert(rank.second);
  }
  return steps;
}

void Retention::add(std::uint64_t step, std::optional<double> metric,
                    std::vector<std::uint64_t>& expired) {
  if (keeps_everything(options_)) return;
  const auto expire = [&](std::uint64_t old) {
    if (options_.keep_every == 0 || old % options_.keep_every != 0) expired.push_back(old);
  };
  recent_.push_back({step, rank_of(step, metric, higher_is_better_)});
  if (recent_.back().rank) best_.insert(*recent_.back().rank);
  if (best_.size() > options_.keep_best) {
    const std::uint64_t beaten = best_.extract(std::prev(best_.end())).value().second;
    if (beaten < recent_.front().step) expire(beaten);
  }
  if (recent_.size() > std::max<std::size_t>(options_.keep, 1)) {
    const Recent old = recent_.front();
    recent_.pop_front();
    // Where `keep_best` is the only rule, a step has to lose to others before it goes.
    const bool only_ranks = options_.keep == 0 && options_.keep_every == 0;
    if (old.rank ? !best_.contains(*old.rank) : !only_ranks) expire(old.step);
  }
}

}  // namespace nestbuf::detail
