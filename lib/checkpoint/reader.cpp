#include "nestbuf/reader.hpp"

#include <algorithm>

#include "checkpoint/archive.hpp"
#include "checkpoint/file_outline.hpp"
#include "checkpoint/leaf_decoder.hpp"
#include "checkpoint/payloads.hpp"
#include "checkpoint/store.hpp"
#include "core/describe.hpp"

namespace nestbuf {
namespace {

using detail::Archive;

// The leaves of one subtree of a file.
class Selection {
 public:
  Selection(const Archive& archive, const Structure& structure, std::size_t first_leaf)
      : archive_(&archive),
        structure_(structure),
        first_leaf_(first_leaf),
        leaves_(archive.manifest().leaves.subspan(first_leaf, structure.leaf_count())) {
    for (const detail::StoredLeaf& leaf : leaves_) {
      if (leaf.kind == ValueKind::tensor)
        payloads_.push_back(static_cast<std::uint32_t>(leaf.data));
    }
    if (!std::ranges::is_sorted(payloads_)) std::ranges::sort(payloads_);
    payloads_.erase(std::ranges::unique(payloads_).begin(), payloads_.end());
  }

  [[nodiscard]] detail::PayloadIds payloads() const noexcept { return payloads_; }

  // `get_tensors` is one of the functions of payloads.hpp, and `from` its first argument.
  template <class F, class From>
  [[nodiscard]] Nest<Value> decode(F get_tensors, const From& from) const {
    auto arena = std::make_shared<Arena>();
    detail::LeafDecoder decoder(*archive_, payloads_, get_tensors(from, payloads_, *arena), *arena);
    const std::span<Value> values = arena->generate<Value>(
        leaves_.size(), [&](std::size_t i) { return decoder.decode(leaves_[i]); });
    decoder.add_notes(values, first_leaf_);
    return detail::Access::make<Nest<Value>>(structure_, std::move(arena), values.data());
  }

 private:
  const Archive* archive_;
  Structure structure_;
  std::size_t first_leaf_;
  std::span<const detail::StoredLeaf> leaves_;
  std::vector<std::uint32_t> payloads_;
};

class FileStore final : public detail::Store {
 public:
  FileStore(std::shared_ptr<const Archive> archive, detail::Deferral deferral)
      : archive_(std::move(archive)),
        outlines_(deferral == detail::Deferral::outline && detail::can_outline(*archive_)) {}

  [[nodiscard]] const std::string& name() const noexcept override {
    return archive_->input().name();
  }
  [[nodiscard]] const Descriptor& structure() const noexcept override {
    return archive_->structure();
  }

  [[nodiscard]] Metadata metadata() const override {
    const detail::Manifest& manifest = archive_->manifest();
    Metadata metadata;
    for (const detail::TextPair& pair : manifest.metadata) {
      metadata.emplace_hint(metadata.end(), manifest.texts[pair.first],
                            manifest.texts[pair.second]);
    }
    return metadata;
  }

  [[nodiscard]] Nest<Value> fetch(detail::Fetch how, const detail::Place& subtree) const override {
    if (how == detail::Fetch::deferred && outlines_) return detail::outline_of(archive_, subtree);
    const Selection selection(*archive_, subtree.structure, subtree.first_leaf);
    if (how == detail::Fetch::loaded) return selection.decode(detail::load_payloads, *archive_);
    if (how == detail::Fetch::mapped) return selection.decode(detail::map_payloads, *archive_);
    return selection.decode(detail::defer_payloads, archive_);
  }

  void verify(const detail::Place& subtree) const override {
    detail::verify_payloads(*archive_,
                            Selection(*archive_, subtree.structure, subtree.first_leaf).payloads());
  }

 private:
  std::shared_ptr<const Archive> archive_;
  bool outlines_;
};

}  // namespace

Reader::Reader(std::shared_ptr<const detail::Store> store)
    : store_(std::move(store)), structure_(store_->structure()) {}

Metadata Reader::metadata() const { return store_->metadata(); }

Reader Reader::at(const Path& path) const {
  Reader part = *this;
  part.path_.insert(part.path_.end(), path.begin(), path.end());
  // From the root, so that an error gives the whole path.
  const detail::Place place = detail::with_file(
      store_->name(), [&] { return detail::locate(store_->structure(), part.path_); });
  part.structure_ = place.structure;
  part.first_leaf_ = place.first_leaf;
  return part;
}

Nest<Value> Reader::load() const {
  return store_->fetch(detail::Fetch::loaded, {structure_, first_leaf_});
}

Nest<Value> Reader::mapped() const {
  return store_->fetch(detail::Fetch::mapped, {structure_, first_leaf_});
}

Nest<Value> Reader::deferred() const {
  return store_->fetch(detail::Fetch::deferred, {structure_, first_leaf_});
}

void Reader::verify() const { store_->verify({structure_, first_leaf_}); }

bool Reader::has_checksums() const noexcept { return store_->has_checksums(); }

Reader detail::open_reader(std::shared_ptr<const Input> input, const LoadOptions& options,
                           Deferral deferral) {
  return reader_of(std::make_shared<FileStore>(
      std::make_shared<const Archive>(std::move(input), options), deferral));
}

Reader open_bytes(std::vector<std::byte> bytes, const LoadOptions& options) {
  const auto owner = std::make_shared<const std::vector<std::byte>>(std::move(bytes));
  return detail::open_reader(detail::memory_input(*owner, owner), options);
}

Nest<Value> loads(std::span<const std::byte> bytes, const LoadOptions& options) {
  return detail::open_reader(detail::memory_input(bytes), options).load();
}

}  // namespace nestbuf
