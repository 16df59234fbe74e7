#include "manager/slices.hpp"

#include <algorithm>
#include <array>
#include <random>

#include "core/parallel.hpp"
#include "hash/chunks.hpp"
#include "nestbuf/limits.hpp"

namespace nestbuf::detail {
namespace {

// A box that is not empty within a row-major tensor, with the last dim of both counted in bytes.
class ByteBox {
 public:
  ByteBox(DType dtype, Dims offsets, Dims dims, Dims whole) noexcept
      : rank_(std::max<std::size_t>(dims.size(), 1)) {
    const std::uint64_t bits = dtype_bits(dtype);
    if (dims.empty()) {
      size_ = run_size_ = bits / 8;
      axes_[0] = {0, size_, 1, 1};
    }
    std::uint64_t whole_size = 1;
    for (std::size_t i = dims.size(); i-- > 0;) {
      const auto scaled = [&](std::int64_t number) {
        const auto n = static_cast<std::uint64_t>(number);
        return i + 1 < rank_ ? n : (n / 8 * bits) + (n % 8 * bits / 8);
      };
      axes_[i] = {scaled(offsets[i]), scaled(dims[i]), size_, whole_size};
      if (size_ == whole_size) run_size_ *= axes_[i].size;
      size_ *= axes_[i].size;
      whole_size *= scaled(whole[i]);
    }
  }

  // How many of the box's bytes come before this byte of the tensor.
  [[nodiscard]] std::uint64_t count_before(std::uint64_t place) const noexcept {
    std::uint64_t count = 0;
    for (const Axis& axis : std::span(axes_).first(rank_)) {
      const std::uint64_t index = place / axis.whole_stride;
      if (index < axis.start) break;
      count += std::min(index - axis.start, axis.size) * axis.stride;
      if (index - axis.start >= axis.size) break;
      place %= axis.whole_stride;
    }
    return count;
  }

  // Where this byte of the box is in the tensor.
  [[nodiscard]] std::uint64_t place_of(std::uint64_t byte) const noexcept {
    std::uint64_t place = 0;
    for (const Axis& axis : std::span(axes_).first(rank_)) {
      place += (axis.start + (byte / axis.stride)) * axis.whole_stride;
      byte %= axis.stride;
    }
    return place;
  }

  [[nodiscard]] std::uint64_t size() const noexcept { return size_; }
  // How many of the box's bytes, from this one on, are adjacent in the tensor.
  [[nodiscard]] std::uint64_t run_from(std::uint64_t byte) const noexcept {
    return run_size_ - (byte % run_size_);
  }

 private:
  struct Axis {
    std::uint64_t start;
    std::uint64_t size;
    std::uint64_t stride;
    std::uint64_t whole_stride;
  };

  std::size_t rank_;
  std::uint64_t size_ = 1;
  std::uint64_t run_size_ = 1;
  std::array<Axis, kMaxRank> axes_;
};

// What a slice and a box have in common, as it lies in each.
struct Overlap {
  ByteBox in_slice;
  ByteBox in_box;
};

bool meet(const Slice& slice, const Box& box) noexcept {
  for (std::size_t i = 0; i < slice.dims.size(); ++i) {
    if (std::max(slice.offsets[i], box.offsets[i]) >=
        std::min(slice.offsets[i] + slice.dims[i], box.offsets[i] + box.out->dims()[i])) {
      return false;
    }
  }
  return true;
}

Overlap overlap_of(const Slice& slice, const Box& box) noexcept {
  std::array<std::int64_t, kMaxRank> in_slice{};
  std::array<std::int64_t, kMaxRank> in_box{};
  std::array<std::int64_t, kMaxRank> sizes{};
  for (std::size_t i = 0; i < slice.dims.size(); ++i) {
    const std::int64_t start = std::max(slice.offsets[i], box.offsets[i]);
    in_slice[i] = start - slice.offsets[i];
    in_box[i] = start - box.offsets[i];
    sizes[i] = std::min(slice.dims[i] - in_slice[i], box.out->dims()[i] - in_box[i]);
  }
  const Dims dims = std::span(sizes).first(slice.dims.size());
  return {{box.out->dtype(), in_slice, dims, slice.dims},
          {box.out->dtype(), in_box, dims, box.out->dims()}};
}

// Adjacent chunks of a slice that a box needs. The last may end before `end`.
struct Piece {
  const Box* box;
  const Slice* slice;
  std::uint64_t start;
  std::uint64_t end;
  std::uint64_t bytes_done;  // Of all boxes, once this piece is.
};

std::vector<Piece> pieces_of(std::span<const Box> boxes, std::size_t piece_size) {
  std::vector<Piece> pieces;
  std::uint64_t done = 0;
  for (const Box& box : boxes) {
    for (const Slice& slice : box.slices) {
      if (!meet(slice, box)) continue;
      const ByteBox wanted = overlap_of(slice, box).in_slice;
      for (std::uint64_t next = 0; next < wanted.size();) {
        const std::uint64_t start = wanted.place_of(next) / kChunkSize * kChunkSize;
        std::uint64_t end = start;
        do {
          end += kChunkSize;
          next = wanted.count_before(end);
        } while (end - start < piece_size && wanted.count_before(end + kChunkSize) > next);
        pieces.push_back({&box, &slice, start, end, done + next});
      }
      done += wanted.size();
    }
  }
  return pieces;
}

void fill_piece(const Piece& piece, const Tensor& stored, std::vector<std::byte>& staging) {
  const std::size_t size = std::min(piece.end, stored.byte_size()) - piece.start;
  const auto stage = [&] {
    if (staging.size() < size) staging.resize(size);
    stored.read(piece.start, std::span(staging).first(size));
  };
  if (!piece.box->out->is_writable()) {
    stage();
    return;
  }
  const auto [in_slice, in_box] = overlap_of(*piece.slice, *piece.box);
  const std::span<std::byte> out = piece.box->out->values<std::byte>();
  std::uint64_t next = in_slice.count_before(piece.start);
  const std::uint64_t end = in_slice.count_before(piece.start + size);
  if (end - next == size && in_box.run_from(next) >= size) {
    stored.read(piece.start, out.subspan(in_box.place_of(next), size));
    return;
  }
  stage();
  while (next < end) {
    const std::size_t run = std::min({end - next, in_slice.run_from(next), in_box.run_from(next)});
    std::copy_n(&staging[in_slice.place_of(next) - piece.start], run, &out[in_box.place_of(next)]);
    next += run;
  }
}

}  // namespace

bool lies_within(Dims offsets, Dims dims, Dims whole) noexcept {
  if (offsets.size() != whole.size() || dims.size() != whole.size()) return false;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    if (offsets[i] < 0 || dims[i] < 0 || dims[i] > whole[i] - offsets[i]) return false;
  }
  return true;
}

bool has_whole_bytes(DType dtype, Dims offsets, Dims dims) noexcept {
  const auto is_whole = [&](std::int64_t count) {
    return static_cast<std::uint64_t>(count) * dtype_bits(dtype) % 8 == 0;
  };
  return dims.empty() ? is_whole(1) : is_whole(offsets.back()) && is_whole(dims.back());
}

// Give each coordinate of each axis a variable, and each box the product over the axes of (end -
// start). Products add up as boxes do, so the slices tile exactly when their sum is the product of
// the whole. That is tested at a random point modulo a prime, and errs with a chance below 2^-54.
bool tile_exactly(std::span<const Slice> slices, std::span<const std::int64_t> dims) {
  if (slices.size() == 1) return std::ranges::equal(slices.front().dims, dims);
  constexpr std::uint64_t kPrime = (std::uint64_t{1} << 61) - 1;
  static const std::uint64_t kSeed = [] {
    std::random_device random;
    return std::uint64_t{random()} << 32 | random();
  }();
  const auto variable = [](std::size_t axis, std::int64_t coordinate) {
    const std::array<std::uint64_t, 3> name = {kSeed, axis, static_cast<std::uint64_t>(coordinate)};
    return hash_of(std::as_bytes(std::span(name))).low % kPrime;
  };
  const auto product = [&](std::span<const std::int64_t> starts, Dims sizes) {
    __uint128_t result = 1;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      result *= kPrime + variable(i, starts[i] + sizes[i]) - variable(i, starts[i]);
      result %= kPrime;
    }
    return static_cast<std::uint64_t>(result);
  };
  std::uint64_t sum = 0;
  for (const Slice& slice : slices) sum = (sum + product(slice.offsets, slice.dims)) % kPrime;
  return sum == product(std::array<std::int64_t, kMaxRank>{}, dims);
}

void plan_boxes(std::span<const Box> boxes, const StoredSlice& stored, Prefetch& plan) {
  for (const Piece& piece : pieces_of(boxes, kChunkSize)) {
    const Tensor slice = stored(*piece.slice);
    plan.add(slice, piece.start, std::min(piece.end, slice.byte_size()) - piece.start);
  }
}

void fill_boxes(std::span<const Box> boxes, const StoredSlice& stored, std::size_t piece_size,
                const LoadOptions& options) {
  const std::vector<Piece> pieces = pieces_of(boxes, piece_size);
  if (pieces.empty()) return;
  const std::uint64_t total = pieces.back().bytes_done;
  const unsigned workers = worker_count(options.threads, total);
  std::vector<std::vector<std::byte>> staging(workers);
  Prefetch prefetch;
  if (remote_source(stored(*pieces.front().slice)) != nullptr) {
    plan_boxes(boxes, stored, prefetch);
    prefetch.start();
  }
  parallel_for(pieces.size(), workers, [&](std::size_t index, unsigned worker) {
    const Piece& piece = pieces[index];
    fill_piece(piece, stored(*piece.slice), staging[worker]);
    if (worker == 0 && options.progress) options.progress(piece.bytes_done, total);
  });
  if (options.progress) options.progress(total, total);
}

// A slice's bytes are in the tensor's order, so a range of the tensor is one range of each slice.
void SliceJoiner::read(std::uint64_t offset, std::span<std::byte> out) const {
  for (std::size_t nth = 0; nth < slices_.size(); ++nth) {
    const ByteBox box(whole_->dtype, slices_[nth].offsets, slices_[nth].dims, *whole_->dims);
    const std::uint64_t end = box.count_before(offset + out.size());
    for (std::uint64_t next = box.count_before(offset); next < end;) {
      const std::uint64_t start = next - (next % kChunkSize);
      const std::size_t size = std::min(kChunkSize, box.size() - start);
      const std::uint64_t stop = std::min(end, start + size);
      const auto bytes = take(nth, start, size, stop - next);
      while (next < stop) {
        const std::size_t run = std::min(stop - next, box.run_from(next));
        std::copy_n(bytes.get() + (next - start), run, &out[box.place_of(next) - offset]);
        next += run;
      }
    }
  }
}

void SliceJoiner::locate(std::uint64_t offset, std::uint64_t size,
                         std::vector<InputRange>& out) const {
  for (const Slice& slice : slices_) {
    std::uint64_t start = offset;
    std::uint64_t end = offset + size;
    if (slices_.size() > 1) {
      const ByteBox box(whole_->dtype, slice.offsets, slice.dims, *whole_->dims);
      start = box.count_before(start);
      end = box.count_before(end);
      // Of slices that lie side by side, many ranges in a row meet the same chunks.
      if (chunk_count(start) == chunk_count(end)) continue;
    }
    const Tensor stored = stored_(slice);
    if (const auto* const source = remote_source(stored)) source->locate(start, end - start, out);
  }
}

std::shared_ptr<const std::byte> SliceJoiner::take(std::size_t slice, std::uint64_t start,
                                                   std::size_t size, std::size_t used) const {
  const auto place = [&]() -> Kept& {
    kept_.resize(slices_.size());
    return kept_[slice][start / kChunkSize % 2];
  };
  const auto is_kept = [&] { return kept_count_ > 0 && place().bytes && place().start == start; };
  std::unique_lock lock(mutex_);
  if (!is_kept()) {
    lock.unlock();
    const auto fresh = allocate_buffer(size);
    stored_(slices_[slice]).read(start, {fresh.get(), size});
    if (used == size) return fresh;
    lock.lock();
    if (!is_kept()) {
      if (!place().bytes) ++kept_count_;
      place() = {start, size, fresh};
    }
  }
  Kept& kept = place();
  kept.unused -= std::min(kept.unused, used);
  if (kept.unused > 0) return kept.bytes;
  auto bytes = std::exchange(kept.bytes, nullptr);
  if (--kept_count_ == 0) kept_ = decltype(kept_)();
  return bytes;
}

}  // namespace nestbuf::detail
