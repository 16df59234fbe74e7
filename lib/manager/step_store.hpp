#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint/store.hpp"
#include "manager/step_parts.hpp"

namespace nestbuf::detail {

/// When a step's parts are opened and checked against its index.
enum class OpenParts : std::uint8_t { at_once, when_needed };

/// An open step. Create it with `std::make_shared`.
class StepStore final : public Store, public std::enable_shared_from_this<StepStore> {
 public:
  /// Throws what `open` throws; `CorruptError` for a file that is missing or is not this step's.
  StepStore(Location folder, LoadOptions options, OpenParts when = OpenParts::at_once);

  [[nodiscard]] const std::string& name() const noexcept override { return name_; }
  [[nodiscard]] const Descriptor& structure() const noexcept override { return index_.state; }
  [[nodiscard]] Metadata metadata() const override { return index_.metadata; }
  [[nodiscard]] Nest<Value> fetch(Fetch how, const Place& subtree) const override;
  void verify(const Place& subtree) const override;
  /// Verifies one of `count` shares of the step, which have about as many bytes each.
  void verify_share(std::size_t nth, std::size_t count) const;

  /// A box of a leaf's tensor, and the contiguous tensor that is to hold it. If that is not
  /// writable, the box is only verified.
  struct BoxRead {
    std::size_t leaf;
    std::vector<std::int64_t> offsets;
    Tensor out;
  };
  /// Reads only the chunks that the boxes meet. Throws `UsageError`, before anything is read, for
  /// a box that does not fit. After another error the outputs hold anything.
  void read_boxes(std::span<const BoxRead> boxes) const;

  [[nodiscard]] const Location& folder() const noexcept { return folder_; }
  [[nodiscard]] const StepIndex& index() const noexcept { return index_; }
  /// Stands for every byte of the step.
  [[nodiscard]] const Digest& digest() const noexcept { return digest_; }
  /// For a reader of the whole state, if the ranks that saved it differed. Otherwise empty.
  [[nodiscard]] std::string warning() const;
  /// Of the index and all parts.
  [[nodiscard]] std::uint64_t file_size() const;
  [[nodiscard]] std::shared_ptr<const Archive> part(std::size_t number) const {
    return parts_.get(number);
  }

  /// Fills `out`, which is contiguous, with a box of any tensor that lies within it and splits no
  /// byte. Of a step's deferred tensor it reads only the chunks of the slices that the box meets.
  static void read_box(const Tensor& whole, Dims offsets, const Tensor& out, unsigned threads);
  /// Adds what `read_box` would read to a plan.
  static void plan_box(const Tensor& whole, Dims offsets, Dims dims, Prefetch& plan);

 private:
  class Source;
  using SlicesByPart = std::map<std::size_t, std::vector<const Slice*>>;

  [[nodiscard]] StepIndex load_index();
  void verify_slices(const SlicesByPart& wanted) const;
  /// The leaves that have the slices of a subtree's tensors, rising.
  [[nodiscard]] std::vector<std::size_t> tensor_leaves(const Place& subtree) const;

  Location folder_;
  std::string name_;
  LoadOptions options_;
  std::uint64_t index_size_ = 0;
  unsigned concurrency_ = 1;
  Digest digest_ = {};
  StepIndex index_;
  StepParts parts_;
};

}  // namespace nestbuf::detail
