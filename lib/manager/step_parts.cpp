#include "manager/step_parts.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "checkpoint/payloads.hpp"
#include "core/describe.hpp"
#include "manager/step_folder.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

[[noreturn]] void throw_bad_member(const std::string& file, std::string reason,
                                   std::optional<Path> path = {}) {
  CorruptError error(std::move(reason));
  error.set_file(file);
  if (path) error.set_path(std::move(*path));
  throw CorruptError(error);
}

[[noreturn]] void throw_no_step(const Location& step) {
  throw IoError(step.label(), "open a step that is deleted or was never saved",
                std::make_error_code(std::errc::no_such_file_or_directory));
}

void expect_listed(const Input& part, const Digest& digest) {
  if (part.size() >= sizeof(Footer) && manifest_digest(part) == digest) return;
  throw_bad_member(part.name(),
                   "this is not the part that the index lists: it is swapped or stale");
}

// A local part that is open only while it is read.
class ReopenedInput final : public Input {
 public:
  ReopenedInput(Location file, const Input& first, const Digest& digest)
      : Input(first.name(), first.size()), file_(std::move(file)), digest_(digest) {}

 protected:
  [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                      std::span<std::byte> out) const override {
    reopen()->read(offset, out);
    return out.size();
  }
  void read_ranges(std::span<const Range> ranges) const override { reopen()->read(ranges); }

 private:
  [[nodiscard]] std::shared_ptr<const Input> reopen() const {
    auto input = file_.open_existing();
    expect_listed(*input, digest_);
    return input;
  }

  Location file_;
  Digest digest_;
};

bool holds_slice(const Archive& part, const Slice& slice, DType dtype) noexcept {
  const Manifest& manifest = part.manifest();
  if (slice.part_leaf >= manifest.leaves.size()) return false;
  if (manifest.leaves[slice.part_leaf].kind != ValueKind::tensor) return false;
  const Shape& shape = manifest.shapes[manifest.payloads[payload_of(part, slice)].shape];
  return shape.dtype == dtype && std::ranges::equal(manifest.dims_of(shape), slice.dims);
}

}  // namespace

StepParts::StepParts(const Location& folder, const StepIndex& index, const LoadOptions& options)
    : folder_(&folder),
      index_(&index),
      options_(&options),
      slices_(index.parts.size()),
      parts_(index.parts.size()) {
  for (const Slice& slice : index.slices) slices_[slice.part].push_back(&slice);
}

// The lock is not held while a part is read, which may wait for a network or for Python.
std::shared_ptr<const Archive> StepParts::get(std::size_t number) const {
  std::unique_lock lock(mutex_);
  if (parts_[number]) return parts_[number];
  const bool stays_open = !folder_->storage->is_local() || open_count_++ < kOpenParts;
  lock.unlock();
  const auto part = open(number, stays_open);
  part->set_leaves(index_->state, check_slices(*part, slices_[number]));
  const std::scoped_lock again(mutex_);
  if (!parts_[number]) parts_[number] = part;
  return parts_[number];
}

Tensor StepParts::stored(const Slice& slice) const {
  const auto part = get(slice.part);
  return defer_payload(part, payload_of(*part, slice));
}

std::shared_ptr<Archive> StepParts::open(std::size_t number, bool stays_open) const {
  const Digest& digest = index_->parts[number];
  const Location file = *folder_ / part_name(number, index_->token);
  const auto input = file.open();
  if (!input) {
    // A deletion removes the index first.
    const auto index = (*folder_ / kIndexName).open();
    if (!index || read_index(index, options_->limits).token != index_->token) {
      throw_no_step(*folder_);
    }
    throw_bad_member(file.label(), "the step is incomplete: this file is missing");
  }
  auto part = std::make_shared<Archive>(
      stays_open ? input : std::make_shared<const ReopenedInput>(file, *input, digest), *options_);
  expect_listed(*input, digest);
  if (part->manifest().is_delta) throw_bad_member(file.label(), "a part of a step is a delta");
  return part;
}

std::vector<std::size_t> StepParts::check_slices(const Archive& part,
                                                 std::span<const Slice* const> slices) const {
  std::vector<std::size_t> leaves(part.manifest().payloads.size(), Archive::kNoLeaf);
  for (const Slice* slice : slices) {
    const auto refuse = [&](const char* reason) {
      throw_bad_member(part.input().name(), reason, index_->state.leaf_path(slice->leaf));
    };
    if (!holds_slice(part, *slice, index_->spec_of(slice->leaf).dtype)) {
      refuse("the part does not hold the slice that the index lists");
    }
    // Using a tensor twice would tie leaves that are not tied, and let a small step load as huge.
    if (std::exchange(leaves[payload_of(part, *slice)], slice->leaf) != Archive::kNoLeaf) {
      refuse("the index uses one stored tensor twice");
    }
  }
  return leaves;
}

std::shared_ptr<const Input> open_index(const Location& step) {
  const Location file = step / kIndexName;
  for (bool is_last = false;; is_last = true) {
    if (auto input = file.open()) return input;
    const StepState state = StepFolder(step).state();
    if (state == StepState::committed && !is_last) continue;  // It was committed just now.
    if (state == StepState::absent) throw_no_step(step);
    if (state != StepState::foreign) {
      throw_bad_member(file.label(),
                       "the step is incomplete: this file, which a save writes last, is missing");
    }
    with_file(step.label(), [] {
      throw CorruptError(ErrorCode::wrong_format,
                         "this is a checkpoint in PyTorch's own format: read it with "
                         "torch.distributed.checkpoint.FileSystemReader");
    });
  }
}

void verify_part(const Archive& part) {
  std::vector<std::uint32_t> payloads(part.manifest().payloads.size());
  std::iota(payloads.begin(), payloads.end(), 0);
  verify_payloads(part, payloads);
}

}  // namespace nestbuf::detail
