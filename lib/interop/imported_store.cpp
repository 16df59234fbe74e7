#include "interop/imported_store.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "checkpoint/loading.hpp"
#include "interop/safetensors.hpp"
#include "manager/index.hpp"

namespace nestbuf::detail {
namespace {

const FileRange& range_of(const Tensor& tensor) {
  return *static_cast<const FileRange*>(tensor.source());
}

// A deferred tensor, and the number of its leaf in the subtree that is being read.
struct Wanted {
  const Tensor* tensor;
  std::size_t leaf;
};

class ImportedStore final : public Store {
 public:
  ImportedStore(Document document, std::string name, LoadOptions options)
      : document_(std::move(document)), name_(std::move(name)), options_(std::move(options)) {}

  [[nodiscard]] const std::string& name() const noexcept override { return name_; }
  [[nodiscard]] const Descriptor& structure() const noexcept override { return document_.state; }
  [[nodiscard]] Metadata metadata() const override { return document_.metadata; }
  [[nodiscard]] bool has_checksums() const noexcept override { return false; }

  [[nodiscard]] Nest<Value> fetch(Fetch how, const Place& subtree) const override {
    Arena scratch;
    std::vector<const Tensor*> fetched(subtree.structure.leaf_count());
    if (how != Fetch::deferred) {
      std::vector<Wanted> wanted = tensors_in(subtree);
      if (how == Fetch::mapped) {
        std::erase_if(wanted, [&](const Wanted& each) {
          return (fetched[each.leaf] = mapped(*each.tensor, scratch)) != nullptr;
        });
      }
      const std::span<const Tensor> loaded = load(wanted, scratch);
      for (std::size_t i = 0; i < wanted.size(); ++i) fetched[wanted[i].leaf] = &loaded[i];
    }
    return generate_nest<Value>(subtree.structure, [&](std::size_t i) {
      const Value& leaf = document_.state.leaves()[subtree.first_leaf + i];
      return fetched[i] != nullptr ? with_type_of(leaf, *fetched[i]) : leaf;
    });
  }

  // With no checksums, all that is left to find out is whether the bytes can be read.
  void verify(const Place& subtree) const override {
    const std::vector<Wanted> wanted = tensors_in(subtree);
    Prefetch prefetch;
    for (const Wanted& each : wanted) prefetch.add(*each.tensor);
    prefetch.start();
    for_each_batch(wanted, kChunkSize, [&](std::span<const Chunk> batch) {
      const auto buffer = allocate_buffer(kChunkSize);
      for (const Chunk& chunk : batch) {
        wanted[chunk.tensor].tensor->read(chunk.offset, {buffer.get(), chunk.size});
      }
    });
  }

 private:
  // File by file, and in the order of their bytes.
  [[nodiscard]] std::vector<Wanted> tensors_in(const Place& subtree) const {
    std::vector<Wanted> wanted;
    for (std::size_t i = 0; i < subtree.structure.leaf_count(); ++i) {
      const Value& leaf = document_.state.leaves()[subtree.first_leaf + i];
      if (leaf.is_tensor()) wanted.push_back({&leaf.as_tensor(), i});
    }
    std::ranges::sort(wanted, {}, [](const Wanted& each) {
      const FileRange& range = range_of(*each.tensor);
      return std::tuple(reinterpret_cast<std::uintptr_t>(&range.input()), range.start());
    });
    return wanted;
  }

  template <class Job>
  void for_each_batch(std::span<const Wanted> wanted, std::size_t batch_size, Job job) const {
    if (wanted.empty()) return;
    ChunkList chunks(std::pmr::new_delete_resource(), batch_size);
    for (std::uint32_t i = 0; i < wanted.size(); ++i) chunks.add(i, wanted[i].tensor->byte_size());
    detail::for_each_batch(range_of(*wanted.front().tensor).input(), chunks, options_, job);
  }

  [[nodiscard]] std::span<const Tensor> load(std::span<const Wanted> wanted, Arena& arena) const {
    if (wanted.empty()) return {};
    const auto make = [&](std::size_t i, const std::shared_ptr<std::byte>& memory,
                          std::uint64_t offset) {
      const Tensor& tensor = *wanted[i].tensor;
      return Tensor(memory.get() + offset, tensor.dtype(), tensor.dims(), {}, memory);
    };
    const std::span<const Tensor> tensors = allocate_tensors(
        wanted.size(), [&](std::size_t i) { return wanted[i].tensor->byte_size(); }, make, arena);
    const auto read = [&](std::span<const Chunk> batch) {
      std::vector<Input::Range> ranges;
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const Chunk& chunk = batch[i];
        const FileRange& from = range_of(*wanted[chunk.tensor].tensor);
        const std::span<std::byte> to = tensors[chunk.tensor].values<std::byte>();
        add_range(ranges, {from.start() + chunk.offset, to.subspan(chunk.offset, chunk.size)});
        if (i + 1 == batch.size() ||
            &range_of(*wanted[batch[i + 1].tensor].tensor).input() != &from.input()) {
          from.input().read(ranges);
          ranges.clear();
        }
      }
    };
    for_each_batch(wanted, load_batch_size(range_of(*wanted.front().tensor).input()), read);
    return tensors;
  }

  // Null if there is no file to map, or if the elements are not aligned in it. The format allows
  // that, and older files have it.
  [[nodiscard]] const Tensor* mapped(const Tensor& tensor, Arena& arena) const {
    const FileRange& range = range_of(tensor);
    if (tensor.size() == 0) return nullptr;
    const std::uint64_t alignment = std::max<std::uint64_t>(tensor.byte_size() / tensor.size(), 1);
    if (range.start() % alignment != 0) return nullptr;
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<std::byte>& file = mappings_[&range.input()];
    if (!file) file = mapping_of(range.input());
    if (!file) return nullptr;
    return &arena.make<Tensor>(
        Tensor(file.get() + range.start(), tensor.dtype(), tensor.dims(), {}, file));
  }

  Document document_;
  std::string name_;
  LoadOptions options_;
  mutable std::mutex mutex_;  // Guards `mappings_`.
  mutable std::map<const Input*, std::shared_ptr<std::byte>> mappings_;
};

}  // namespace

std::shared_ptr<const Store> imported_store(Document document, std::string name,
                                            LoadOptions options) {
  return std::make_shared<ImportedStore>(std::move(document), std::move(name), std::move(options));
}

}  // namespace nestbuf::detail
