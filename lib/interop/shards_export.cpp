// Several files cannot be replaced at once, but their index can. So new shards are written under
// tagged names, beside the old ones, and the index moves from one whole set to the next.

#include <algorithm>
#include <deque>

#include "core/bytes.hpp"
#include "core/text.hpp"
#include "interop/json.hpp"
#include "interop/model_files.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/builder.hpp"
#include "storage/atomic_file.hpp"

namespace nestbuf::detail {
namespace {

// In order, and at least one.
std::vector<std::span<const NamedTensor>> split_into_shards(std::span<const NamedTensor> tensors,
                                                            std::uint64_t max_size) {
  std::vector<std::span<const NamedTensor>> shards;
  std::size_t first = 0;
  std::uint64_t size = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    size += tensors[i].tensor().byte_size();
    if (size > max_size && i > first) {
      shards.push_back(tensors.subspan(first, i - first));
      first = i;
      size = tensors[i].tensor().byte_size();
    }
  }
  shards.push_back(tensors.subspan(first));
  return shards;
}

constexpr const char* kOvertaken = "another export has replaced the model meanwhile";

class ShardedExport {
 public:
  ShardedExport(const ModelFiles& model, std::span<const NamedTensor> tensors,
                const Metadata& metadata, OutputBudget budget, const ExportOptions& options)
      : model_(&model),
        options_(&options),
        shards_(split_into_shards(tensors, options.max_shard_size)) {
    for (std::size_t nth = 0; nth < shards_.size(); ++nth) {
      total_ += layouts_.emplace_back(shards_[nth], metadata, budget).payload_size();
      usual_.push_back(model.shard_name(nth, shards_.size()));
      tagged_.push_back(model.shard_name(nth, shards_.size(), tag_));
    }
    if (!is_utf8(usual_[0]) || has_surrogate(usual_[0])) {
      throw UsageError("the name of an index must be UTF-8");
    }
    budget.spend(index_text(usual_).size());
  }

  // A store has no renames or links, so the shards are written under their final names. A rival
  // that finishes first sweeps them away, and the marker with them.
  void upload() {
    const Location& folder = model_->place();
    const Location marker = folder / model_->marker_name(tag_);
    const auto put_empty = [&](const Location& object, Storage::Put put) {
      return folder.storage->write(object.path, [](Sink&) {}, put, false);
    };
    const auto expect_marker = [&] {
      if (!marker.open()) throw UsageError(kOvertaken);
    };
    put_empty(marker, Storage::Put::unique);
    // Of two rivals, only one can make an empty first shard, and so have the usual names.
    const bool is_first =
        usual_names_are_free() && put_empty(folder / usual_[0], Storage::Put::exclusive);
    const NameList& names = is_first ? usual_ : tagged_;
    std::optional<ModelFiles::Turn> turn;
    ModelFiles::Names superseded;
    try {
      for (std::size_t nth = 0; nth < shards_.size(); ++nth) {
        const auto fill = [&](Sink& sink) {
          write_shard(nth, sink);
          expect_marker();
        };
        (folder / names[nth]).replace(fill, options_->durable);
      }
      turn.emplace(*model_, options_->progress, total_);
      expect_marker();
      const NameList found = folder.list();
      const auto is_there = [&](const std::string& name) {
        return std::ranges::count(found, name) != 0;
      };
      if (!std::ranges::all_of(names, is_there)) throw UsageError(kOvertaken);
      superseded = model_->listed_by(model_->target());
    } catch (...) {
      try {
        if (!is_first || marker.open()) {
          for (const std::string& name : names) (folder / name).remove();
          marker.remove();
        } else {  // The usual names may be another export's by now.
          if (!turn) turn.emplace(*model_, Progress(), total_);
          const auto is_marker = [&](const std::string& name) { return model_->is_marker(name); };
          if (std::ranges::none_of(folder.list(), is_marker)) model_->sweep({});
        }
      } catch (const IoError&) {
        // The first error says more, and a later export sweeps the shards away.
      }
      throw;
    }
    (folder / model_->target())
        .replace([&](Sink& sink) { sink.write(as_bytes(index_text(names))); }, options_->durable);
    model_->sweep(superseded);
    if (options_->replace) model_->remove_rivals(options_->durable);
  }

  void run() {
    AtomicFile index(path(model_->target()), options_->durable);
    write_shards();
    const ModelFiles::Turn turn(*model_, options_->progress, total_);
    const ModelFiles::Names superseded = model_->listed_by(model_->target());
    const bool names_are_free = usual_names_are_free();
    publish(index, names_are_free);
    model_->sweep(superseded);
    if (!names_are_free) {
      drop_tags();
      model_->sweep({});
    }
    if (options_->replace) model_->remove_rivals(options_->durable);
  }

 private:
  using NameList = std::vector<std::string>;

  [[nodiscard]] std::filesystem::path path(const std::string& name) const {
    return model_->folder() / name;
  }

  [[nodiscard]] bool link(const std::string& from, const std::string& to) const {
    return retry([&] { return file_system().link(path(from).c_str(), path(to).c_str()); }) == 0;
  }

  [[nodiscard]] std::string index_text(const NameList& names) const {
    Builder<> builder;
    builder.begin_dict().key("metadata").begin_dict().add("total_size", total_).end();
    builder.key("weight_map").begin_dict();
    for (std::size_t nth = 0; nth < shards_.size(); ++nth) {
      for (const NamedTensor& tensor : shards_[nth]) builder.add(tensor.name, names[nth]);
    }
    const Nest<Value> listing = builder.end().end().finish();
    return json_text(listing);
  }

  // A file of weights that this export replaces. A symlink does not count, as writing follows it.
  [[nodiscard]] std::optional<std::string> predecessor() const {
    ModelFiles::Names names = model_->listed_by(model_->target());
    if (options_->replace) names.merge(model_->rivals());
    for (const std::string& name : names) {
      struct stat status{};
      if (name.find('/') == std::string::npos &&
          file_system().lstat(path(name).c_str(), &status) == 0 && S_ISREG(status.st_mode)) {
        return name;
      }
    }
    return std::nullopt;
  }

  // Into temporary files. Each starts as the replacement of a link to an old shard, so that no
  // more people can read the new weights than could read the old.
  void write_shards() {
    const std::optional<std::string> old = predecessor();
    for (std::size_t nth = 0; nth < shards_.size(); ++nth) {
      const bool linked = old && link(*old, tagged_[nth]);
      try {
        files_.emplace_back(path(tagged_[nth]), options_->durable);
      } catch (...) {
        discard(tagged_);
        throw;
      }
      if (linked) discard({tagged_[nth]});
      write_shard(nth, files_.back());
    }
  }

  void write_shard(std::size_t nth, Sink& sink) {
    layouts_[nth].write(sink, [&](std::uint64_t done, std::uint64_t /*of_shard*/) {
      if (options_->progress) options_->progress(written_ + done, total_);
    });
    written_ += layouts_[nth].payload_size();
  }

  [[nodiscard]] bool usual_names_are_free() const {
    const ModelFiles::Names in_use = model_->in_use();
    return std::ranges::none_of(usual_, [&](const std::string& name) {
      return in_use.contains(name) || model_->has(name);
    });
  }

  // Once the index is in place the model is the new one. Until then, a failure leaves no trace.
  void publish(AtomicFile& index, bool under_usual_names) {
    const NameList& names = under_usual_names ? usual_ : tagged_;
    try {
      index.write(as_bytes(index_text(names)));
      for (AtomicFile& file : files_) file.commit();
      if (under_usual_names) rename_shards();
      index.commit();
    } catch (...) {
      if (!model_->listed_by(model_->target()).contains(names[0])) {
        discard(tagged_);
        if (under_usual_names) discard(usual_);
      }
      throw;
    }
  }

  void rename_shards() const {
    for (std::size_t nth = 0; nth < shards_.size(); ++nth) {
      const auto from = path(tagged_[nth]);
      const auto to = path(usual_[nth]);
      if (retry([&] { return file_system().rename(from.c_str(), to.c_str()); }) != 0) {
        throw_errno(to, "write");
      }
    }
    if (options_->durable) model_->sync();
  }

  // Gives the shards their usual names too, and moves the index to those. Where that cannot be
  // done, as on a file system without hard links, the model is just as whole with its tags.
  void drop_tags() const {
    try {
      if (!usual_names_are_free()) return;
      for (std::size_t nth = 0; nth < shards_.size(); ++nth) {
        if (!link(tagged_[nth], usual_[nth])) return;
      }
      if (options_->durable) model_->sync();
      AtomicFile index(path(model_->target()), options_->durable);
      index.write(as_bytes(index_text(usual_)));
      index.commit();
    } catch (const IoError&) {
      // Either index may be in place, and it must be there for good before the other's shards go.
      if (options_->durable) model_->sync();
    }
  }

  void discard(const NameList& names) const {
    for (const std::string& name : names) {
      retry([&] { return file_system().unlink(path(name).c_str()); });
    }
  }

  const ModelFiles* model_;
  const ExportOptions* options_;
  std::vector<std::span<const NamedTensor>> shards_;
  std::vector<SafetensorsLayout> layouts_;
  std::uint64_t total_ = 0;
  std::uint64_t written_ = 0;
  std::string tag_ = ModelFiles::new_tag();
  NameList usual_;
  NameList tagged_;
  std::deque<AtomicFile> files_;
};

}  // namespace

void export_shards(const ModelFiles& model, std::span<const NamedTensor> tensors,
                   const Metadata& metadata, OutputBudget budget, const ExportOptions& options) {
  if (tensors.empty())
    throw UsageError(ErrorCode::unsupported, "there is no tensor to put in a shard");
  ShardedExport shards(model, tensors, metadata, budget, options);
  model.is_local() ? shards.run() : shards.upload();
}

}  // namespace nestbuf::detail
