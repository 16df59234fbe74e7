#include "message/targets.hpp"

#include <algorithm>
#include <memory_resource>
#include <vector>

#include "message/fit.hpp"
#include "message/scratch.hpp"
#include "restore/sink.hpp"

namespace nestbuf::detail::wire {
namespace {

struct TargetSpan {
  Footprint bytes;
  std::size_t leaf;
};
using TargetSpans = std::pmr::vector<TargetSpan>;

void add_footprint(const Tensor& tensor, std::size_t leaf, TargetSpans& spans) {
  spans.push_back({footprint_of(tensor), leaf});
}

// Adds just the bytes of a tensor's elements, as rows that have no gap.
void add_rows(const Tensor& tensor, std::size_t leaf, TargetSpans& spans) {
  if (tensor.is_contiguous()) {
    add_footprint(tensor, leaf, spans);
    return;
  }
  std::size_t axes = tensor.dims().size();
  std::int64_t row = dtype_bits(tensor.dtype()) / 8;
  while (axes > 0 && tensor.strides()[axes - 1] == row) row *= tensor.dims()[--axes];
  const auto start = reinterpret_cast<std::uintptr_t>(tensor.data());
  const std::size_t first = spans.size();
  spans.push_back({{start, start + static_cast<std::uintptr_t>(row)}, leaf});
  for (std::size_t axis = 0; axis < axes; ++axis) {
    const auto stride = static_cast<std::uintptr_t>(tensor.strides()[axis]);
    const std::size_t added =
        (spans.size() - first) * static_cast<std::size_t>(tensor.dims()[axis] - 1);
    for (std::size_t i = 0; i < added; ++i) {
      const Footprint before = spans[first + i].bytes;
      spans.push_back({{before.begin + stride, before.end + stride}, leaf});
    }
  }
}

}  // namespace

void expect_writable(const Tensor& tensor, const Layout& layout, std::size_t leaf) {
  if (tensor.byte_size() == 0) return;
  if (tensor.is_writable() && (tensor.is_contiguous() || !may_overlap_itself(tensor))) return;
  throw UsageError("cannot decode into a tensor that is read-only, broadcast or not in memory",
                   layout.signature.leaf_path(leaf));
}

void expect_apart(std::span<const Tensor* const> tensors, const Layout& layout, Arena& scratch) {
  TargetSpans spans(&scratch);
  spans.reserve(tensors.size());
  const auto find_clash = [&](auto add) {
    spans.clear();
    for (std::size_t leaf = 0; leaf < tensors.size(); ++leaf) {
      const Tensor* const tensor = tensors[leaf];
      if (tensor != nullptr && tensor->byte_size() > 0) add(*tensor, leaf, spans);
    }
    std::ranges::sort(spans, {}, [](const TargetSpan& span) { return span.bytes.begin; });
    return std::ranges::adjacent_find(spans, [](const TargetSpan& a, const TargetSpan& b) {
      return b.bytes.begin < a.bytes.end;
    });
  };
  if (const auto near = find_clash(add_footprint); near == spans.end()) return;
  // Strided tensors may interleave without sharing a byte, as the columns of one array do.
  const auto clash = find_clash(add_rows);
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
