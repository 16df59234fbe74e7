#include "nestbuf/hash.hpp"

#include <algorithm>
#include <cstring>

#include "core/describe.hpp"
#include "core/shape.hpp"
#include "hash/aliases.hpp"
#include "hash/hasher.hpp"
#include "hash/meaning.hpp"
#include "hash/structural.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::uint8_t kDigestVersion = 1;
// Longer text is replaced by its digest, so that text which many leaves share is read once.
constexpr std::size_t kMaxInlineText = 256;

void add_head(Hasher& hasher, const Structure& structure, Strictness strictness, LeafMode mode) {
  hasher.add('R', kDigestVersion, strictness, mode, structure_digest(structure, strictness),
             std::uint64_t{structure.leaf_count()});
}

class NestHasher {
 public:
  NestHasher(View<const Value> nest, Strictness strictness, LeafMode mode, unsigned threads,
             Arena& scratch)
      : nest_(nest),
        strictness_(strictness),
        mode_(mode),
        threads_(threads),
        scratch_(&scratch),
        long_texts_(nest.leaves(), &scratch),
        text_digests_(&scratch) {}

  Digest run() {
    const std::size_t count = nest_.leaf_count();
    add_head(hasher_, nest_, strictness_, mode_);
    for (std::size_t leaf = 0; leaf < count;) {
      if (is_plain_number(nest_.leaves()[leaf])) {
        leaf += add_numbers(nest_.leaves().subspan(leaf));
      } else {
        add_leaf(leaf++);
      }
    }
    return hasher_.finish();
  }

 private:
  // Zero for an integer or float with no type, and free of branches.
  static std::uintptr_t unlike_plain_number(const Value& value) noexcept {
    static_assert(static_cast<int>(ValueKind::integer) == 2 &&
                  static_cast<int>(ValueKind::floating) == 4);
    return ((static_cast<std::uintptr_t>(value.kind()) - 2) & ~std::uintptr_t{2}) |
           reinterpret_cast<std::uintptr_t>(ValueAccess::type(value));
  }
  static bool is_plain_number(const Value& value) noexcept {
    return unlike_plain_number(value) == 0;
  }

  // `add_leaf` for as many leading plain numbers as fit the buffer. Returns how many.
  std::size_t add_numbers(std::span<const Value> leaves) noexcept {
    constexpr std::size_t kSize = 1 + sizeof(std::uint64_t);
    const std::span<char> room = hasher_.room(kSize);
    const std::size_t most = std::min(leaves.size(), room.size() / kSize);
    const auto put = [&](std::size_t leaf) {
      const std::uintptr_t unlike = unlike_plain_number(leaves[leaf]);
      const std::uint64_t word = ValueAccess::word(leaves[leaf]);
      room[leaf * kSize] = static_cast<char>(leaves[leaf].kind());
      std::memcpy(&room[leaf * kSize + 1], &word, sizeof word);
      return unlike;
    };
    // One branch for each group. What is written past `done` does not count.
    constexpr std::size_t kGroup = 8;
    std::size_t done = 0;
    for (; done + kGroup <= most && is_plain_number(leaves[done + kGroup - 1]); done += kGroup) {
      std::uintptr_t unlike = 0;
      for (std::size_t i = 0; i < kGroup; ++i) unlike |= put(done + i);
      if (unlike != 0) break;
    }
    while (done < most && put(done) == 0) ++done;
    hasher_.advance(done * kSize);
    return done;
  }

  void add_leaf(std::size_t leaf) {
    const Value& value = nest_.leaves()[leaf];
    if (strictness_ == Strictness::paths && ValueAccess::type(value) != nullptr) {
      add_label('E', element_type(value));
    }
    if (strictness_ >= Strictness::types) add_label('T', value.type().name);
    if (strictness_ >= Strictness::key) add_label('A', value.type().attributes);
    hasher_.add(value.kind());
    switch (value.kind()) {
      case ValueKind::big_integer:
      case ValueKind::string:
      case ValueKind::bytes: add_text(leaf, value.scalar_bytes()); break;
      case ValueKind::tensor: add_tensor(value.as_tensor()); break;
      case ValueKind::spec:
        with_path([&] { add_spec(value.as_spec()); }, [&] { return nest_.leaf_path(leaf); });
        break;
      default: hasher_.add_bytes(value.scalar_bytes());
    }
  }

  void add_label(char tag, std::string_view text) noexcept {
    if (text.empty()) return;
    hasher_.add(tag);
    hasher_.add_field(text);
  }

  void add_text(std::size_t leaf, std::string_view text) {
    hasher_.add(std::uint64_t{text.size()});
    if (text.size() <= kMaxInlineText) {
      hasher_.add_bytes(text);
      return;
    }
    const std::uint32_t id = long_texts_.add(leaf);
    if (id == text_digests_.size()) text_digests_.push_back(hash_of(as_bytes(text)));
    hasher_.add(text_digests_[id]);
  }

  void add_dims(std::span<const std::int64_t> dims) noexcept {
    hasher_.add(static_cast<std::uint8_t>(dims.size()));
    for (const std::int64_t dim : dims) hasher_.add(dim);
  }

  void add_tensor(const Tensor& tensor) {
    hasher_.add(tensor.dtype());
    add_dims(tensor.dims());
    if (mode_ == LeafMode::content) {
      if (contents_.empty()) contents_ = content_digests(nest_, threads_, *scratch_);
      hasher_.add(contents_[tensors_done_++]);
    } else if (mode_ == LeafMode::identity) {
      hasher_.add(reinterpret_cast<std::uintptr_t>(tensor.data()),
                  reinterpret_cast<std::uintptr_t>(tensor.source()));
      add_dims(tensor.strides());
    }
  }

  void add_spec(const TensorSpec& spec) {
    hasher_.add(spec.dtype);
    if (spec.dims) {
      check_rank(spec.dims->size());
      add_dims(*spec.dims);
    } else {
      hasher_.add(kUnknownRank);
    }
    hasher_.add_field(spec.name);
  }

  Hasher hasher_;
  View<const Value> nest_;
  Strictness strictness_;
  LeafMode mode_;
  unsigned threads_;
  Arena* scratch_;
  AliasSet long_texts_;
  std::pmr::vector<Digest> text_digests_;
  std::span<const Digest> contents_;
  std::size_t tensors_done_ = 0;
};

}  // namespace

Digest digest_of(View<const Value> nest, Strictness strictness, LeafMode mode, unsigned threads,
                 Arena& scratch) {
  return NestHasher(nest, strictness, mode, threads, scratch).run();
}

Digest hash_words(const Structure& structure, ValueKind kind, const void* words,
                  const HashOptions& options) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  Hasher hasher;
  add_head(hasher, structure, strictness_of(options), options.leaves);
  const char* in = static_cast<const char*>(words);
  for (std::size_t left = structure.leaf_count(); left > 0;) {
    const std::span<char> room = hasher.room(1 + kWord);
    const std::size_t count = std::min(left, room.size() / (1 + kWord));
    char* out = room.data();
    for (std::size_t i = 0; i < count; ++i, in += kWord, out += 1 + kWord) {
      *out = static_cast<char>(kind);
      std::memcpy(out + 1, in, kWord);
    }
    hasher.advance(count * (1 + kWord));
    left -= count;
  }
  return hasher.finish();
}

Digest hash(View<const Value> nest, const HashOptions& options) {
  Arena scratch;
  return digest_of(nest, strictness_of(options), options.leaves, options.threads, scratch);
}

}  // namespace nestbuf::detail
