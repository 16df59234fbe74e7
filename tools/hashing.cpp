#include "hashing.hpp"

#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "hash/trusted_source.hpp"
#include "interop/ties.hpp"
#include "nestbuf/flatten.hpp"
#include "progress_bar.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::command {
namespace {

struct Meter {
  ProgressBar bar;
  std::uint64_t total = 0;
  std::uint64_t done = 0;
  std::mutex mutex = {};  // Guards `bar` and `done`.
};

class MeteredTensor final : public TensorSource {
 public:
  MeteredTensor(const Tensor& tensor, Meter& meter) : tensor_(&tensor), meter_(&meter) {
    meter.total += tensor.byte_size();
  }

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    tensor_->read(offset, out);
    const std::scoped_lock lock(meter_->mutex);
    meter_->bar.update(meter_->done += out.size(), meter_->total);
  }

 private:
  const Tensor* tensor_;
  Meter* meter_;
};

// Hashes `state` with each deferred tensor behind the source that `wrap` makes. Ties are kept, so
// that a shared tensor is read once.
template <class Wrap>
Digest hash_through(const Nest<Value>& state, const HashOptions& options, Wrap wrap) {
  const std::vector<std::size_t> ties = detail::find_ties(state.leaves());
  std::vector<Value> leaves(state.leaves().begin(), state.leaves().end());
  std::deque<Tensor> wrapped;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const Value& leaf = state.leaves()[i];
    if (ties[i] != i || !leaf.is_tensor() || leaf.as_tensor().source() == nullptr) continue;
    const Tensor& tensor = leaf.as_tensor();
    leaves[i] = wrapped.emplace_back(wrap(tensor), tensor.dtype(), tensor.dims());
  }
  std::deque<LeafType> types;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i].is_tensor()) continue;
    leaves[i] = leaves[ties[i]].with_type(types.emplace_back(state.leaves()[i].type()));
  }
  return structural_hash(pack_sequence_as(state, std::span<const Value>(leaves)), options);
}

}  // namespace

Digest hash_by_reading(const Nest<Value>& state, const HashOptions& options,
                       const Console& console) {
  const detail::Prefetch prefetch(options.leaves == LeafMode::content ? state.leaves()
                                                                      : std::span<const Value>());
  if (!console.err_is_terminal) return structural_hash(state, options);
  Meter meter{{console, "reading"}};
  return hash_through(state, options, [&](const Tensor& tensor) {
    return std::shared_ptr<const TensorSource>(std::make_shared<MeteredTensor>(tensor, meter));
  });
}

Digest hash_by_checksums(const Nest<Value>& state, const HashOptions& options) {
  return hash_through(state, options, [](const Tensor& tensor) {
    return std::shared_ptr<const TensorSource>(std::make_shared<detail::TrustedSource>(tensor));
  });
}

}  // namespace nestbuf::command
