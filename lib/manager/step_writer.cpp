#include "manager/step_writer.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <tuple>

#include "manager/prune.hpp"
#include "manager/step_store.hpp"
#include "nestbuf/error.hpp"
#include "storage/file_system.hpp"

namespace nestbuf::detail {
namespace {

// Each incremental step can add parts, and a reader holds them all open.
constexpr std::size_t kMaxLinks = 30;

// The tensors in a part of the base that the new step has too.
struct Reuse {
  std::size_t part = 0;
  std::uint64_t bytes = 0;
  std::vector<std::pair<std::size_t, std::size_t>> leaves;  // In the state, and in the part.
};

// A counting sort.
void sort_by_leaf(std::vector<Slice>& slices, std::size_t leaf_count) {
  std::vector<std::size_t> starts(leaf_count + 1);
  for (const Slice& slice : slices) ++starts.at(slice.leaf + 1);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<Slice> sorted(slices.size());
  for (const Slice& slice : slices) sorted[starts[slice.leaf]++] = slice;
  slices = std::move(sorted);
}

class StepWriter {
 public:
  StepWriter(const Attempt& attempt, StepJob& job, const Warn& warn)
      : attempt_(&attempt), job_(&job), warn_(&warn), index_(std::move(job.shards)) {
    attempt.expect_parts(index_.parts.size());
    index_.token = attempt.token();
    index_.state = without_tensors(job.state);
    index_.metric = job.metric;
    index_.higher_is_better = job.higher_is_better;
    index_.metadata = job.options.metadata;
    changed_ = tie_tensors(job.state, index_);
  }

  void share_with(const Location& folder) {
    std::shared_ptr<const StepStore> base;
    if (!try_sharing([&] { base = std::make_shared<const StepStore>(folder, load_options()); })) {
      return;
    }
    std::vector<Reuse> parts = find_unchanged(*base);
    std::ranges::sort(parts, std::greater(),
                      [](const Reuse& r) { return std::pair(r.bytes, r.part); });
    for (const Reuse& reuse : parts) {
      const bool linked = index_.parts.size() < kMaxLinks && is_worth_keeping(*base, reuse) &&
                          link_part(*base, reuse.part);
      for (const auto& [leaf, part_leaf] : reuse.leaves) {
        linked ? add_slice(leaf, part_leaf) : unchanged_.push_back(leaf);
      }
    }
    std::ranges::sort(unchanged_);
  }

  void finish() {
    // Kept apart, so that the next step can link the first.
    write_part(unchanged_);
    write_part(changed_);
    sort_by_leaf(index_.slices, job_->state.leaf_count());
    // An older release then refuses the step by the feature's name, from its index on.
    SaveOptions options = {.durable = job_->options.durable,
                           .threads = job_->options.threads,
                           .limits = job_->options.limits,
                           .compress = job_->options.compress};
    const Nest<Value> root = index_file(std::exchange(index_, {}), options);
    // Only what other processes have listed can be wrong.
    if (!job_->sharded.empty()) check_index(root, job_->sharded);
    attempt_->commit(root, options);
  }

 private:
  [[nodiscard]] const Tensor& tensor(std::size_t leaf) const {
    return job_->state.leaves()[leaf].as_tensor();
  }

  [[nodiscard]] LoadOptions load_options() const {
    const SaveOptions& options = job_->options;
    return {.threads = options.threads, .limits = options.limits, .progress = options.progress};
  }

  bool try_sharing(const std::function<void()>& work) const {
    try {
      work();
      return true;
    } catch (const Error& error) {
      (*warn_)(std::string("tensors are written anew, not shared with the step before: ") +
               error.what());
      return false;
    }
  }

  using Content = std::tuple<std::uint64_t, std::uint64_t, DType, std::vector<std::int64_t>>;

  static Content content_of(const Tensor& tensor, const Digest& digest) {
    return {digest.low, digest.high, tensor.dtype(), {tensor.dims().begin(), tensor.dims().end()}};
  }

  // The tensors that the base stores in one piece. Equal ones keep their order.
  static std::multimap<Content, const Slice*> whole_tensors(const StepStore& base) {
    std::multimap<Content, const Slice*> tensors;
    const Nest<Value> old = base.fetch(Fetch::deferred, {base.structure(), 0});
    for (const Slice& slice : base.index().slices) {
      const Tensor& stored = old.leaves()[slice.leaf].as_tensor();
      if (const auto digest = stored.source()->digest()) {
        tensors.emplace(content_of(stored, *digest), &slice);
      }
    }
    return tensors;
  }

  // Takes those out of `changed_` whose dtype, dims and digest a tensor of the base has too.
  std::vector<Reuse> find_unchanged(const StepStore& base) {
    Arena scratch;
    const View<const Value> now = job_->state;
    const auto digests = content_digests(now, job_->options.threads, scratch);
    auto unused = whole_tensors(base);
    std::vector<Reuse> parts(base.index().parts.size());
    changed_.clear();
    for (std::size_t leaf = 0, nth = 0; leaf < now.leaf_count(); ++leaf) {
      if (!now.leaves()[leaf].is_tensor()) continue;
      const Content content = content_of(tensor(leaf), digests[nth++]);
      if (index_.ties.contains(leaf)) continue;
      const auto found = unused.lower_bound(content);
      if (found == unused.end() || found->first != content) {
        changed_.push_back(leaf);
        continue;
      }
      const Slice& slice = *unused.extract(found).mapped();
      parts[slice.part].part = slice.part;
      parts[slice.part].bytes += padded(tensor(leaf).byte_size());
      parts[slice.part].leaves.emplace_back(leaf, slice.part_leaf);
    }
    return parts;
  }

  // A linked part also carries the old values of tensors that changed: at most half of it.
  static bool is_worth_keeping(const StepStore& base, const Reuse& reuse) {
    if (reuse.bytes == 0) return false;
    const auto part = base.part(reuse.part);
    std::uint64_t bytes = 0;
    for (std::uint32_t payload = 0; payload < part->manifest().payloads.size(); ++payload) {
      bytes += padded(part->size_of(payload));
    }
    return 2 * reuse.bytes >= bytes;
  }

  bool link_part(const StepStore& base, std::size_t part) {
    const Location from = base.folder() / part_name(part, base.index().token);
    const Location to = attempt_->part(index_.parts.size());
    const bool linked = try_sharing([&] {
      to.storage->share(from.path, to.path, job_->options.durable);
      verify_part(*base.part(part));
    });
    linked ? index_.parts.push_back(base.index().parts[part]) : to.remove();
    return linked;
  }

  void write_part(std::span<const std::size_t> leaves) {
    if (leaves.empty()) return;
    const Nest<Value> tensors = prune(job_->state, leaves, job_->options.limits);
    index_.parts.push_back(attempt_->write_part(index_.parts.size(), tensors, job_->options));
    for (std::size_t i = 0; i < leaves.size(); ++i) add_slice(leaves[i], i);
  }

  // Of the latest part.
  void add_slice(std::size_t leaf, std::size_t part_leaf) {
    index_.add_whole(leaf, index_.parts.size() - 1, part_leaf, tensor(leaf).dims());
  }

  const Attempt* attempt_;
  const StepJob* job_;
  const Warn* warn_;
  StepIndex index_;
  std::vector<std::size_t> changed_;  // These two hold the leaves whose tensors are to be written.
  std::vector<std::size_t> unchanged_;
};

}  // namespace

void write_step(const Attempt& attempt, StepJob job, const std::optional<Location>& base,
                const Warn& warn) {
  try {
    StepWriter writer(attempt, job, warn);
    if (base) writer.share_with(*base);
    writer.finish();
  } catch (...) {
    attempt.abandon();
    throw;
  }
}

}  // namespace nestbuf::detail
