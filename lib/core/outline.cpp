#include "core/outline.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "core/bytes.hpp"

namespace nestbuf::detail {
namespace {

class ProxySource final : public TensorSource {
 public:
  ProxySource(std::span<const Value> leaves, SourceOfLeaf source_of)
      : leaves_(leaves), source_of_(std::move(source_of)) {}

  void read(std::uint64_t /*offset*/, std::span<std::byte> /*out*/) const override {
    throw std::logic_error("a proxy in an outline was read");
  }

  [[nodiscard]] std::shared_ptr<const TensorSource> source_of(const Value& leaf) const {
    const Value* const first = leaves_.data();
    if (std::less()(&leaf, first) || !std::less()(&leaf, first + leaves_.size())) {
      throw std::logic_error("a leaf was copied out of its outline");
    }
    return source_of_(static_cast<std::size_t>(&leaf - first));
  }

 private:
  std::span<const Value> leaves_;
  SourceOfLeaf source_of_;
};

const ProxySource* proxy_source(const Tensor& tensor) noexcept {
  return dynamic_cast<const ProxySource*>(tensor.source());
}

}  // namespace

OutlineBuilder::OutlineBuilder(std::size_t leaf_count, SourceOfLeaf source_of, Arena& arena)
    : arena_(&arena),
      leaves_(arena.generate<Value>(leaf_count, [](std::size_t) { return Value(); })),
      source_(std::make_shared<ProxySource>(leaves_, std::move(source_of))) {}

const Tensor& OutlineBuilder::proxy(DType dtype, Dims dims) {
  const auto matches = [&](std::uint32_t id) {
    return proxies_[id]->dtype() == dtype && std::ranges::equal(proxies_[id]->dims(), dims);
  };
  const auto append = [&] {
    proxies_.push_back(&arena_->make<Tensor>(source_, dtype, dims));
    return static_cast<std::uint32_t>(proxies_.size() - 1);
  };
  const std::uint64_t hash =
      hash_bytes(as_text(std::span<const std::int64_t>(dims)), static_cast<std::uint8_t>(dtype));
  const std::uint32_t id = index_.find_or_add(hash, matches, append);
  return *proxies_[id];
}

bool is_proxy(const Tensor& tensor) noexcept { return proxy_source(tensor) != nullptr; }

void LeafTensor::look_behind_proxy(const Value& leaf) {
  if (const ProxySource* const proxy = proxy_source(*stored_)) {
    made_.emplace(proxy->source_of(leaf), stored_->dtype(), stored_->dims());
  }
}

}  // namespace nestbuf::detail
