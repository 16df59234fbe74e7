#pragma once

// A deferred tensor and its source take about 100 bytes, which is more than all else that a
// conversion holds for a leaf. An outline is a nest that does without them: its leaves of one dtype
// and dims share a tensor, a proxy, which throws if it is read. `LeafTensor` gives the real one.
//
// A proxy's leaf is known by its address, so the leaves of an outline must not be copied.
// Tied leaves have no proxy.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/id_index.hpp"
#include "nestbuf/arena.hpp"
#include "nestbuf/tensor.hpp"
#include "nestbuf/value.hpp"

namespace nestbuf::detail {

/// What a nest that is read from a file holds for its deferred tensors. Ask for an `outline` only
/// to export it. Not every file can give one.
enum class Deferral : std::uint8_t { tensors, outline };

/// Makes the source of the tensor at a leaf, which may borrow from the function. Thread-safe.
using SourceOfLeaf = std::function<std::shared_ptr<const TensorSource>(std::size_t leaf)>;

/// Makes the leaves of an outline in `arena`.
class OutlineBuilder {
 public:
  OutlineBuilder(std::size_t leaf_count, SourceOfLeaf source_of, Arena& arena);

  /// Null at first, and to be filled in.
  [[nodiscard]] std::span<Value> leaves() const noexcept { return leaves_; }
  [[nodiscard]] const Tensor& proxy(DType dtype, Dims dims);

 private:
  Arena* arena_;
  std::span<Value> leaves_;
  std::shared_ptr<const TensorSource> source_;
  std::vector<const Tensor*> proxies_;
  IdIndex index_;
};

[[nodiscard]] bool is_proxy(const Tensor& tensor) noexcept;

/// The readable tensor of a leaf of any nest, which it borrows.
class LeafTensor {
 public:
  explicit LeafTensor(const Value& leaf) : stored_(&leaf.as_tensor()) {
    if (stored_->source() != nullptr) look_behind_proxy(leaf);
  }

  [[nodiscard]] const Tensor& get() const noexcept { return made_ ? *made_ : *stored_; }

 private:
  void look_behind_proxy(const Value& leaf);

  const Tensor* stored_;
  std::optional<Tensor> made_;
};

}  // namespace nestbuf::detail
