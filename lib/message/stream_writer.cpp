#include "message/stream_writer.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "core/describe.hpp"
#include "hash/hasher.hpp"
#include "hash/structural.hpp"
#include "message/body.hpp"
#include "message/scratch.hpp"
#include "nestbuf/stream.hpp"

namespace nestbuf::detail::wire {
namespace {

// Stands for all that a reader must get back, other than values and dims.
Digest form_of(View<const Value> state) {
  Hasher hasher;
  hasher.add(structure_digest(state, Strictness::key));
  for (std::size_t leaf = 0; leaf < state.leaf_count(); ++leaf) {
    const Value& value = state.leaves()[leaf];
    const Field field =
        with_path([&] { return Field::of(value); }, [&] { return state.leaf_path(leaf); });
    hasher.add(field.kind, field.dtype, field.dims.size());
    hasher.add_field(value.type().name);
    hasher.add_field(value.type().attributes);
  }
  return hasher.finish();
}

bool covers(const Layout& layout, View<const Value> state) {
  return std::ranges::equal(layout.fields, state.leaves(),
                            [](const Field& field, const Value& leaf) {
                              return !leaf.is_tensor() || field.covers(leaf.as_tensor().dims());
                            });
}

// A dim that changes once is likely to change again, and a schema for each size would be endless.
std::shared_ptr<const Layout> widen(const Layout& layout, View<const Value> state) {
  Arena scratch;
  const Nest<Value> signature = generate_nest<Value>(state, [&](std::size_t leaf) {
    const Value& value = state.leaves()[leaf];
    if (!value.is_tensor()) return value;
    auto& spec = scratch.make<TensorSpec>(layout.signature.leaves()[leaf].as_spec());
    for (std::size_t axis = 0; spec.dims && axis < spec.dims->size(); ++axis) {
      if ((*spec.dims)[axis] != value.as_tensor().dims()[axis]) (*spec.dims)[axis] = kUnknownDim;
    }
    return with_type_of(layout, leaf, spec);
  });
  return std::make_shared<const Layout>(signature);
}

}  // namespace

void StreamWriter::adopt(std::shared_ptr<const Layout> layout, std::uint32_t number) {
  const Digest form = form_of(layout->signature);
  known_[form] = {std::move(layout), number};
}

void StreamWriter::add(View<const Value> state, const Write& write) {
  const Digest form = form_of(state);
  const auto found = known_.find(form);
  Known known = found != known_.end() ? found->second : Known();
  Position next = position_;
  std::optional<FrameHeader> opening;
  std::vector<std::byte> schema;
  std::uint64_t schema_size = 0;
  if (!known.layout || !covers(*known.layout, state)) {
    known.layout = known.layout ? widen(*known.layout, state) : std::make_shared<Layout>(state);
    schema = known.layout->dump();
    schema_size = kHeaderSize + sizeof(std::uint64_t) + padded(schema.size());
    const ReceiverOptions bounds;
    const bool is_full = is_bounded_ && (next.schemas == bounds.max_schemas ||
                                         next.schema_bytes + schema_size > bounds.max_schema_bytes);
    if (is_full || next.schemas >> kTagNumberBits != 0) {
      opening = FrameHeader::mark(Mark::restart, next.count());
      next = next.restarted();
    }
    known.number = static_cast<std::uint32_t>(next.schemas++);
    next.schema_bytes += schema_size;
  }

  const Scratch scratch;
  const Draft draft(*known.layout, state, *scratch);
  if (!position_.is_started) opening = FrameHeader::start();
  next.is_started = true;
  const std::span bytes =
      reserve_bytes(*scratch, (opening ? kHeaderSize : 0) + schema_size + draft.size());
  if (opening) std::ranges::copy(as_bytes(bytes_of(*opening)), bytes.begin());
  if (schema_size > 0) {
    const std::span frame = bytes.subspan(opening ? kHeaderSize : 0, schema_size);
    const std::uint64_t size = schema.size();
    auto out = std::ranges::copy(as_bytes(bytes_of(size)), frame.begin() + kHeaderSize).out;
    std::fill(std::ranges::copy(schema, out).out, frame.end(), std::byte{0});
    seal(frame, FrameHeader::make(schema_size, FrameKind::schema, known.number), next.messages);
  }
  const std::span frame = bytes.last(draft.size());
  draft.write_body(frame);
  seal(frame, FrameHeader::make(frame.size(), FrameKind::message, known.number),
       known.layout->digest.high ^ next.messages++);

  // Made first, so that nothing can fail once the bytes are out.
  decltype(known_) added;
  if (schema_size > 0) {
    added.emplace(form, std::move(known));
    known_.reserve(known_.size() + 1);
  }
  write(bytes);
  position_ = next;
  if (opening) known_.clear();
  if (added.empty()) return;
  known_.erase(form);
  known_.merge(added);
}

void StreamWriter::end(const Write& write) const {
  const std::array frames = {FrameHeader::start(), FrameHeader::mark(Mark::end, position_.count())};
  write(std::as_bytes(std::span(frames).subspan(position_.is_started ? 1 : 0)));
}

std::shared_ptr<const Layout> read_schema(std::span<const std::byte> frame, const Limits& limits) {
  constexpr std::size_t kStart = kHeaderSize + sizeof(std::uint64_t);
  const auto size = frame.size() < kStart ? 0 : read_as<std::uint64_t>(&frame[kHeaderSize]);
  if (size > frame.size() || kStart + padded(size) != frame.size()) {
    throw CorruptError("malformed schema: its size is wrong");
  }
  return Layout::load(frame.subspan(kStart, size), limits);
}

}  // namespace nestbuf::detail::wire
