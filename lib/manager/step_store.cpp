#include "manager/step_store.hpp"

#include <algorithm>
#include <tuple>

#include "checkpoint/payloads.hpp"
#include "checkpoint/stored_source.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

std::vector<std::uint32_t> payloads_of(const Archive& part, std::span<const Slice* const> slices) {
  std::vector<std::uint32_t> payloads;
  payloads.reserve(slices.size());
  for (const Slice* slice : slices) payloads.push_back(payload_of(part, *slice));
  std::ranges::sort(payloads);
  return payloads;
}

const char* misfit_of(const StepIndex& index, const StepStore::BoxRead& box) {
  const std::span<const Slice> slices = index.slices_of(index.untied(box.leaf));
  if (slices.empty()) return "no tensor is stored here";
  const TensorSpec& whole = index.spec_of(box.leaf);
  if (!box.out.is_contiguous() || box.out.dtype() != whole.dtype) {
    return "a box is read into contiguous memory of its dtype";
  }
  if (!lies_within(box.offsets, box.out.dims(), *whole.dims)) {
    return "the box lies outside the tensor";
  }
  if (!has_whole_bytes(whole.dtype, box.offsets, box.out.dims()) ||
      !has_whole_bytes(whole.dtype, slices.front().offsets, slices.front().dims)) {
    return "the box splits a byte of a packed tensor";
  }
  return nullptr;
}

}  // namespace

class StepStore::Source final : public StoredSource {
 public:
  Source(std::shared_ptr<const StepStore> step, std::size_t leaf)
      : step_(std::move(step)),
        leaf_(leaf),
        slices_(step_->index_.slices_of(leaf)),
        joiner_(step_->index_.spec_of(leaf), slices_,
                [this](const Slice& slice) { return step_->parts_.stored(slice); }) {}

  static Tensor tensor(const std::shared_ptr<const StepStore>& step, std::size_t leaf) {
    const TensorSpec& spec = step->index_.spec_of(leaf);
    const std::shared_ptr<const TensorSource> source = std::make_shared<Source>(step, leaf);
    return {source, spec.dtype, *spec.dims};
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (slices_.size() == 1) {
      step_->parts_.stored(slices_.front()).read(offset, out);
    } else {
      joiner_.read(offset, out);
    }
  }

  [[nodiscard]] std::optional<Digest> digest() const override {
    if (slices_.size() > 1) return std::nullopt;
    return step_->parts_.stored(slices_.front()).source()->digest();
  }

  [[nodiscard]] bool is_remote() const override { return !step_->folder_.storage->is_local(); }

  void locate(std::uint64_t offset, std::uint64_t size,
              std::vector<InputRange>& out) const override {
    joiner_.locate(offset, size, out);
  }

  [[nodiscard]] bool is_verbatim() const override {
    return slices_.size() == 1 && stored_source(step_->parts_.stored(slices_[0]))->is_verbatim();
  }

  [[nodiscard]] StoredForm form() const override {
    StoredForm total;
    for (const Slice& slice : slices_) {
      const StoredForm each = stored_form(step_->parts_.stored(slice));
      total = {total.size + each.size, total.is_compressed || each.is_compressed};
    }
    return total;
  }

  [[nodiscard]] bool lies_in(const Digest& file) const override {
    return file == step_->digest_ || std::ranges::any_of(slices_, [&](const Slice& slice) {
             return file == step_->index_.parts[slice.part];
           });
  }

  void read_box(Dims offsets, const Tensor& out) const {
    const BoxRead box = {leaf_, {offsets.begin(), offsets.end()}, out};
    step_->read_boxes({&box, 1});
  }

  void plan_box(Dims offsets, const Tensor& out, Prefetch& plan) const {
    const Box box = {slices_, offsets, &out};
    plan_boxes({&box, 1}, [this](const Slice& slice) { return step_->parts_.stored(slice); }, plan);
  }

 private:
  std::shared_ptr<const StepStore> step_;
  std::size_t leaf_;
  std::span<const Slice> slices_;
  SliceJoiner joiner_;
};

StepStore::StepStore(Location folder, LoadOptions options, OpenParts when)
    : folder_(std::move(folder)),
      name_(folder_.label()),
      options_(std::move(options)),
      index_(load_index()),
      parts_(folder_, index_, options_) {
  if (when == OpenParts::when_needed) return;
  parallel_for(index_.parts.size(), concurrency_,
               [&](std::size_t number, unsigned /*worker*/) { std::ignore = part(number); });
}

StepIndex StepStore::load_index() {
  const auto input = open_index(folder_);
  StepIndex index = read_index(input, options_.limits);
  index_size_ = input->size();
  concurrency_ = input->concurrency();
  digest_ = manifest_digest(*input);
  return index;
}

std::uint64_t StepStore::file_size() const {
  std::uint64_t size = index_size_;
  for (std::size_t number = 0; number < index_.parts.size(); ++number) {
    size += part(number)->input().size();
  }
  return size;
}

std::string StepStore::warning() const {
  const RankNames& ranks = index_.ranks;
  if (ranks.differing.empty()) return {};
  std::string names;
  for (const std::string& name : ranks.differing) names += (names.empty() ? "" : ", ") + name;
  return printable(name_ + ": the " + std::to_string(ranks.count) +
                   " ranks that saved it had different values for " + shorten(names, 500) +
                   ". These are the lowest rank's");
}

void StepStore::read_boxes(std::span<const BoxRead> boxes) const {
  std::vector<Box> checked;
  for (const BoxRead& box : boxes) {
    if (const char* const misfit = misfit_of(index_, box)) {
      UsageError error(misfit);
      error.set_file(name());
      error.set_path(index_.state.leaf_path(box.leaf));
      throw UsageError(error);
    }
    checked.push_back({index_.slices_of(index_.untied(box.leaf)), box.offsets, &box.out});
  }
  fill_boxes(
      checked, [this](const Slice& slice) { return parts_.stored(slice); }, kChunkSize, options_);
}

void StepStore::read_box(const Tensor& whole, Dims offsets, const Tensor& out, unsigned threads) {
  if (const auto* const source = dynamic_cast<const Source*>(whole.source())) {
    source->read_box(offsets, out);
    return;
  }
  const std::vector<std::int64_t> origin(offsets.size());
  const Slice all = {0, 0, 0, origin, whole.dims()};
  const Box box = {{&all, 1}, offsets, &out};
  fill_boxes({&box, 1}, [&](const Slice&) { return whole; }, kChunkSize, {.threads = threads});
}

void StepStore::plan_box(const Tensor& whole, Dims offsets, Dims dims, Prefetch& plan) {
  const Tensor out(static_cast<const void*>(&whole), whole.dtype(), dims);  // Only for its dims.
  if (const auto* const source = dynamic_cast<const Source*>(whole.source())) {
    source->plan_box(offsets, out, plan);
    return;
  }
  const std::vector<std::int64_t> origin(offsets.size());
  const Slice all = {0, 0, 0, origin, whole.dims()};
  const Box box = {{&all, 1}, offsets, &out};
  plan_boxes({&box, 1}, [&](const Slice&) { return whole; }, plan);
}

std::vector<std::size_t> StepStore::tensor_leaves(const Place& subtree) const {
  std::vector<std::size_t> leaves;
  for (std::size_t i = 0; i < subtree.structure.leaf_count(); ++i) {
    const std::size_t leaf = index_.untied(subtree.first_leaf + i);
    if (!index_.slices_of(leaf).empty()) leaves.push_back(leaf);
  }
  std::ranges::sort(leaves);
  leaves.erase(std::ranges::unique(leaves).begin(), leaves.end());
  return leaves;
}

Nest<Value> StepStore::fetch(Fetch how, const Place& subtree) const {
  Arena scratch;
  std::vector<const Tensor*> tensors;  // For each of `leaves`.
  const std::vector<std::size_t> leaves = tensor_leaves(subtree);
  const auto tensor_of = [&](std::size_t leaf) -> const Tensor** {
    const auto found = std::ranges::lower_bound(leaves, leaf);
    if (found == leaves.end() || *found != leaf) return nullptr;
    return &tensors[static_cast<std::size_t>(found - leaves.begin())];
  };
  SlicesByPart whole;
  std::vector<BoxRead> joined;
  for (const std::size_t leaf : leaves) {
    const std::span<const Slice> slices = index_.slices_of(leaf);
    if (how != Fetch::deferred && slices.size() == 1) {
      whole[slices.front().part].push_back(&slices.front());
      tensors.push_back(nullptr);
      continue;
    }
    Tensor tensor = Source::tensor(shared_from_this(), leaf);
    if (how != Fetch::deferred) {
      // Only its parts vouch for the size of a tensor.
      for (const Slice& slice : slices) std::ignore = part(slice.part);
      const auto memory = allocate_buffer(tensor.byte_size());
      tensor = Tensor(memory.get(), tensor.dtype(), tensor.dims(), {}, memory);
      joined.push_back({leaf, std::vector<std::int64_t>(tensor.dims().size()), tensor});
    }
    tensors.push_back(&scratch.make<Tensor>(std::move(tensor)));
  }
  read_boxes(joined);
  for (const auto& [number, slices] : whole) {
    const auto archive = part(number);
    const std::vector<std::uint32_t> payloads = payloads_of(*archive, slices);
    const auto got =
        (how == Fetch::loaded ? load_payloads : map_payloads)(*archive, payloads, scratch);
    for (const Slice* slice : slices) {
      *tensor_of(slice->leaf) = &got[position_of(payloads, payload_of(*archive, *slice))];
    }
  }
  return generate_nest<Value>(subtree.structure, [&](std::size_t i) {
    const Value& leaf = index_.state.leaves()[subtree.first_leaf + i];
    const Tensor** const tensor = tensor_of(index_.untied(subtree.first_leaf + i));
    return tensor != nullptr ? with_type_of(leaf, **tensor) : leaf;
  });
}

void StepStore::verify(const Place& subtree) const {
  if (subtree.structure.leaf_count() == index_.state.leaf_count()) {
    for (std::size_t number = 0; number < index_.parts.size(); ++number) verify_part(*part(number));
    return;
  }
  SlicesByPart wanted;
  for (const std::size_t leaf : tensor_leaves(subtree)) {
    for (const Slice& slice : index_.slices_of(leaf)) wanted[slice.part].push_back(&slice);
  }
  verify_slices(wanted);
}

// A share is a stretch of the slices in the order of their parts, so that it opens few of them.
void StepStore::verify_share(std::size_t nth, std::size_t count) const {
  const auto size_of = [&](const Slice& slice) {
    double bits = dtype_bits(index_.spec_of(slice.leaf).dtype);
    for (const std::int64_t dim : slice.dims) bits *= static_cast<double>(dim);
    return bits;
  };
  SlicesByPart all;
  double total = 1;
  for (const Slice& slice : index_.slices) {
    all[slice.part].push_back(&slice);
    total += size_of(slice);
  }
  SlicesByPart own;
  double before = 0;
  for (const auto& [number, slices] : all) {
    for (const Slice* slice : slices) {
      const double middle = (before + (size_of(*slice) / 2)) / total;
      const auto share = static_cast<std::size_t>(middle * static_cast<double>(count));
      if (std::min(share, count - 1) == nth) own[number].push_back(slice);
      before += size_of(*slice);
    }
  }
  verify_slices(own);
}

void StepStore::verify_slices(const SlicesByPart& wanted) const {
  for (const auto& [number, slices] : wanted) {
    const auto archive = part(number);
    verify_payloads(*archive, payloads_of(*archive, slices));
  }
}

}  // namespace nestbuf::detail
