#include "checkpoint/payloads.hpp"

#include <algorithm>
#include <array>

#include "core/parallel.hpp"

namespace nestbuf::detail {
namespace {

// Tensors share an allocation, a segment, since that is faster: large ones get huge pages. A tensor
// that is kept holds on to its whole segment, so it shares only with tensors of its own class.
struct SizeClass {
  std::uint64_t largest_tensor;
  std::uint64_t segment_size;  // A segment ends with the tensor that takes it to this size.
};
constexpr std::array<SizeClass, 4> kSizeClasses = {
    {{256, 64 << 10}, {256 << 10, 2 << 20}, {8 << 20, 8 << 20}, {UINT64_MAX, 0}}};

using Run = std::span<const Chunk>;

std::size_t run_size(const Archive& archive, Run run) noexcept {
  return archive.offset_of(run.back()) + padded(run.back().size) - archive.offset_of(run.front());
}

// Calls `job`, on several threads, for runs of chunks that are adjacent in the file and for which
// `joins` holds pair by pair.
template <class Joins, class Job>
void for_each_run(const Archive& archive, PayloadIds payloads, std::size_t batch_size, Joins joins,
                  Job job) {
  ChunkList chunks(std::pmr::new_delete_resource(), batch_size);
  for (const std::uint32_t payload : payloads) chunks.add(payload, archive.size_of(payload));
  if (chunks.size() == 0) return;
  const LoadOptions& options = archive.options();
  const auto breaks = [&](const Chunk& a, const Chunk& b) {
    return archive.offset_of(a) + padded(a.size) != archive.offset_of(b) || !joins(a, b);
  };
  const auto work = [&](std::size_t batch, unsigned worker) {
    for (Run rest = chunks.chunks(batch); !rest.empty();) {
      const auto before = std::ranges::adjacent_find(rest, breaks) - rest.begin();
      const std::size_t count = std::min(static_cast<std::size_t>(before) + 1, rest.size());
      job(rest.first(count));
      rest = rest.subspan(count);
    }
    if (worker == 0 && options.progress) {
      options.progress(chunks.batches()[batch].bytes_done, chunks.bytes());
    }
  };
  parallel_for(chunks.batches().size(), worker_count(options.threads, chunks.bytes()), work);
  if (options.progress) options.progress(chunks.bytes(), chunks.bytes());
}

void check_run(const Archive& archive, Run run, const std::byte* bytes, bool verify) {
  for (const Chunk& chunk : run) {
    archive.check(chunk, bytes, verify);
    bytes += padded(chunk.size);
  }
}

void read_run(const Archive& archive, Run run, std::byte* out, bool verify) {
  archive.input().read(archive.offset_of(run.front()), {out, run_size(archive, run)});
  check_run(archive, run, out, verify);
}

Tensor tensor_at(const Archive& archive, std::uint32_t payload,
                 const std::shared_ptr<std::byte>& memory, std::uint64_t offset) {
  const Shape& shape = archive.manifest().shapes[archive.manifest().payloads[payload].shape];
  return {memory.get() + offset, shape.dtype, archive.manifest().dims_of(shape), {}, memory};
}

// Tensors with room for their padding, but not yet read. Those of one segment lie in it in the
// order of the file.
std::span<const Tensor> allocate_tensors(const Archive& archive, PayloadIds payloads,
                                         Arena& arena) {
  struct Segment {
    std::shared_ptr<std::byte> memory;
    std::size_t end = 0;  // Among the payloads.
    std::uint64_t used = 0;
  };
  const auto size_at = [&](std::size_t i) { return padded(archive.size_of(payloads[i])); };
  const auto class_of = [](std::uint64_t size) {
    std::size_t number = 0;
    while (size > kSizeClasses[number].largest_tensor) ++number;
    return number;
  };
  std::array<Segment, kSizeClasses.size()> segments;
  return arena.generate<Tensor>(payloads.size(), [&](std::size_t i) {
    const std::uint64_t size = size_at(i);
    const std::size_t number = class_of(size);
    Segment& segment = segments[number];
    if (i >= segment.end) {
      std::uint64_t total = size;
      std::size_t end = i + 1;
      for (; end < payloads.size() && total < kSizeClasses[number].segment_size; ++end) {
        if (const std::uint64_t next = size_at(end); class_of(next) == number) total += next;
      }
      segment = {allocate_buffer(total), end, 0};
    }
    return tensor_at(archive, payloads[i], segment.memory,
                     std::exchange(segment.used, segment.used + size));
  });
}

class PayloadSource final : public TensorSource {
 public:
  PayloadSource(std::shared_ptr<const Archive> archive, std::uint32_t payload)
      : archive_(std::move(archive)), payload_(payload) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    while (!out.empty()) {
      const std::size_t skip = offset % kChunkSize;
      const std::uint64_t start = offset - skip;
      const std::size_t size = std::min(kChunkSize, archive_->size_of(payload_) - start);
      const Chunk chunk = {payload_, static_cast<std::uint32_t>(size), start};
      const std::size_t wanted = std::min(out.size(), size - skip);
      const auto staging = wanted == padded(size) ? nullptr : allocate_buffer(padded(size));
      read_run(*archive_, {&chunk, 1}, staging ? staging.get() : out.data(),
               archive_->options().verify);
      if (staging) std::copy_n(staging.get() + skip, wanted, out.begin());
      offset += wanted;
      out = out.subspan(wanted);
    }
  }

  [[nodiscard]] std::optional<Digest> digest() const override {
    return join_digests(archive_->digests_of(payload_));
  }

 private:
  std::shared_ptr<const Archive> archive_;
  std::uint32_t payload_;
};

}  // namespace

void verify_payloads(const Archive& archive, PayloadIds payloads) {
  const auto verify = [&](Run run) {
    const std::size_t size = run_size(archive, run);
    const auto window = archive.input().window(archive.offset_of(run.front()), size);
    if (window) {
      check_run(archive, run, window.get(), true);
    } else {
      read_run(archive, run, allocate_buffer(size).get(), true);
    }
  };
  // A chunk at a time stays in the processor's cache between the read and the hash.
  constexpr std::size_t kLargestRead = std::size_t{16} << 20;
  const std::size_t batch_size = std::clamp(archive.input().batch_size(), kChunkSize, kLargestRead);
  for_each_run(
      archive, payloads, batch_size, [](const Chunk&, const Chunk&) { return true; }, verify);
}

std::span<const Tensor> load_payloads(const Archive& archive, PayloadIds payloads, Arena& arena) {
  // Two threads that first touch one huge page would both clear it.
  constexpr std::size_t kBatchSize = std::size_t{4} << 20;
  const std::span<const Tensor> tensors = allocate_tensors(archive, payloads, arena);
  const auto tensor_of = [&](const Chunk& chunk) -> const Tensor& {
    return tensors[position_of(payloads, chunk.tensor)];
  };
  const auto place_of = [&](const Chunk& chunk) {
    return tensor_of(chunk).values<std::byte>().data() + chunk.offset;
  };
  // Neighbours in different segments are read together and then copied apart, if that costs less
  // than another read. Tensors join only within one stretch of the file, which bounds the copy.
  const bool reads_are_dear = archive.input().batch_size() > 0;
  const int stretch_bits = reads_are_dear ? 25 : 20;
  const std::uint64_t largest_copied = reads_are_dear ? 32 << 20 : 16 << 10;
  const auto joins = [&](const Chunk& a, const Chunk& b) {
    if (a.tensor == b.tensor) return true;
    if (archive.offset_of(a) >> stretch_bits != archive.offset_of(b) >> stretch_bits) return false;
    return std::max(archive.size_of(a.tensor), archive.size_of(b.tensor)) <= largest_copied ||
           tensor_of(a).owner() == tensor_of(b).owner();
  };
  const std::size_t batch_size = std::max(kBatchSize, archive.input().batch_size());
  for_each_run(archive, payloads, batch_size, joins, [&](Run run) {
    const std::size_t size = run_size(archive, run);
    // If its ends are in one segment and as far apart as in the file, all of the run is there.
    if (tensor_of(run.front()).owner() == tensor_of(run.back()).owner() &&
        place_of(run.back()) + padded(run.back().size) - place_of(run.front()) ==
            static_cast<std::ptrdiff_t>(size)) {
      read_run(archive, run, place_of(run.front()), archive.options().verify);
      return;
    }
    const std::shared_ptr<std::byte> staging = allocate_buffer(size);
    read_run(archive, run, staging.get(), archive.options().verify);
    const std::byte* bytes = staging.get();
    for (const Chunk& chunk : run) {
      std::copy_n(bytes, chunk.size, place_of(chunk));
      bytes += padded(chunk.size);
    }
  });
  return tensors;
}

std::span<const Tensor> map_payloads(const Archive& archive, PayloadIds payloads, Arena& arena) {
  if (payloads.empty()) return {};
  Archive::Mapping& mapping = archive.mapping();
  if (!mapping.bytes) return load_payloads(archive, payloads, arena);
  if (archive.options().verify) {
    // From the file, not from the shared mapping, which earlier results may have written to.
    std::vector<std::uint32_t> fresh;
    std::ranges::copy_if(payloads, std::back_inserter(fresh),
                         [&](std::uint32_t payload) { return !mapping.verified[payload]; });
    verify_payloads(archive, fresh);
    for (const std::uint32_t payload : fresh) mapping.verified[payload] = true;
  }
  return arena.generate<Tensor>(payloads.size(), [&](std::size_t i) {
    return tensor_at(archive, payloads[i], mapping.bytes,
                     archive.manifest().payloads[payloads[i]].offset);
  });
}

std::span<const Tensor> defer_payloads(const std::shared_ptr<const Archive>& archive,
                                       PayloadIds payloads, Arena& arena) {
  const Manifest& manifest = archive->manifest();
  return arena.generate<Tensor>(payloads.size(), [&](std::size_t i) {
    const Shape& shape = manifest.shapes[manifest.payloads[payloads[i]].shape];
    const std::shared_ptr<const TensorSource> source =
        std::make_shared<PayloadSource>(archive, payloads[i]);
    return Tensor(source, shape.dtype, manifest.dims_of(shape));
  });
}

}  // namespace nestbuf::detail
