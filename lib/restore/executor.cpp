#include "restore/executor.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <iterator>
#include <memory>
#include <memory_resource>
#include <mutex>
#include <numeric>
#include <tuple>
#include <utility>

#include "checkpoint/stored_source.hpp"
#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "hash/chunks.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

constexpr const char* kConflict =
    "the template's elements are shared, by a tie or a broadcast, but the saved values for them "
    "differ";

// Stable, without `std::stable_sort`, of which Clang warns in libstdc++ 12.
void sort_by_leaf(std::vector<Transfer>& transfers) {
  if (std::ranges::is_sorted(transfers, {}, &Transfer::leaf)) return;
  const std::vector<Transfer> unsorted = transfers;
  std::vector<std::size_t> order(unsorted.size());
  std::iota(order.begin(), order.end(), std::size_t{0});
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(unsorted[i].leaf, i); });
  std::ranges::transform(order, transfers.begin(), [&](std::size_t i) { return unsorted[i]; });
}

std::uint64_t total_bytes(std::span<const Transfer> transfers) noexcept {
  std::uint64_t bytes = 0;
  for (const Transfer& transfer : transfers) bytes += transfer.source->byte_size();
  return bytes;
}

bool is_chunked(const Transfer& transfer) noexcept {
  return transfer.sink == nullptr || transfer.sink->memory() != nullptr;
}

bool casts(const Transfer& transfer) noexcept {
  return transfer.source->dtype() != transfer.origin->dtype();
}

// In the order in which `Executor::run` reads. Where sinks `may_overlap`, none is written early.
void plan_reads(std::span<const Transfer> transfers, bool may_overlap, Prefetch& plan) {
  for (const Transfer& transfer : transfers) {
    if (!is_chunked(transfer) || remote_source(*transfer.origin) == nullptr) continue;
    const Tensor* const memory = transfer.sink != nullptr ? transfer.sink->memory() : nullptr;
    if (memory != nullptr && memory->is_contiguous() && !casts(transfer) && !may_overlap) {
      plan.add(*transfer.origin, memory->values<std::byte>().data());
    } else {
      plan.add(*transfer.origin);
    }
  }
  for (const Transfer& transfer : transfers) {
    if (is_chunked(transfer) || remote_source(*transfer.origin) == nullptr) continue;
    if (!transfer.sink->plan_reads(*transfer.origin, plan)) plan.add(*transfer.origin);
  }
}

// A sink without host memory stands at its identity, where no tensor's elements are.
Footprint place_of(const TensorSink& sink) noexcept {
  if (sink.memory() != nullptr) return footprint_of(*sink.memory());
  const auto address = reinterpret_cast<std::uintptr_t>(sink.identity());
  return {address, address + 1};
}

bool is_repeated(const Transfer& a, const Transfer& b) noexcept {
  const Tensor* const memory = a.sink->memory();
  return a.source->is_same(*b.source) && (memory == nullptr || memory->is_same(*b.sink->memory()));
}

std::vector<const Tensor*> memory_of(std::span<const Transfer> group) {
  std::vector<const Tensor*> tensors;
  for (const Transfer& transfer : group) tensors.push_back(transfer.sink->memory());
  return tensors;
}

// Tries transfers to host memory on a scratch copy, and returns those that another would undo.
Faults try_together(std::span<const Transfer> group) {
  Footprint all = place_of(*group.front().sink);
  for (const Transfer& transfer : group) all.end = std::max(all.end, place_of(*transfer.sink).end);
  const std::shared_ptr<std::byte> scratch = allocate_buffer(all.end - all.begin);
  const RestoreOptions one_thread = {.threads = 1};
  Executor trial(one_thread);
  Arena arena;
  std::vector<const Tensor*> copies;
  for (Transfer transfer : group) {
    const Tensor& real = *transfer.sink->memory();
    void* const data = scratch.get() + (reinterpret_cast<std::uintptr_t>(real.data()) - all.begin);
    copies.push_back(&arena.make<Tensor>(data, real.dtype(), real.dims(), real.strides()));
    transfer.sink = &arena.make<MemorySink>(*copies.back());
    trial.create(transfer);
  }
  Faults faults = trial.check();
  if (!faults.empty()) return faults;
  for (std::size_t i = 0; i < group.size(); ++i) {
    if (Value(*group[i].source) != Value(*copies[i])) faults.emplace(group[i].leaf, kConflict);
  }
  return faults;
}

Faults find_conflicts(std::span<const Transfer> group) {
  if (is_chunked(group.front())) return try_together(group);
  Faults faults;
  for (const Transfer& transfer : group.subspan(1)) {
    if (Value(*transfer.source) != Value(*group.front().source)) {
      faults.emplace(transfer.leaf, kConflict);
    }
  }
  return faults;
}

}  // namespace

const Tensor& allocate_like(const Tensor& model, Arena& arena) {
  const std::shared_ptr<std::byte> buffer = allocate_buffer(model.byte_size());
  return arena.make<Tensor>(buffer.get(), model.dtype(), model.dims(), Dims(), buffer);
}

// A wrong base is no damage, and is always found before the first write.
bool Executor::needs_check(const Transfer& transfer) const noexcept {
  return casts(transfer) || (options_.verify_first && transfer.origin->source() != nullptr) ||
         is_delta(*transfer.origin);
}

void Executor::create(const Transfer& transfer) {
  if (!options_.dry_run) {
    before_.push_back(transfer);
  } else if (needs_check(transfer)) {
    before_.push_back({transfer.source, transfer.origin, nullptr, transfer.leaf});
  }
}

void Executor::overwrite(const Transfer& transfer) {
  if (transfer.source->byte_size() > 0) overwrites_.push_back(transfer);
  has_delta_ = has_delta_ || is_delta(*transfer.origin);
}

void Executor::group_overwrites() {
  std::ranges::sort(overwrites_, {}, [](const Transfer& transfer) {
    return std::tuple(!is_chunked(transfer), place_of(*transfer.sink).begin, transfer.leaf);
  });
  std::vector<Transfer> kept;
  std::vector<std::size_t> ends;  // Of each run of `kept` whose places touch.
  Footprint reach = {0, 0};
  for (const Transfer& transfer : overwrites_) {
    const Footprint place = place_of(*transfer.sink);
    const bool in_memory = is_chunked(transfer);
    if (kept.empty() || in_memory != is_chunked(kept.back()) || place.begin >= reach.end) {
      reach = place;
      ends.emplace_back();
      if (in_memory) written_.emplace_back();
    } else if (is_repeated(transfer, kept.back())) {
      continue;  // Tied on both sides.
    }
    reach.end = std::max(reach.end, place.end);
    if (in_memory) written_.back() = reach;
    kept.push_back(transfer);
    ends.back() = kept.size();
  }
  std::vector<const TensorSink*> sinks;
  if (has_delta_) std::ranges::transform(kept, std::back_inserter(sinks), &Transfer::sink);
  const PatchGuard guard(sinks);
  std::size_t first = 0;
  for (const std::size_t end : ends) {
    schedule(std::span(kept).subspan(first, end - first), guard);
    first = end;
  }
  if (kept.empty()) return;
  // That is the order of the file, as a rule, so neighbours can share a request.
  sort_by_leaf(before_);
  sort_by_leaf(apart_);
}

void Executor::schedule(std::span<Transfer> group, const PatchGuard& guard) {
  const Tensor* const memory = group.front().sink->memory();
  const bool alone = group.size() == 1 ? memory == nullptr || !may_overlap_itself(*memory)
                                       : memory != nullptr && are_lanes(memory_of(group));
  for (Transfer& transfer : group) {
    // A nest or a base in memory, as in a swap.
    if (!options_.dry_run &&
        (is_written(*transfer.origin) || guard.must_read_first(*transfer.origin, *transfer.sink))) {
      const Tensor& copy = allocate_like(*transfer.source, arena_);
      create({transfer.source, transfer.origin, &arena_.make<MemorySink>(copy), transfer.leaf});
      transfer.source = transfer.origin = &copy;
    } else if ((alone || memory == nullptr) && needs_check(transfer)) {
      before_.push_back({transfer.source, transfer.origin, nullptr, transfer.leaf});
    }
  }
  if (alone) {
    apart_.insert(apart_.end(), group.begin(), group.end());
  } else {
    groups_.emplace_back(group.begin(), group.end());
  }
}

bool Executor::is_written(const Tensor& tensor) const {
  if (tensor.source() != nullptr) return false;
  const Footprint footprint = footprint_of(tensor);
  const auto next = std::ranges::upper_bound(written_, footprint.begin, {}, &Footprint::end);
  return next != written_.end() && next->begin < footprint.end;
}

Faults Executor::check() {
  group_overwrites();
  total_ = total_bytes(before_);
  if (!options_.dry_run) {
    total_ += total_bytes(apart_);
    for (const auto& group : groups_) total_ += total_bytes(group);
  }
  // What is checked now is kept, so that no failed request can leave `write` half done.
  plan_reads(before_, options_.threads == 1, prefetch_);
  for (const auto& group : groups_) plan_reads(group, true, prefetch_);
  const auto is_check = [](const Transfer& transfer) { return transfer.sink == nullptr; };
  const bool reads_again = !groups_.empty() || std::ranges::any_of(before_, is_check);
  prefetch_.start(reads_again && !options_.dry_run ? Prefetch::Keep::all : Prefetch::Keep::no);
  Faults faults = run(before_, options_.threads, options_.progress);
  for (const auto& group : groups_) {
    const auto failed = [&](const Transfer& transfer) { return faults.contains(transfer.leaf); };
    if (std::ranges::none_of(group, failed)) faults.merge(find_conflicts(group));
  }
  return faults;
}

Faults Executor::write(const std::function<void()>& commit) {
  std::exception_ptr cancelled;
  const Progress progress = [&](std::uint64_t done, std::uint64_t total) {
    try {
      if (options_.progress && !cancelled) options_.progress(done, total);
    } catch (...) {
      cancelled = std::current_exception();
    }
  };
  std::vector<Transfer> shared;
  for (const auto& group : groups_) shared.insert(shared.end(), group.begin(), group.end());
  plan_reads(apart_, false, prefetch_);
  plan_reads(shared, true, prefetch_);
  prefetch_.start();
  Faults faults = run(apart_, options_.threads, progress);
  faults.merge(run(shared, 1, progress));
  if (!faults.empty()) return faults;
  if (commit) commit();
  if (cancelled) std::rethrow_exception(cancelled);
  return faults;
}

// Returns the casts that failed. Only on one thread may the sinks overlap.
Faults Executor::run(std::span<const Transfer> transfers, unsigned threads,
                     const Progress& progress) {
  ChunkList chunks(std::pmr::new_delete_resource());
  std::size_t staging_size = 0;
  for (std::uint32_t i = 0; i < transfers.size(); ++i) {
    if (!is_chunked(transfers[i])) continue;
    const std::uint64_t size = transfers[i].source->byte_size();
    chunks.add(i, size);
    if (transfers[i].sink != nullptr && transfers[i].sink->memory()->is_contiguous()) continue;
    staging_size = std::max(staging_size, std::min<std::size_t>(size, kChunkSize));
  }
  const unsigned workers =
      worker_count(has_delta_ ? patch_threads(threads) : threads, chunks.bytes());
  const std::shared_ptr<std::byte> staging = allocate_buffer(workers * staging_size);

  std::mutex mutex;
  std::map<std::pair<std::size_t, std::uint64_t>, std::string> failed;  // By leaf and offset.
  std::atomic<std::uint64_t> done = done_;
  parallel_for(chunks.batches().size(), workers, [&](std::size_t batch, unsigned worker) {
    std::byte* const room = staging.get() + (worker * staging_size);
    for (const Chunk& chunk : chunks.chunks(batch)) {
      const Transfer& transfer = transfers[chunk.tensor];
      try {
        transfer.sink != nullptr
            ? transfer.sink->write(*transfer.source, {chunk.offset, chunk.size, room})
            : transfer.source->read(chunk.offset, {room, chunk.size});
      } catch (const StructureError& error) {
        const std::scoped_lock lock(mutex);
        failed.try_emplace({transfer.leaf, chunk.offset}, error.reason());
      }
      done += chunk.size;
    }
    if (worker == 0 && progress) progress(done, total_);
  });
  done_ = done;
  if (progress && workers > 1) progress(done_, total_);

  Faults faults;
  for (auto& [place, reason] : failed) faults.try_emplace(place.first, std::move(reason));
  for (const Transfer& transfer : transfers) {
    if (is_chunked(transfer) || (!faults.empty() && !casts(transfer))) continue;
    try {
      transfer.sink->write(*transfer.source, {0, transfer.source->byte_size(), nullptr});
    } catch (const StructureError& error) {
      faults.try_emplace(transfer.leaf, error.reason());
    }
    done_ += transfer.source->byte_size();
    if (progress) progress(done_, total_);
  }
  return faults;
}

}  // namespace nestbuf::detail
