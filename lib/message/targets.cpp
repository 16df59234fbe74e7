#include "message/targets.hpp"

#include <algorithm>
#include <memory_resource>
#include <vector>

#include "message/fit.hpp"
#include "message/scratch.hpp"
#include "restore/sink.hpp"

namespace nestbuf::detail::wire {

void expect_writable(const Tensor& tensor, const Layout& layout, std::size_t leaf) {
  if (tensor.byte_size() == 0) return;
  if (tensor.is_writable() && (tensor.is_contiguous() || !may_overlap_itself(tensor))) return;
  throw UsageError("cannot decode into a tensor that is read-only, broadcast or not in memory",
                   layout.signature.leaf_path(leaf));
}

void expect_apart(std::span<const Tensor* const> tensors, const Layout& layout, Arena& scratch) {
  struct Span {
    Footprint bytes;
    std::size_t leaf;
  };
  std::pmr::vector<Span> spans(&scratch);
  spans.reserve(tensors.size());
  for (std::size_t leaf = 0; leaf < tensors.size(); ++leaf) {
    const Tensor* const tensor = tensors[leaf];
    if (tensor == nullptr || tensor->byte_size() == 0) continue;
    // Strided tensors may interleave, as the columns of one array do. Their first bytes may not.
    const auto first = reinterpret_cast<std::uintptr_t>(tensor->data());
    spans.push_back({{first, first + (tensor->is_contiguous() ? tensor->byte_size() : 1)}, leaf});
  }
  std::ranges::sort(spans, {}, [](const Span& span) { return span.bytes.begin; });
  const auto clash = std::ranges::adjacent_find(
      spans, [](const Span& a, const Span& b) { return b.bytes.begin < a.bytes.end; });
  if (clash == spans.end()) return;
  throw UsageError("cannot decode into a tensor that shares memory with the one at " +
                       describe(layout.signature.leaf_path(clash->leaf)),
                   layout.signature.leaf_path(std::next(clash)->leaf));
}

const Tensor& target_of(const Layout& layout, std::size_t leaf, std::span<const std::int64_t> dims,
                        const Value& value) {
  const Field wanted = layout.fields[leaf].as_tensor(dims);
  if (!value.is_tensor() || !fits(wanted, Field::of(value))) {
    throw_misfit(layout, leaf, describe(value), describe(wanted));
  }
  expect_writable(value.as_tensor(), layout, leaf);
  return value.as_tensor();
}

void write_elements(const Tensor& tensor, const std::byte* bytes, Arena& scratch) {
  if (tensor.byte_size() == 0) return;
  std::byte* const staging =
      tensor.is_contiguous() ? nullptr : reserve_bytes(scratch, tensor.byte_size()).data();
  const Tensor source(bytes, tensor.dtype(), tensor.dims());
  MemorySink(tensor).write(source, {0, tensor.byte_size(), staging});
}

}  // namespace nestbuf::detail::wire
