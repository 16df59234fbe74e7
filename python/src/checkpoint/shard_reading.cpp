// What the reader of nestbuf/distributed is made of.

#include <list>
#include <string>
#include <vector>

#include "calls.hpp"
#include "checkpoint/archive.hpp"
#include "manager/open.hpp"
#include "part.hpp"
#include "restore/cast.hpp"
#include "restore/executor.hpp"
#include "shards.hpp"
#include "storage/python_storage.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

nb::list from_names(const std::vector<std::string>& names) {
  nb::list converted;
  for (const std::string& name : names) {
    converted.append(own(PyUnicode_DecodeUTF8(name.data(), std::ssize(name), "replace")));
  }
  return converted;
}

// A step whose parts are opened when they are needed.
class Shards {
 public:
  Shards(nb::handle folder, const LoadOptions& options) : options_(options) {
    const detail::Location input = to_location(folder);
    step_ = unlocked(
        [&] { return detail::open_folder(input, options, detail::OpenParts::when_needed); });
  }

  [[nodiscard]] Part root() const { return {detail::reader_of(step_), step_->name(), options_}; }

  [[nodiscard]] nb::tuple identity() const { return from_digest(step_->digest()); }

  void verify_share(std::size_t nth, std::size_t count) const {
    unlocked([&] { step_->verify_share(nth, count); });
  }

  [[nodiscard]] nb::tuple ranks() const {
    const detail::RankNames& ranks = step_->index().ranks;
    return nb::make_tuple(ranks.count, from_names(ranks.differing), from_names(ranks.partial));
  }

  [[nodiscard]] Part part(std::size_t number) const {
    if (number >= step_->index().parts.size()) throw UsageError("the step has no such part");
    return unlocked([&] {
      const auto archive = step_->part(number);
      const std::shared_ptr<const detail::Input> input(archive, &archive->input());
      return Part{detail::open_reader(input, options_), input->name(), options_};
    });
  }

  [[nodiscard]] std::size_t untied(nb::handle path) const {
    return step_->index().untied(leaf_at(path));
  }

  void read(const nb::list& wanted) const {
    std::list<Buffer> buffers;
    std::vector<detail::StepStore::BoxRead> boxes;
    for (const nb::handle box : wanted) {
      const std::size_t leaf = leaf_at(box[0]);
      const DType dtype = step_->index().spec_of(leaf).dtype;
      // A box that is only verified needs a tensor that is not writable. Nothing reads that.
      Tensor out(static_cast<const void*>(this), dtype, to_numbers(box[2]));
      if (!box[3].is_none()) {
        const std::span<std::byte> bytes = buffers.emplace_back(box[3], true).bytes();
        if (out.byte_size() != bytes.size()) throw UsageError("a box does not fill its buffer");
        out = Tensor(bytes.data(), dtype, to_numbers(box[2]));
      }
      boxes.push_back({leaf, to_numbers(box[1]), out});
    }
    unlocked([&] { step_->read_boxes(boxes); });
  }

 private:
  [[nodiscard]] std::size_t leaf_at(nb::handle path) const {
    const detail::Place leaf = detail::locate(step_->structure(), to_path(path));
    detail::expect_leaf(leaf.structure);
    return leaf.first_leaf;
  }

  LoadOptions options_;
  std::shared_ptr<const detail::StepStore> step_;
};

// Overwrites host tensors as a restore would, or returns the first fault and its number.
nb::object transfer(const nb::list& sources, const nb::list& targets) {
  const values::Converted from(sources, {});
  const values::Converted to(targets, {});
  const RestoreOptions options = {.threads = 1};
  detail::Executor executor(options);
  Arena arena;
  for (std::size_t nth = 0; nth < sources.size(); ++nth) {
    const Tensor& saved = from.view().leaves()[nth].as_tensor();
    const Tensor& seen = to.view().leaves()[nth].as_tensor();
    const bool casts = saved.dtype() != seen.dtype();
    if (seen.source() != nullptr || (casts && !detail::can_cast(saved.dtype(), seen.dtype()))) {
      const std::string reason = "there is no cast from " + std::string(dtype_name(saved.dtype())) +
                                 " to " + std::string(dtype_name(seen.dtype()));
      return nb::make_tuple(nth, from_utf8(reason));
    }
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the caller gave it to be written.
    void* const memory = const_cast<void*>(seen.data());
    const Tensor& target = arena.make<Tensor>(memory, seen.dtype(), seen.dims(), seen.strides());
    const Tensor& source =
        casts ? arena.make<Tensor>(detail::cast_tensor(saved, seen.dtype())) : saved;
    const detail::Transfer move = {&source, &saved, &arena.make<detail::MemorySink>(target), nth};
    casts ? executor.create(move) : executor.overwrite(move);
  }
  const detail::Faults faults = unlocked([&] {
    const detail::Faults found = executor.check();
    return found.empty() ? executor.write() : found;
  });
  if (faults.empty()) return nb::none();
  return nb::make_tuple(faults.begin()->first, from_utf8(faults.begin()->second));
}

}  // namespace

void bind_shard_reading(nb::module_& module) {
  module.def("transfer", transfer);
  nb::class_<Shards>(module, "Shards")
      .def(nb::init<nb::handle, const LoadOptions&>())
      .def("root", &Shards::root)
      .def("identity", &Shards::identity)
      .def("verify_share", &Shards::verify_share)
      .def("ranks", &Shards::ranks)
      .def("part", &Shards::part)
      .def("untied", &Shards::untied)
      .def("read", &Shards::read);
}

}  // namespace nestbuf::python::checkpoint
