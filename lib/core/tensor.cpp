#include "nestbuf/tensor.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/buffer.hpp"
#include "core/describe.hpp"
#include "core/gather.hpp"
#include "core/shape.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf {
namespace {

std::uint64_t checked_byte_size(DType dtype, Dims dims) {
  detail::check_rank(dims.size());
  const detail::Extent extent = detail::extent_of(dtype, dims);
  if (extent.fault != nullptr) throw UsageError(std::string("bad tensor: ") + extent.fault);
  return extent.bytes;
}

bool is_row_major(Dims dims, Dims strides, std::int64_t item_size) {
  std::int64_t expected = item_size;
  for (std::size_t axis = strides.size(); axis-- > 0; expected *= dims[axis]) {
    if (dims[axis] != 1 && strides[axis] != expected) return false;
  }
  return true;
}

// None if the layout is row-major.
Dims strides_to_keep(DType dtype, Dims dims, Dims strides, std::uint64_t byte_size) {
  if (strides.empty()) return {};
  if (strides.size() != dims.size()) throw UsageError("bad tensor: it needs one stride per dim");
  if (dtype_bits(dtype) < 8) throw UsageError("bad tensor: a packed dtype cannot have strides");
  return byte_size == 0 || is_row_major(dims, strides, dtype_bits(dtype) / 8) ? Dims() : strides;
}

Tensor allocate(DType dtype, Dims dims) {
  const std::shared_ptr<std::byte> buffer = detail::allocate_buffer(checked_byte_size(dtype, dims));
  return {buffer.get(), dtype, dims, {}, buffer};
}

}  // namespace

TensorSource::~TensorSource() = default;

Tensor::Tensor(const void* data, DType dtype, Dims dims, Dims strides,
               std::shared_ptr<const void> owner)
    : address_(data),
      byte_size_(checked_byte_size(dtype, dims)),
      owner_(std::move(owner)),
      shape_(dims, strides_to_keep(dtype, dims, strides, byte_size_)),
      dtype_(dtype) {
  if (data == nullptr && byte_size_ > 0) throw UsageError("bad tensor: its data is null");
}

Tensor::Tensor(void* data, DType dtype, Dims dims, Dims strides, std::shared_ptr<const void> owner)
    : Tensor(static_cast<const void*>(data), dtype, dims, strides, std::move(owner)) {
  writable_ = true;
}

Tensor::Tensor(std::shared_ptr<const TensorSource> source, DType dtype, Dims dims)
    : Tensor(static_cast<const void*>(source.get()), dtype, dims) {
  owner_ = std::move(source);
  deferred_ = true;
}

Tensor Tensor::zeros(DType dtype, Dims dims) {
  Tensor tensor = allocate(dtype, dims);
  std::ranges::fill(tensor.values<std::byte>(), std::byte{0});
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy = allocate(dtype_, dims());
  read(0, copy.values<std::byte>());
  return copy;
}

std::uint64_t Tensor::size() const noexcept {
  return std::accumulate(dims().begin(), dims().end(), std::uint64_t{1}, std::multiplies<>());
}

void Tensor::read(std::uint64_t offset, std::span<std::byte> out) const {
  if (offset > byte_size_ || out.size() > byte_size_ - offset) {
    throw UsageError("cannot read past the end of a tensor");
  }
  if (out.empty()) return;
  if (deferred_) {
    source()->read(offset, out);
  } else if (shape_.has_strides()) {
    detail::gather(*this, offset, out);
  } else {
    std::copy_n(static_cast<const std::byte*>(address_) + offset, out.size(), out.begin());
  }
}

bool Tensor::is_same(const Tensor& other) const noexcept {
  return address_ == other.address_ && dtype_ == other.dtype_ && deferred_ == other.deferred_ &&
         std::ranges::equal(dims(), other.dims()) && std::ranges::equal(strides(), other.strides());
}

void Tensor::check_size(std::size_t elements) const {
  if (elements == size()) return;
  throw UsageError("bad tensor: dims " + detail::format_dims(dims()) + " need " +
                   std::to_string(size()) + " elements, not " + std::to_string(elements));
}

void* Tensor::checked_data(DType wanted, std::size_t alignment, bool write) const {
  if (wanted != dtype_) {
    throw UsageError("the tensor holds " + std::string(dtype_name(dtype_)) + ", not " +
                     std::string(dtype_name(wanted)));
  }
  if (!is_contiguous() || reinterpret_cast<std::uintptr_t>(address_) % alignment != 0) {
    throw UsageError("the tensor is strided, misaligned or deferred: clone() it, or use read()");
  }
  if (write && !writable_) throw UsageError("the tensor is read-only: ask for const elements");
  return const_cast<void*>(address_);
}

}  // namespace nestbuf
