#include "interop/checked_files.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <mutex>

#include "checkpoint/archive.hpp"
#include "checkpoint/loading.hpp"
#include "checkpoint/writer.hpp"
#include "core/describe.hpp"
#include "nestbuf/builder.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::string_view kFilesRecord = "nestbuf.Files";

[[noreturn]] void throw_changed(const std::string& file, const std::string& fault,
                                std::optional<std::uint64_t> offset = {}) {
  CorruptError error(fault + "; if that is meant, delete " + kChecksumsName, offset);
  error.set_file(file);
  throw CorruptError(error);
}

class CheckedInput final : public Input {
 public:
  CheckedInput(std::shared_ptr<const Input> plain, std::vector<Digest> chunks)
      : Input(plain->name(), plain->size()), plain_(std::move(plain)), chunks_(std::move(chunks)) {}

  [[nodiscard]] std::size_t batch_size() const noexcept override { return plain_->batch_size(); }
  [[nodiscard]] unsigned concurrency() const noexcept override { return plain_->concurrency(); }

 private:
  struct Kept {
    std::uint64_t start = 0;
    std::shared_ptr<const std::byte> bytes;
  };

  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const override {
    const std::size_t skipped = offset % kChunkSize;
    const std::uint64_t start = offset - skipped;
    const std::size_t length = std::min<std::uint64_t>(kChunkSize, size() - start);
    if (skipped == 0 && out.size() >= length) {
      const std::span whole =
          out.first(out.size() == size() - start ? out.size() : out.size() & ~(kChunkSize - 1));
      read_chunks(start, whole);
      return whole.size();
    }
    const std::size_t count = std::min(out.size(), length - skipped);
    std::copy_n(kept_chunk(start, length).get() + skipped, count, out.data());
    return count;
  }

  void read_chunks(std::uint64_t start, std::span<std::byte> out) const {
    plain_->read(start, out);
    for (std::size_t at = 0; at < out.size(); at += kChunkSize) {
      const auto chunk = out.subspan(at, std::min(kChunkSize, out.size() - at));
      if (hash_of(chunk) == chunks_[(start + at) / kChunkSize]) continue;
      throw_changed(name(), "damaged or changed: a chunk does not match its checksum", start + at);
    }
  }

  // Tensors do not end where chunks do, so several reads in a row want parts of the same chunk.
  std::shared_ptr<const std::byte> kept_chunk(std::uint64_t start, std::size_t length) const {
    Kept& kept = kept_[start / kChunkSize % kept_.size()];
    if (const std::scoped_lock lock(mutex_); kept.bytes && kept.start == start) return kept.bytes;
    const std::shared_ptr<std::byte> bytes = allocate_buffer(length);
    read_chunks(start, {bytes.get(), length});
    const std::scoped_lock lock(mutex_);
    kept = {start, bytes};
    return bytes;
  }

  std::shared_ptr<const Input> plain_;
  std::vector<Digest> chunks_;
  mutable std::mutex mutex_;  // Guards `kept_`.
  mutable std::array<Kept, 3> kept_;
};

// Its paths start in the folder.
class CheckedStorage final : public Storage {
 public:
  CheckedStorage(CheckedFiles files, Location folder)
      : files_(std::move(files)), folder_(std::move(folder)) {}

  [[nodiscard]] std::vector<std::string> list(const std::string& /*folder*/) const override {
    return files_.names();
  }
  [[nodiscard]] std::shared_ptr<const Input> open(const std::string& path) const override {
    return files_.open(std::filesystem::path(path).lexically_normal().generic_string());
  }
  bool write(const std::string& path, const Fill& /*fill*/, Put /*put*/,
             bool /*durable*/) override {
    remove(path);
    return false;
  }
  void remove(const std::string& path) override {
    throw IoError(label(path), "change", std::make_error_code(std::errc::read_only_file_system));
  }
  [[nodiscard]] std::string label(const std::string& path) const override {
    return (path.empty() ? folder_ : folder_ / path).label();
  }

 private:
  CheckedFiles files_;
  Location folder_;
};

class CheckedStore final : public Store {
 public:
  CheckedStore(CheckedFiles files, std::shared_ptr<const Store> model)
      : files_(std::move(files)), model_(std::move(model)) {}

  [[nodiscard]] const std::string& name() const noexcept override { return model_->name(); }
  [[nodiscard]] const Descriptor& structure() const noexcept override {
    return model_->structure();
  }
  [[nodiscard]] Metadata metadata() const override { return model_->metadata(); }
  [[nodiscard]] Nest<Value> fetch(Fetch how, const Place& subtree) const override {
    return model_->fetch(how, subtree);
  }
  void verify(const Place& subtree) const override {
    const bool is_all = subtree.structure.leaf_count() == structure().leaf_count();
    is_all ? files_.verify() : model_->verify(subtree);
  }

 private:
  CheckedFiles files_;
  std::shared_ptr<const Store> model_;
};

// Calls `job(offset, bytes)` for each chunk of the input, on several threads.
template <class Job>
void read_file_chunks(const Input& input, const LoadOptions& options, Job job) {
  ChunkList chunks(std::pmr::new_delete_resource(), 16 * kChunkSize);
  chunks.add(0, input.size());
  for_each_batch(input, chunks, options, [&](std::span<const Chunk> batch) {
    const auto buffer = allocate_buffer(kChunkSize);
    for (const Chunk& chunk : batch) {
      const std::span bytes(buffer.get(), chunk.size);
      input.read(chunk.offset, bytes);
      job(chunk.offset, bytes);
    }
  });
}

bool stays_inside(const std::filesystem::path& name) {
  return !name.empty() && name.is_relative() && std::ranges::count(name, "..") == 0;
}

}  // namespace

void write_checksums(const Location& folder, std::span<const std::string> names,
                     const SaveOptions& options) {
  Builder<> record;
  record.begin_record(kFilesRecord);
  for (const std::string& name : names) {
    if (name == kChecksumsName) continue;
    const auto input = (folder / name).open_existing();
    const std::uint64_t count = chunk_count(input->size());
    std::vector<std::uint64_t> rows(2 * count);
    const auto digest = [&](std::uint64_t offset, std::span<const std::byte> bytes) {
      const Digest chunk = hash_of(bytes);
      rows[offset / kChunkSize * 2] = chunk.low;
      rows[(offset / kChunkSize * 2) + 1] = chunk.high;
    };
    read_file_chunks(*input, {.threads = options.threads}, digest);
    record.key(name).begin_dict().add("size", input->size());
    record.add("chunks", Tensor(std::move(rows), {count, 2})).end();
  }
  const Nest<Value> files = record.end().finish();
  save(folder / kChecksumsName, files, options);
}

CheckedFiles::CheckedFiles(Location folder, LoadOptions options)
    : folder_(std::move(folder)), options_(std::move(options)) {
  const auto input = (folder_ / kChecksumsName).open_existing();
  with_file(input->name(), [&] {
    const auto check = [](bool holds) {
      if (!holds) throw CorruptError("malformed: this is no record of the files in its folder");
    };
    const Nest<Value> record = open_reader(input, {.limits = options_.limits}).load();
    check(record.kind() == Kind::record && record.type_name() == kFilesRecord);
    for (const auto [key, entry] : record) {
      const std::string name(key.as_string());
      check(stays_inside(name) && entry.kind() == Kind::dict && entry.find("size") &&
            entry.find("chunks") && entry["size"].is_leaf() && entry["chunks"].is_leaf());
      const Value& size = entry["size"].value();
      const Value& chunks = entry["chunks"].value();
      check(size.kind() == ValueKind::integer && size.as_int() >= 0 && chunks.is_tensor());
      File& file = files_[name];
      file.size = size.as_uint();
      check(chunks.as_tensor().byte_size() == chunk_count(file.size) * sizeof(Digest));
      file.chunks.resize(chunk_count(file.size));
      chunks.as_tensor().read(0, std::as_writable_bytes(std::span(file.chunks)));
    }
  });
}

std::vector<std::string> CheckedFiles::names() const {
  std::vector<std::string> all;
  all.reserve(files_.size());
  for (const auto& [name, file] : files_) all.push_back(name);
  return all;
}

std::uint64_t CheckedFiles::total_size() const noexcept {
  std::uint64_t total = 0;
  for (const auto& [name, file] : files_) total += file.size;
  return total;
}

std::shared_ptr<const Input> CheckedFiles::open(const std::string& name) const {
  const Location place = folder_ / name;
  const auto file = files_.find(name);
  if (file == files_.end()) throw_changed(place.label(), "its folder has no checksums for it");
  auto plain = place.open();
  if (!plain) throw_changed(place.label(), "the file is missing");
  if (plain->size() != file->second.size) {
    throw_changed(place.label(), "damaged or changed: it has " + std::to_string(plain->size()) +
                                     " bytes, and had " + std::to_string(file->second.size));
  }
  return std::make_shared<CheckedInput>(std::move(plain), file->second.chunks);
}

void CheckedFiles::verify(const std::string& name, const Progress& progress) const {
  read_file_chunks(*open(name), {.threads = options_.threads, .progress = progress},
                   [](std::uint64_t, std::span<const std::byte>) {});
}

void CheckedFiles::verify() const {
  const std::uint64_t total = total_size();
  std::uint64_t before = 0;
  for (const auto& [name, file] : files_) {
    verify(name, [&](std::uint64_t done, std::uint64_t) {
      if (options_.progress) options_.progress(before + done, total);
    });
    before += file.size;
  }
}

Location CheckedFiles::checked_folder() const {
  return {std::make_shared<CheckedStorage>(*this, folder_), ""};
}

std::shared_ptr<const Store> CheckedFiles::around(std::shared_ptr<const Store> model) const {
  return std::make_shared<CheckedStore>(*this, std::move(model));
}

}  // namespace nestbuf::detail
