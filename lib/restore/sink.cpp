#include "restore/sink.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

namespace nestbuf::detail {
namespace {

template <std::size_t kItem>
void spread_row(std::byte* out, const std::byte* in, std::int64_t count, std::int64_t stride) {
  for (std::int64_t i = 0; i < count; ++i, in += kItem) std::memcpy(out + (i * stride), in, kItem);
}

// Of an element of a strided tensor, by its row-major index.
std::byte* address_of(const Tensor& tensor, std::int64_t index) {
  auto* address = static_cast<std::byte*>(const_cast<void*>(tensor.data()));
  const auto dims = tensor.dims();
  for (std::size_t axis = dims.size(); axis-- > 0; index /= dims[axis]) {
    address += index % dims[axis] * tensor.strides()[axis];
  }
  return address;
}

void scatter(const Tensor& tensor, std::int64_t first, std::int64_t count, const std::byte* in) {
  constexpr std::array kSpreaders = {spread_row<1>, spread_row<2>, spread_row<4>, spread_row<8>,
                                     spread_row<16>};
  const unsigned item = dtype_bits(tensor.dtype()) / 8;
  const auto spread = kSpreaders[static_cast<std::size_t>(std::countr_zero(item))];
  const auto dims = tensor.dims();
  for (const std::int64_t end = first + count; first < end;) {
    std::byte* const out = address_of(tensor, first);
    const std::int64_t run = std::min(end - first, dims.back() - (first % dims.back()));
    spread(out, in, run, tensor.strides().back());
    first += run;
    in += run * item;
  }
}

}  // namespace

Footprint footprint_of(const Tensor& tensor) noexcept {
  const auto first = reinterpret_cast<std::uintptr_t>(tensor.data());
  if (tensor.is_contiguous()) return {first, first + tensor.byte_size()};
  Footprint footprint = {first, first + (dtype_bits(tensor.dtype()) / 8)};
  for (std::size_t axis = 0; axis < tensor.strides().size(); ++axis) {
    const std::int64_t reach = (tensor.dims()[axis] - 1) * tensor.strides()[axis];
    (reach < 0 ? footprint.begin : footprint.end) += static_cast<std::uintptr_t>(reach);
  }
  return footprint;
}

bool may_overlap_itself(const Tensor& tensor) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;  // The size of its stride, and its dim.
  for (std::size_t axis = 0; axis < tensor.strides().size(); ++axis) {
    const std::int64_t dim = tensor.dims()[axis];
    if (dim > 1) axes.emplace_back(std::abs(tensor.strides()[axis]), dim);
  }
  std::ranges::sort(axes);
  std::int64_t reach = dtype_bits(tensor.dtype()) / 8;
  for (const auto& [stride, dim] : axes) {
    if (stride < reach) return true;
    reach += stride * (dim - 1);
  }
  return false;
}

bool are_lanes(std::span<const Tensor* const> tensors) {
  const auto row_stride = [](const Tensor* tensor) {
    return tensor->strides().empty() || tensor->dims()[0] < 2 ? 0 : tensor->strides()[0];
  };
  const std::int64_t stride = row_stride(tensors.front());
  const auto differs = [&](const Tensor* tensor) { return row_stride(tensor) != stride; };
  if (stride <= 0 || std::ranges::any_of(tensors, differs)) return false;
  std::vector<bool> taken(static_cast<std::size_t>(stride));  // By address modulo the stride.
  for (const Tensor* const tensor : tensors) {
    const auto row_size = static_cast<std::int64_t>(tensor->size()) / tensor->dims()[0];
    for (std::int64_t element = 0; element < row_size; ++element) {
      const auto address = reinterpret_cast<std::uintptr_t>(address_of(*tensor, element));
      for (unsigned byte = 0; byte < dtype_bits(tensor->dtype()) / 8; ++byte) {
        const std::size_t place = (address + byte) % taken.size();
        if (taken[place]) return false;
        taken[place] = true;
      }
    }
  }
  return true;
}

void MemorySink::write(const Tensor& source, const Piece& piece) const {
  const auto [offset, size, staging] = piece;
  if (tensor_->is_contiguous()) {
    source.read(offset, tensor_->values<std::byte>().subspan(offset, size));
    return;
  }
  source.read(offset, {staging, size});
  const unsigned item = dtype_bits(tensor_->dtype()) / 8;
  scatter(*tensor_, static_cast<std::int64_t>(offset / item),
          static_cast<std::int64_t>(size / item), staging);
}

}  // namespace nestbuf::detail
