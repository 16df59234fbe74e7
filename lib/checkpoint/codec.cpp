#include "checkpoint/codec.hpp"

#include <flatbuffers/flatbuffers.h>
#include <manifest_generated.h>

#include <algorithm>
#include <memory>
#include <type_traits>
#include <vector>

#include "core/bytes.hpp"
#include "core/text.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::string_view kCodecsFeature = "codecs";
constexpr std::string_view kDeltaFeature = "delta";

template <class A, class B>
constexpr bool kSameLayout = sizeof(A) == sizeof(B) && alignof(A) == alignof(B);

// Hands the builder one block, which is large enough for it never to grow.
class FixedAllocator final : public flatbuffers::Allocator {
 public:
  explicit FixedAllocator(std::byte* block) noexcept : block_(block) {}
  std::uint8_t* allocate(std::size_t /*size*/) override {
    if (block_ == nullptr) throw std::bad_alloc();
    return reinterpret_cast<std::uint8_t*>(std::exchange(block_, nullptr));
  }
  void deallocate(std::uint8_t* /*block*/, std::size_t /*size*/) override {}

 private:
  std::byte* block_;
};

// The builder gets holes in the place of the arrays, so most of its block is never touched.
class Encoder {
 public:
  Encoder(std::byte* block, std::size_t size) : allocator_(block), builder_(size, &allocator_) {
    holes_.reserve(16);
  }

  Encoded run(const Table& table, const Manifest* manifest, std::size_t padding, Arena& arena) {
    const auto descriptor = add_descriptor(table, padding);
    if (manifest == nullptr) {
      builder_.Finish(descriptor);
    } else {
      builder_.Finish(add_manifest(*manifest, descriptor));
    }
    Encoded result = {{}, builder_.GetSize()};
    result.pieces.reserve((2 * holes_.size()) + 1);
    const std::uint8_t* next = builder_.GetBufferPointer();
    const auto keep_up_to = [&](const std::uint8_t* end) {
      result.pieces.push_back(as_bytes(arena.copy(as_text(std::span(next, end)))));
    };
    for (; !holes_.empty(); holes_.pop_back()) {  // A FlatBuffer is built back to front.
      const auto [start, array] = holes_.back();
      keep_up_to(start);
      result.pieces.push_back(array);
      next = start + array.size();
    }
    keep_up_to(builder_.GetBufferPointer() + result.size);
    return result;
  }

 private:
  struct Hole {
    const std::uint8_t* start;
    std::span<const std::byte> array;
  };

  // Braces evaluate the arrays in order, where a function's arguments would not.
  flatbuffers::Offset<schema::Descriptor> add_descriptor(const Table& table, std::size_t padding) {
    const std::tuple arrays{add<schema::Node>(table.nodes),
                            add<schema::Edge>(table.edges),
                            add<schema::Entry>(table.entries),
                            add<std::uint32_t>(table.texts.ends),
                            add<std::uint8_t>(std::span(table.texts.pool)),
                            add_zeros(padding)};
    return std::apply([&](auto... each) { return schema::CreateDescriptor(builder_, each...); },
                      arrays);
  }

  flatbuffers::Offset<schema::Manifest> add_manifest(
      const Manifest& manifest, flatbuffers::Offset<schema::Descriptor> descriptor) {
    const auto features = add_features(manifest);
    const auto chunks = add<schema::Digest>(manifest.chunks);
    const std::tuple arrays{add<schema::Leaf>(manifest.leaves),
                            add<schema::TextPair>(manifest.types),
                            add<schema::Shape>(manifest.shapes),
                            add<std::int64_t>(manifest.dims),
                            add<schema::Payload>(manifest.payloads),
                            chunks,
                            add<schema::TextPair>(manifest.metadata),
                            add<std::uint32_t>(manifest.texts.ends),
                            add<std::uint8_t>(std::span(manifest.texts.pool)),
                            add<schema::Note>(manifest.notes),
                            add<schema::StoredChunk>(manifest.stored_chunks),
                            add<schema::Digest>(manifest.base_chunks)};
    return std::apply(
        [&](auto... each) {
          return schema::CreateManifest(builder_, features, descriptor, each...);
        },
        arrays);
  }

  // An older reader names the first.
  flatbuffers::Offset<flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>> add_features(
      const Manifest& manifest) {
    std::vector<flatbuffers::Offset<flatbuffers::String>> names;
    const auto add_name = [&](std::string_view name) {
      names.push_back(builder_.CreateString(name.data(), name.size()));
    };
    if (manifest.is_delta) add_name(kDeltaFeature);
    if (manifest.has_codecs) add_name(kCodecsFeature);
    if (names.empty()) return 0;
    return builder_.CreateVector(names);
  }

  template <class Stored>
  using Array = flatbuffers::Offset<
      flatbuffers::Vector<std::conditional_t<std::is_class_v<Stored>, const Stored*, Stored>>>;

  // An empty array is left out.
  template <class Stored, class T>
  Array<Stored> add(std::span<const T> items) {
    static_assert(kSameLayout<Stored, T>);
    if (items.empty()) return 0;
    builder_.PreAlign(items.size_bytes(), alignof(T));
    std::uint8_t* start = nullptr;
    const auto bytes = builder_.CreateUninitializedVector(items.size_bytes(), &start);
    // Its length counts items, not bytes.
    flatbuffers::WriteScalar(start - sizeof(flatbuffers::uoffset_t),
                             static_cast<flatbuffers::uoffset_t>(items.size()));
    holes_.push_back({start, std::as_bytes(items)});
    return bytes.o;
  }

  Array<std::uint8_t> add_zeros(std::size_t count) {
    if (count == 0) return 0;
    std::uint8_t* zeros = nullptr;
    const auto array = builder_.CreateUninitializedVector(count, &zeros);
    std::fill_n(zeros, count, 0);
    return array;
  }

  FixedAllocator allocator_;
  flatbuffers::FlatBufferBuilder builder_;
  std::vector<Hole> holes_;
};

// The verifier looks at the alignment of a vector's length, not at that of its items.
template <class T, class Stored>
void view(const flatbuffers::Vector<Stored>* array, std::span<const T>& items,
          const Checker& check) {
  static_assert(kSameLayout<std::remove_pointer_t<Stored>, T>);
  if (array == nullptr || array->size() == 0) return;
  check(reinterpret_cast<std::uintptr_t>(array->Data()) % alignof(T) == 0, array,
        "an array is misaligned");
  items = {reinterpret_cast<const T*>(array->Data()), array->size()};
}

template <class Root>
Texts view_texts(const Root& root, const Checker& check) {
  Texts texts;
  std::span<const char> pool;
  view(root.text_ends(), texts.ends, check);
  view(root.text_pool(), pool, check);
  texts.pool = as_text(pool);
  return texts;
}

template <class Root>
const Root& verified_root(const Checker& check) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(check.manifest());
  flatbuffers::Verifier verifier(bytes, check.manifest_size());
  check(verifier.VerifyBuffer<Root>(nullptr), bytes, "the manifest is not a valid FlatBuffer");
  return *flatbuffers::GetRoot<Root>(bytes);
}

void decode_descriptor(const schema::Descriptor& root, Table& table, const Checker& check) {
  view(root.nodes(), table.nodes, check);
  view(root.edges(), table.edges, check);
  view(root.entries(), table.entries, check);
  table.texts = view_texts(root, check);
}

void read_features(const schema::Manifest& root, Manifest& manifest) {
  if (root.required_features() == nullptr) return;
  for (const flatbuffers::String* feature : *root.required_features()) {
    const std::string_view name(feature->c_str(), feature->size());
    if (name != kCodecsFeature && name != kDeltaFeature) {
      throw CorruptError(ErrorCode::newer_format,
                         "the feature " + quote(shorten(name, 100)) + " needs a newer nestbuf");
    }
    (name == kCodecsFeature ? manifest.has_codecs : manifest.is_delta) = true;
  }
}

}  // namespace

std::size_t encoded_size(const Table& table, const Manifest* manifest) noexcept {
  const auto size = [](const auto&... arrays) { return (std::span(arrays).size_bytes() + ...); };
  const std::size_t descriptor =
      size(table.nodes, table.edges, table.entries, table.texts.ends, table.texts.pool);
  if (manifest == nullptr) return descriptor;
  return descriptor + size(manifest->leaves, manifest->types, manifest->shapes, manifest->dims,
                           manifest->payloads, manifest->chunks, manifest->metadata,
                           manifest->texts.ends, manifest->texts.pool, manifest->notes,
                           manifest->stored_chunks, manifest->base_chunks);
}

Encoded encode(const Table& table, const Manifest* manifest, std::uint64_t padding, Arena& arena) {
  // For two tables, the lengths and alignment of the arrays, and the builder's notes.
  constexpr std::size_t kOverhead = 1024;
  const std::uint64_t size = (encoded_size(table, manifest) + padding + kOverhead) / 8 * 8;
  if (size > kMaxManifestSize) {
    throw LimitError("the structure and its scalars are past the format's limit of 2 GiB");
  }
  // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would touch all of it.
  const auto block = std::make_unique_for_overwrite<std::byte[]>(size);
  return Encoder(block.get(), size).run(table, manifest, padding, arena);
}

void decode(const Checker& check, Table& table, Manifest* manifest) {
  if (manifest == nullptr) {
    decode_descriptor(verified_root<schema::Descriptor>(check), table, check);
    return;
  }
  const auto& root = verified_root<schema::Manifest>(check);
  read_features(root, *manifest);
  check(root.descriptor() != nullptr, &root, "there is no descriptor");
  decode_descriptor(*root.descriptor(), table, check);
  view(root.leaves(), manifest->leaves, check);
  view(root.types(), manifest->types, check);
  view(root.shapes(), manifest->shapes, check);
  view(root.dims(), manifest->dims, check);
  view(root.payloads(), manifest->payloads, check);
  view(root.chunks(), manifest->chunks, check);
  view(root.metadata(), manifest->metadata, check);
  view(root.notes(), manifest->notes, check);
  view(root.stored_chunks(), manifest->stored_chunks, check);
  view(root.base_chunks(), manifest->base_chunks, check);
  manifest->texts = view_texts(root, check);
}

}  // namespace nestbuf::detail
