#include "mutate.hpp"

#include <algorithm>
#include <cstring>
#include <tuple>

#include "core/shape.hpp"
#include "hash/chunks.hpp"
#include "pattern_base.hpp"
#include "support/draft.hpp"
#include "support/random.hpp"
#include "target.hpp"

namespace nestbuf::fuzz {
namespace {

using detail::Footer;
using detail::Header;
using test::Draft;

void repair_footer(std::span<std::byte> file) {
  if (file.size() < sizeof(Header) + sizeof(Footer)) return;
  const std::size_t end = file.size() - sizeof(Footer);
  auto footer = detail::read_as<Footer>(&file[end]);
  if (footer.manifest_offset > end) return;
  footer.manifest_size = end - footer.manifest_offset;
  footer.manifest_digest = detail::hash_of(file.first(end).subspan(footer.manifest_offset));
  std::memcpy(&file[end], &footer, sizeof footer);
}

// Gives the chunk the digests of what it stores, of its base, and of what it decodes to.
void repair_stored_chunk(Draft& draft, std::size_t index, std::uint64_t size) {
  if (index >= draft.stored_chunks.size() || size > kLargestPattern) return;
  detail::StoredChunk& chunk = draft.stored_chunks[index];
  const std::uint64_t start = chunk.offset - sizeof(Header);
  if (start > draft.body.size()) return;
  const auto rest = std::span(draft.body).subspan(start);
  if (index + 1 == draft.stored_chunks.size()) chunk.size = static_cast<std::uint32_t>(rest.size());
  if (chunk.size > rest.size()) return;
  chunk.checksum = detail::hash_of(rest.first(chunk.size));
  test::Bytes raw(size);
  fill_with_pattern(raw);
  if (index < draft.base_chunks.size() && draft.base_chunks[index] != detail::kNoBase) {
    draft.base_chunks[index] = detail::hash_of(raw);
  }
  const auto digest = attempt([&] {
    detail::ChunkCoder().decode(chunk.codec, rest.first(chunk.size), raw, raw);
    return detail::hash_of(raw);
  });
  if (digest) draft.chunks[index] = *digest;
}

// Only a tensor's first chunk: few inputs have a second.
void repair_chunks(Draft& draft) {
  for (const detail::Payload& payload : draft.payloads) {
    if (payload.shape >= draft.shapes.size() || payload.first_chunk >= draft.chunks.size()) return;
    const detail::Shape& shape = draft.shapes[payload.shape];
    if (shape.first_dim + shape.dim_count() > draft.dims.size()) return;
    const auto dims = std::span(draft.dims).subspan(shape.first_dim, shape.dim_count());
    const std::uint64_t size = detail::extent_of(shape.dtype, dims).bytes;
    if (draft.has_codecs && size > 0) repair_stored_chunk(draft, payload.first_chunk, size);
    const std::uint64_t start = payload.offset - sizeof(Header);
    if (size == 0 || start > draft.body.size() || size > draft.body.size() - start) continue;
    draft.chunks[payload.first_chunk] = detail::hash_of(std::span(draft.body).subspan(start, size));
  }
}

template <class Array>
void mutate_array(Array& array, test::Random& random) {
  constexpr std::size_t kItem = sizeof(array[0]);
  const std::size_t count = array.size();
  if (count > 0 && !random.one_in(4)) {  // One item, in place.
    auto* const item = reinterpret_cast<std::uint8_t*>(&array[random.below(count)]);
    LLVMFuzzerMutate(item, kItem, kItem);
    return;
  }
  array.resize(count + 4);
  auto* const bytes = reinterpret_cast<std::uint8_t*>(array.data());
  array.resize(LLVMFuzzerMutate(bytes, count * kItem, array.size() * kItem) / kItem);
}

// One text grows or shrinks, and those after it move along.
void mutate_array(test::DraftTexts& texts, test::Random& random) {
  if (texts.ends.size() < 2 || random.one_in(8)) {
    mutate_array(texts.ends, random);
    return;
  }
  const std::size_t id = 1 + random.below(texts.ends.size() - 1);
  const std::size_t start = texts.ends[id - 1];
  if (start > texts.ends[id] || texts.ends[id] > texts.pool.size()) return;
  std::string text = texts.pool.substr(start, texts.ends[id] - start);
  const std::size_t before = text.size();
  mutate_array(text, random);
  texts.pool.replace(start, before, text);
  for (std::uint32_t& end : std::span(texts.ends).subspan(id)) {
    end += static_cast<std::uint32_t>(text.size() - before);
  }
}

test::Bytes mutate_draft(Draft d, test::Random& random, std::string_view magic) {
  const bool descriptor_only = magic == detail::kDescriptorMagic;
  auto arrays = std::tie(d.nodes, d.edges, d.entries, d.node_texts, d.leaves, d.types, d.shapes,
                         d.dims, d.payloads, d.chunks, d.metadata, d.notes, d.leaf_texts, d.body,
                         d.stored_chunks, d.base_chunks);
  for (std::size_t left = 1 + random.below(3); left > 0; --left) {
    std::size_t choice = random.below(descriptor_only ? 4 : std::tuple_size_v<decltype(arrays)>);
    std::apply([&](auto&... each) { ((choice-- == 0 ? mutate_array(each, random) : void()), ...); },
               arrays);
  }
  if (!random.one_in(16)) repair_chunks(d);
  return d.seal(d.encode(descriptor_only), magic);
}

}  // namespace

std::size_t mutate(std::span<std::uint8_t> room, std::size_t size, unsigned seed,
                   std::string_view magic) {
  test::Random random(seed);
  const std::span<std::byte> bytes = std::as_writable_bytes(room);
  if (random.one_in(2)) {
    const auto file =
        attempt([&] { return mutate_draft({bytes.first(size), magic}, random, magic); });
    if (file && file->size() <= room.size()) {
      std::ranges::copy(*file, bytes.begin());
      return file->size();
    }
  }
  size = LLVMFuzzerMutate(room.data(), size, room.size());
  if (!random.one_in(16)) repair_footer(bytes.first(size));
  return size;
}

}  // namespace nestbuf::fuzz
