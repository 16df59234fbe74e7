#include "values/layouts.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <string>
#include <tuple>
#include <vector>

#include "nestbuf/limits.hpp"

namespace nestbuf::python::values {
namespace {

std::int64_t item_size(const Tensor& tensor) noexcept { return dtype_bits(tensor.dtype()) / 8; }

// The axes of an array, from the slowest in memory to the fastest.
class AxisOrder {
 public:
  // An axis of size 1 has the stride of the next slower one, so among equals it comes later.
  AxisOrder(Dims dims, Dims strides) : rank_(dims.size()) {
    const std::span axes = std::span(axes_).first(rank_);
    std::iota(axes.begin(), axes.end(), 0);
    std::ranges::sort(axes, [&](std::size_t a, std::size_t b) {
      return std::tuple(strides[b], dims[b] > 1, a) < std::tuple(strides[a], dims[a] > 1, b);
    });
  }

  [[nodiscard]] std::span<const std::size_t> axes() const noexcept { return {axes_.data(), rank_}; }

 private:
  std::array<std::size_t, kMaxRank> axes_{};
  std::size_t rank_;
};

bool has_row_major_strides(Dims dims, Dims strides, std::int64_t expected) noexcept {
  for (std::size_t axis = strides.size(); axis-- > 0; expected *= dims[axis]) {
    if (strides[axis] != expected) return false;
  }
  return true;
}

Value with_entry(const Value& value, const std::string& entry, Arena& arena) {
  auto& type = arena.make<LeafType>(value.type());
  type.note = arena.copy(type.note.empty() ? entry : std::string(type.note) + ';' + entry);
  return value.with_type(type);
}

struct Block {
  Address address;
  std::uintptr_t end;
  std::size_t leaf;
};

std::vector<Block> blocks_by_address(std::span<const Value> leaves, const Addresses& deferred) {
  std::vector<Block> blocks;
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    if (!leaves[leaf].is_tensor()) continue;
    const Tensor& tensor = leaves[leaf].as_tensor();
    Address address = {0, reinterpret_cast<std::uintptr_t>(tensor.data())};
    if (tensor.source() != nullptr) {
      const auto found = deferred.find(tensor.source());
      if (found == deferred.end()) continue;
      address = found->second;
    } else if (!tensor.is_contiguous() &&
               !is_dense(tensor.dims(), tensor.strides(), item_size(tensor))) {
      continue;
    }
    if (tensor.byte_size() > 0)
      blocks.push_back({address, address.start + tensor.byte_size(), leaf});
  }
  std::ranges::sort(blocks, [](const Block& a, const Block& b) {
    return std::tie(a.address.device, a.address.start) <
           std::tie(b.address.device, b.address.start);
  });
  return blocks;
}

// The numbers depend on no address, so that one state always gives one file.
void note_memory(std::span<const Block> blocks, std::span<Value> leaves, Arena& arena) {
  const auto tensor_of = [&](const Block& block) -> const Tensor& {
    return leaves[block.leaf].as_tensor();
  };
  const auto is_twin = [&](const Block& b) { return tensor_of(b).is_same(tensor_of(blocks[0])); };
  if (std::ranges::all_of(blocks, is_twin)) return;
  std::size_t memory = leaves.size();
  std::int64_t alignment = 1;
  for (const Block& block : blocks) {
    memory = std::min(memory, block.leaf);
    alignment = std::max(alignment, item_size(tensor_of(block)));
  }
  const std::uintptr_t first = blocks[0].address.start;
  const std::uintptr_t origin = first - (first % static_cast<std::uintptr_t>(alignment));
  for (const Block& block : blocks) {
    const std::string entry = "view=" + std::to_string(memory) + ',' +
                              std::to_string(block.address.start - origin) + ',' +
                              std::to_string(dtype_bits(tensor_of(block).dtype()));
    leaves[block.leaf] = with_entry(leaves[block.leaf], entry, arena);
  }
}

}  // namespace

bool is_dense(Dims dims, Dims strides, std::int64_t item) {
  const AxisOrder order(dims, strides);
  std::int64_t expected = item;
  for (std::size_t nth = dims.size(); nth-- > 0;) {
    const std::size_t axis = order.axes()[nth];
    if (dims[axis] != 1 && strides[axis] != expected) return false;
    expected *= dims[axis];
  }
  return true;
}

Value with_order(const Value& value, Dims strides, Arena& arena) {
  const Tensor& tensor = value.as_tensor();
  const std::int64_t item = item_size(tensor);
  if (has_row_major_strides(tensor.dims(), strides, item) || tensor.byte_size() == 0 ||
      !is_dense(tensor.dims(), strides, item)) {
    return value;
  }
  const AxisOrder order(tensor.dims(), strides);
  if (std::ranges::is_sorted(order.axes())) return value;
  std::string entry = "order=";
  for (const std::size_t axis : order.axes()) entry += std::to_string(axis) + ',';
  entry.pop_back();
  return with_entry(value, entry, arena);
}

void note_views(std::span<Value> leaves, const Addresses& deferred, Arena& arena) {
  const std::vector<Block> blocks = blocks_by_address(leaves, deferred);
  for (auto first = blocks.begin(); first != blocks.end();) {
    auto last = first + 1;
    for (std::uintptr_t end = first->end; last != blocks.end(); ++last) {
      if (last->address.device != first->address.device || last->address.start >= end) break;
      end = std::max(end, last->end);
    }
    if (last - first > 1) note_memory({first, last}, leaves, arena);
    first = last;
  }
}

}  // namespace nestbuf::python::values
