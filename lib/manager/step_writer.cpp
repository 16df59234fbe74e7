#include "manager/step_writer.hpp"

#include <fcntl.h>

#include <algorithm>

#include "manager/folder.hpp"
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

class StepWriter {
 public:
  StepWriter(const std::filesystem::path& folder, const StepJob& job, const Warn& warn)
      : folder_(&folder), job_(&job), warn_(&warn) {
    index_.state = without_tensors(job.state);
    index_.metric = job.metric;
    index_.higher_is_better = job.higher_is_better;
    index_.metadata = job.options.metadata;
    changed_ = tie_tensors(job.state, index_);
  }

  void share_with(const std::filesystem::path& folder) {
    std::shared_ptr<const StepStore> base;
    if (!attempt([&] { base = std::make_shared<const StepStore>(folder, load_options()); })) return;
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
    std::ranges::sort(index_.slices, {}, &Slice::leaf);
    // Its save also syncs the folder, links included.
    write_index(*folder_, index_,
                {.durable = job_->options.durable, .limits = job_->options.limits});
  }

 private:
  [[nodiscard]] const Tensor& tensor(std::size_t leaf) const {
    return job_->state.leaves()[leaf].as_tensor();
  }

  [[nodiscard]] LoadOptions load_options() const {
    const SaveOptions& options = job_->options;
    return {.threads = options.threads, .limits = options.limits, .progress = options.progress};
  }

  bool attempt(const std::function<void()>& work) const {
    try {
      work();
      return true;
    } catch (const Error& error) {
      (*warn_)(std::string("tensors are written anew, not shared with the step before: ") +
               error.what());
      return false;
    }
  }

  // Takes those out of `changed_` that have the same path, dtype, dims and digest in the base.
  std::vector<Reuse> find_unchanged(const StepStore& base) {
    Arena scratch;
    const View<const Value> now = job_->state;
    const auto digests = content_digests(now, job_->options.threads, scratch);
    const Nest<Value> old = base.fetch(Fetch::deferred, {base.structure(), 0});
    std::vector<Reuse> parts(base.index().parts.size());
    std::vector<std::size_t> changed;
    for (std::size_t leaf = 0, nth = 0; leaf < now.leaf_count(); ++leaf) {
      if (!now.leaves()[leaf].is_tensor()) continue;
      const Digest& digest = digests[nth++];
      if (index_.ties.contains(leaf)) continue;
      const Slice* const slice = whole_at(base, now.leaf_path(leaf));
      if (slice == nullptr ||
          !is_unchanged(old.leaves()[slice->leaf].as_tensor(), tensor(leaf), digest)) {
        changed.push_back(leaf);
        continue;
      }
      parts[slice->part].part = slice->part;
      parts[slice->part].bytes += padded(tensor(leaf).byte_size());
      parts[slice->part].leaves.emplace_back(leaf, slice->part_leaf);
    }
    changed_ = std::move(changed);
    return parts;
  }

  static const Slice* whole_at(const StepStore& base, const Path& path) {
    if (!base.structure().contains(path)) return nullptr;
    const Place place = locate(base.structure(), path);
    const std::span<const Slice> slices = base.index().slices_of(place.first_leaf);
    return place.structure.leaf_count() == 1 && slices.size() == 1 ? slices.data() : nullptr;
  }

  static bool is_unchanged(const Tensor& old, const Tensor& now, const Digest& digest) {
    return old.dtype() == now.dtype() && std::ranges::equal(old.dims(), now.dims()) &&
           old.source()->digest() == digest;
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
    const std::filesystem::path from = std::filesystem::path(base.name()) / part_name(part);
    const std::filesystem::path to = *folder_ / part_name(index_.parts.size());
    const bool linked = attempt([&] {
      if (retry([&] { return file_system().link(from.c_str(), to.c_str()); }) != 0) {
        throw_errno(from.native(), "link");
      }
      verify_part(*base.part(part));
      FileHandle file;  // The base may have been saved without `durable`.
      if (job_->options.durable && (!file.open(to, O_RDONLY) ||
                                    retry([&] { return file_system().fsync(file.fd()); }) != 0)) {
        throw_errno(from.native(), "sync");
      }
    });
    linked ? index_.parts.push_back(base.index().parts[part]) : remove_tree(to);
    return linked;
  }

  void write_part(std::span<const std::size_t> leaves) {
    if (leaves.empty()) return;
    const std::filesystem::path file = *folder_ / part_name(index_.parts.size());
    SaveOptions options = job_->options;
    options.metadata.clear();
    nestbuf::save(file, prune(job_->state, leaves, options.limits), options);
    index_.parts.push_back(manifest_digest(*open_input(file)));
    for (std::size_t i = 0; i < leaves.size(); ++i) add_slice(leaves[i], i);
  }

  // Of the latest part.
  void add_slice(std::size_t leaf, std::size_t part_leaf) {
    index_.add_whole(leaf, index_.parts.size() - 1, part_leaf, tensor(leaf).dims());
  }

  const std::filesystem::path* folder_;
  const StepJob* job_;
  const Warn* warn_;
  StepIndex index_;
  std::vector<std::size_t> changed_;  // These two hold the leaves whose tensors are to be written.
  std::vector<std::size_t> unchanged_;
};

}  // namespace

void write_step(const std::filesystem::path& folder, const StepJob& job,
                const std::filesystem::path& base, const Warn& warn) {
  StepWriter writer(folder, job, warn);
  if (!base.empty()) writer.share_with(base);
  writer.finish();
}

}  // namespace nestbuf::detail
