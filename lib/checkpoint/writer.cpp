#include "checkpoint/writer.hpp"

#include <strings.h>

#include <algorithm>
#include <atomic>
#include <optional>
#include <vector>

#include "checkpoint/block_sink.hpp"
#include "checkpoint/budget.hpp"
#include "checkpoint/envelope.hpp"
#include "checkpoint/file_kind.hpp"
#include "checkpoint/pipeline.hpp"
#include "checkpoint/stored_descriptor.hpp"
#include "checkpoint/streams.hpp"
#include "core/describe.hpp"
#include "core/outline.hpp"
#include "core/parallel.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {
namespace {

// Writes take turns, so more threads than this would only hold more buffers.
constexpr unsigned kMaxWriters = 8;

View<const Value> within_limits(View<const Value> state, const Limits& limits) {
  check_leaf_count(state.leaf_count(), limits);
  return state;
}

// Other programs go by the ending, and would find out long after the state is gone.
void check_ending(const std::filesystem::path& file) {
  for (const char* ending : {".safetensors", ".json", ".npz", ".npy"}) {
    if (::strcasecmp(file.extension().c_str(), ending) != 0) continue;
    throw UsageError(std::string("a .nestbuf file cannot be named ") + ending +
                     ": save it under another name, and then convert it");
  }
}

}  // namespace

Writer::Writer(View<const Value> state, const SaveOptions& options)
    : state_(within_limits(state, options.limits)),
      options_(&options),
      layout_(state, options.metadata, scratch_),
      tables_{layout_.digests()} {
  Manifest manifest = layout_.manifest();
  if (compresses()) add_codecs(manifest);
  manifest_ = encode_checked(state, &manifest, options.limits, scratch_);
}

// The tables of chunks have their sizes now, and get their contents as the chunks are written.
void Writer::add_codecs(Manifest& manifest) {
  if (options_->base) bases_ = match_earlier_base(state_, manifest, *options_->base);
  if (std::ranges::none_of(bases_, &std::optional<Tensor>::has_value)) bases_.clear();
  manifest.has_codecs = true;
  manifest.is_delta = !bases_.empty();
  manifest.payloads = scratch_.generate<Payload>(manifest.payloads.size(), [&](std::size_t i) {
    return Payload{0, manifest.payloads[i].shape, manifest.payloads[i].first_chunk};
  });
  const std::size_t count = manifest.chunks.size();
  manifest.stored_chunks = tables_.stored_chunks =
      scratch_.generate<StoredChunk>(count, [](std::size_t) { return StoredChunk{}; });
  manifest.base_chunks = tables_.base_chunks =
      scratch_.generate<Digest>(manifest.is_delta ? count : 0, [](std::size_t) { return kNoBase; });
}

std::string Writer::warning() const {
  if (!options_->base || !bases_.empty() || layout_.chunks().size() == 0) return {};
  return "the base was not used, and all tensors are stored whole: it needs the state's paths, "
         "dtypes and shapes, and must not share the state's memory";
}

void Writer::write(Sink& sink) {
  sink.expect(size());
  const Prefetch prefetch(state_.leaves());
  write_header(sink, kCheckpointMagic);
  const std::uint64_t end = layout_.chunks().size() > 0 ? write_payloads(sink) : sizeof(Header);
  write_manifest(sink, kCheckpointMagic, manifest_.pieces, end);
}

std::uint64_t Writer::write_payloads(Sink& sink) {
  const ChunkList& chunks = layout_.chunks();
  const unsigned workers = std::min(worker_count(options_->threads, chunks.bytes()), kMaxWriters);
  const std::size_t room =
      std::ranges::max(chunks.batches(), {}, &ChunkList::Batch::padded_size).padded_size;
  // With two to spare, the others go on while one worker writes.
  const std::size_t slots = workers > 1 ? workers + 2 : 1;
  const std::size_t slot_size = compresses() ? 2 * room : room;
  const auto buffers = allocate_buffer(slots * slot_size);
  const auto slot_of = [&](std::size_t batch) {
    return buffers.get() + (batch % slots * slot_size);
  };
  std::optional<Packer> packer;
  if (compresses()) packer.emplace(layout_, bases_, tables_, options_->limits, workers, room);

  std::atomic<std::uint64_t> written = 0;
  std::uint64_t reported = 0;
  const auto report = [&](unsigned worker) {
    if (worker != 0 || !options_->progress || written == reported) return;
    reported = written;
    options_->progress(reported, chunks.bytes());
  };
  const auto prepare = [&](std::size_t index, unsigned worker) {
    report(worker);
    stage(index, slot_of(index));
    if (packer) packer->encode(index, slot_of(index), worker);
  };
  const auto write_out = [&](std::size_t index, unsigned worker) {
    const ChunkList::Batch& batch = chunks.batches()[index];
    const std::span<const std::byte> bytes = packer ? packer->place(index, slot_of(index))
                                                    : std::span(slot_of(index), batch.padded_size);
    if (!bytes.empty()) sink.write(bytes);
    written = batch.bytes_done;
    report(worker);
  };
  make_and_take(chunks.batches().size(), workers, slots, prepare, write_out);
  if (options_->progress) options_->progress(chunks.bytes(), chunks.bytes());
  return packer ? packer->end() : layout_.manifest_offset();
}

// Hashing a copy, not the tensor, keeps the file loadable if another thread changes the tensor.
void Writer::stage(std::size_t batch, std::byte* out) {
  const AliasSet& tensors = layout_.tensors();
  std::size_t digest = layout_.chunks().batches()[batch].first;
  for (const Chunk& chunk : layout_.chunks().chunks(batch)) {
    const std::span<std::byte> bytes(out, chunk.size);
    with_path([&] { LeafTensor(tensors[chunk.tensor]).get().read(chunk.offset, bytes); },
              [&] { return state_.leaf_path(tensors.first_leaf(chunk.tensor)); });
    tables_.chunks[digest++] = hash_of(bytes);
    out = std::fill_n(out + chunk.size, padded(chunk.size) - chunk.size, std::byte{0});
  }
}

void save(const Location& file, View<const Value> state, const SaveOptions& options,
          std::string* warning) {
  const std::string label = file.label();
  with_file(label, [&] {
    check_ending(label);
    Writer writer(state, options);
    const auto fill = [&](Sink& out) {
      if (writer.size() < BlockSink::kBlockSize || !file.storage->is_local()) {
        writer.write(out);
      } else {
        BlockSink blocks(out);
        writer.write(blocks);
        blocks.flush();
      }
      writer.check_may_replace(file);
    };
    file.replace(fill, options.durable);
    if (warning != nullptr) *warning = writer.warning();
  });
}

void save(const std::filesystem::path& file, View<const Value> state, const SaveOptions& options) {
  save(Location::local(file), state, options);
}

void save(std::shared_ptr<Storage> storage, std::string path, View<const Value> state,
          const SaveOptions& options) {
  save(Location::in(std::move(storage), std::move(path)), state, options);
}

void save(std::ostream& out, View<const Value> state, const SaveOptions& options) {
  Writer writer(state, options);
  write_stream(out, [&](Sink& sink) { writer.write(sink); });
}

std::vector<std::byte> dumps(View<const Value> state, const SaveOptions& options) {
  Writer writer(state, options);
  std::vector<std::byte> bytes;
  bytes.reserve(writer.size());
  advise_huge_pages(bytes.data(), bytes.capacity());
  VectorSink sink(bytes);
  writer.write(sink);
  if (bytes.size() < bytes.capacity() / 2) bytes.shrink_to_fit();  // This copies them all.
  return bytes;
}

}  // namespace nestbuf::detail
