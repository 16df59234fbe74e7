#include "restore/patching.hpp"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "checkpoint/stored_source.hpp"
#include "core/parallel.hpp"
#include "hash/aliases.hpp"

namespace nestbuf::detail {
namespace {

std::optional<Region> region_of(const Tensor& tensor) {
  if (tensor.source() == nullptr) {
    return Region{footprint_of(tensor), alias_hash(tensor), may_overlap_itself(tensor)};
  }
  const auto* const live = dynamic_cast<const LiveSource*>(tensor.source());
  return live != nullptr ? std::optional(live->region()) : std::nullopt;
}

std::optional<Region> region_of(const TensorSink& sink) {
  return sink.target() != nullptr ? region_of(*sink.target()) : std::nullopt;
}

// At the bottom of a chain of deltas.
std::optional<Region> region_of_base(const Tensor& saved) {
  const Tensor* tensor = &saved;
  while (const StoredSource* const source = stored_source(*tensor)) {
    tensor = source->base();
    if (tensor == nullptr) return std::nullopt;
  }
  return tensor != &saved ? region_of(*tensor) : std::nullopt;
}

}  // namespace

unsigned patch_threads(unsigned threads) noexcept {
  constexpr unsigned kMost = 6;
  return std::min(worker_count(threads, UINT32_MAX), kMost);
}

PatchGuard::PatchGuard(std::span<const TensorSink* const> sinks) {
  std::vector<Run> places;
  for (const TensorSink* sink : sinks) {
    if (const auto region = region_of(*sink)) places.push_back({region->footprint, sink});
  }
  std::ranges::sort(places, {}, [](const Run& run) { return run.footprint.begin; });
  for (const Run& place : places) {
    if (runs_.empty() || place.footprint.begin >= runs_.back().footprint.end) {
      runs_.push_back(place);
    } else {
      runs_.back().footprint.end = std::max(runs_.back().footprint.end, place.footprint.end);
      runs_.back().only = nullptr;
    }
  }
}

bool PatchGuard::must_read_first(const Tensor& saved, const TensorSink& own) const {
  const std::optional<Region> base = region_of_base(saved);
  if (!base) return false;
  const auto run = std::ranges::upper_bound(runs_, base->footprint.begin, {},
                                            [](const Run& each) { return each.footprint.end; });
  if (run == runs_.end() || run->footprint.begin >= base->footprint.end) return false;
  return run->only != &own || base->overlaps_itself || region_of(own) != base;
}

}  // namespace nestbuf::detail
