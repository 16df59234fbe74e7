#include "checkpoint/payloads.hpp"

#include <algorithm>
#include <vector>

#include "checkpoint/loading.hpp"
#include "checkpoint/stored_source.hpp"
#include "checkpoint/unpack.hpp"

namespace nestbuf::detail {
namespace {

// Chunks that are adjacent in the file.
using Run = std::span<const Chunk>;

std::size_t run_size(const Archive& archive, Run run) noexcept {
  return archive.offset_of(run.back()) + padded(run.back().size) - archive.offset_of(run.front());
}

ChunkList chunks_of(const Archive& archive, PayloadIds payloads, std::size_t batch_size) {
  ChunkList chunks(std::pmr::new_delete_resource(), batch_size);
  for (const std::uint32_t payload : payloads) chunks.add(payload, archive.size_of(payload));
  return chunks;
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

// A chunk at a time stays in the processor's cache between the read and the hash.
std::size_t staged_read_size(const Archive& archive) noexcept {
  constexpr std::size_t kLargestRead = std::size_t{16} << 20;
  return std::clamp(archive.input().batch_size(), kChunkSize, kLargestRead);
}

class PayloadSource final : public StoredSource {
 public:
  PayloadSource(const Archive& archive, std::uint32_t payload)
      : archive_(&archive), payload_(payload) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (detail::is_remote(archive_->input()) && offset % kChunkSize == 0 &&
        out.size() >= kChunkSize) {
      std::vector<Chunk> run;
      for (; out.size() >= (run.size() + 1) * kChunkSize; offset += kChunkSize) {
        run.push_back({payload_, kChunkSize, offset});
      }
      read_into(run, out.data());
      out = out.subspan(run.size() * kChunkSize);
    }
    while (!out.empty()) {
      const std::size_t skip = offset % kChunkSize;
      const std::uint64_t start = offset - skip;
      const std::size_t size = std::min(kChunkSize, archive_->size_of(payload_) - start);
      const Chunk chunk = {payload_, static_cast<std::uint32_t>(size), start};
      const std::size_t wanted = std::min(out.size(), size - skip);
      const auto staging = wanted == padded(size) ? nullptr : allocate_buffer(padded(size));
      read_into({&chunk, 1}, staging ? staging.get() : out.data());
      if (staging) std::copy_n(staging.get() + skip, wanted, out.begin());
      offset += wanted;
      out = out.subspan(wanted);
    }
  }

  [[nodiscard]] std::optional<Digest> digest() const override {
    return join_digests(archive_->digests_of(payload_));
  }

  [[nodiscard]] bool is_remote() const override {
    return detail::is_remote(archive_->input()) ||
           (base() != nullptr && remote_source(*base()) != nullptr);
  }

  void locate(std::uint64_t offset, std::uint64_t size,
              std::vector<InputRange>& out) const override {
    const LocatedSource* const in_base = base() != nullptr ? remote_source(*base()) : nullptr;
    for (std::uint64_t at = offset - (offset % kChunkSize); at < offset + size; at += kChunkSize) {
      const std::size_t length = std::min(kChunkSize, archive_->size_of(payload_) - at);
      const Chunk chunk = {payload_, static_cast<std::uint32_t>(length), at};
      if (archive_->manifest().has_codecs) {
        const StoredChunk& stored = archive_->entry_of(chunk);
        out.push_back({&archive_->input(), stored.offset, stored.size});
      } else {
        out.push_back({&archive_->input(), archive_->offset_of(chunk), padded(length)});
      }
      if (in_base != nullptr) in_base->locate(at, length, out);
    }
  }

  [[nodiscard]] bool is_verbatim() const override { return !archive_->manifest().has_codecs; }

  [[nodiscard]] StoredForm form() const override {
    const Manifest& manifest = archive_->manifest();
    const std::uint64_t size = archive_->size_of(payload_);
    if (!manifest.has_codecs || size == 0) return {size, manifest.has_codecs};
    const auto stored =
        manifest.stored_chunks.subspan(manifest.payloads[payload_].first_chunk, chunk_count(size));
    return {stored.back().offset + stored.back().size - stored.front().offset, true};
  }
  [[nodiscard]] bool needs_base() const noexcept override { return archive_->needs_base(payload_); }
  [[nodiscard]] const Tensor* base() const noexcept override { return archive_->base_of(payload_); }
  [[nodiscard]] bool lies_in(const Digest& file) const override {
    return archive_->digest() == file;
  }

 private:
  void read_into(Run run, std::byte* out) const {
    if (archive_->manifest().has_codecs) {
      unpack_chunks(*archive_, run, SIZE_MAX,
                    [&](const Chunk& chunk) { return out + (chunk.offset - run.front().offset); });
    } else {
      read_run(*archive_, run, out, archive_->options().verify);
    }
  }

  const Archive* archive_;
  std::uint32_t payload_;
};

// The sources of many tensors, in one allocation that each of them keeps alive.
struct PayloadSources {
  PayloadSources(std::shared_ptr<const Archive> from, PayloadIds payloads)
      : archive(std::move(from)) {
    each.reserve(payloads.size());
    for (const std::uint32_t payload : payloads) each.emplace_back(*archive, payload);
  }

  std::shared_ptr<const Archive> archive;
  std::vector<PayloadSource> each;
};

Tensor deferred_tensor(const std::shared_ptr<const PayloadSources>& sources, std::size_t nth,
                       std::uint32_t payload) {
  const Manifest& manifest = sources->archive->manifest();
  const Shape& shape = manifest.shapes[manifest.payloads[payload].shape];
  return {std::shared_ptr<const TensorSource>(sources, &sources->each[nth]), shape.dtype,
          manifest.dims_of(shape)};
}

}  // namespace

void verify_payloads(const Archive& archive, PayloadIds payloads) {
  const auto verify = [&](Run run) {
    const std::size_t size = run_size(archive, run);
    const auto window = window_of(archive.input(), archive.offset_of(run.front()));
    if (window) {
      check_run(archive, run, window.get(), true);
    } else {
      read_run(archive, run, allocate_buffer(size).get(), true);
    }
  };
  const std::size_t batch_size = staged_read_size(archive);
  const auto breaks = [&](const Chunk& a, const Chunk& b) {
    return archive.offset_of(a) + padded(a.size) != archive.offset_of(b);
  };
  const ChunkList chunks = chunks_of(archive, payloads, batch_size);
  if (archive.manifest().has_codecs) {
    unpack_batches(archive, chunks, batch_size);
    return;
  }
  for_each_batch(archive.input(), chunks, archive.options(), [&](std::span<const Chunk> rest) {
    while (!rest.empty()) {
      const auto before = std::ranges::adjacent_find(rest, breaks) - rest.begin();
      const std::size_t count = std::min(static_cast<std::size_t>(before) + 1, rest.size());
      verify(rest.first(count));
      rest = rest.subspan(count);
    }
  });
}

std::span<const Tensor> load_payloads(const Archive& archive, PayloadIds payloads, Arena& arena) {
  // Only its base vouches for the size of a delta's tensor.
  for (const std::uint32_t payload : payloads) {
    if (archive.needs_base(payload)) archive.expect_base(payload);
  }
  const std::span<const Tensor> tensors = allocate_tensors(
      payloads.size(), [&](std::size_t i) { return archive.size_of(payloads[i]); },
      [&](std::size_t i, const std::shared_ptr<std::byte>& memory, std::uint64_t offset) {
        return tensor_at(archive, payloads[i], memory, offset);
      },
      arena);
  const auto place_of = [&](const Chunk& chunk) {
    return tensors[position_of(payloads, chunk.tensor)].values<std::byte>().data() + chunk.offset;
  };
  const ChunkList chunks = chunks_of(archive, payloads, load_batch_size(archive.input()));
  if (archive.manifest().has_codecs) {
    unpack_batches(archive, chunks, staged_read_size(archive), place_of);
    return tensors;
  }
  for_each_batch(archive.input(), chunks, archive.options(), [&](std::span<const Chunk> batch) {
    std::vector<Input::Range> ranges;
    for (const Chunk& chunk : batch) {
      add_range(ranges, {archive.offset_of(chunk), {place_of(chunk), padded(chunk.size)}});
    }
    archive.input().read(ranges);
    for (const Chunk& chunk : batch)
      archive.check(chunk, place_of(chunk), archive.options().verify);
  });
  return tensors;
}

std::span<const Tensor> map_payloads(const Archive& archive, PayloadIds payloads, Arena& arena) {
  if (payloads.empty()) return {};
  if (archive.manifest().has_codecs) return load_payloads(archive, payloads, arena);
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

std::shared_ptr<const TensorSource> payload_source(const Archive& archive, std::uint32_t payload) {
  return std::make_shared<const PayloadSource>(archive, payload);
}

Tensor defer_payload(const std::shared_ptr<const Archive>& archive, std::uint32_t payload) {
  return deferred_tensor(std::make_shared<const PayloadSources>(archive, PayloadIds(&payload, 1)),
                         0, payload);
}

std::span<const Tensor> defer_payloads(const std::shared_ptr<const Archive>& archive,
                                       PayloadIds payloads, Arena& arena) {
  const auto sources = std::make_shared<const PayloadSources>(archive, payloads);
  return arena.generate<Tensor>(
      payloads.size(), [&](std::size_t i) { return deferred_tensor(sources, i, payloads[i]); });
}

}  // namespace nestbuf::detail
