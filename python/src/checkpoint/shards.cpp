// What nestbuf/distributed is made of. A folder is `(name, names, ranges, store)`: see `Folder` in
// _core.pyi.

#include "manager/shards.hpp"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "calls.hpp"
#include "core/describe.hpp"
#include "manager/folder.hpp"
#include "manager/open.hpp"
#include "part.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

detail::FolderInput callback_folder(const nb::bytes& name, nb::handle names, nb::handle ranges) {
  const std::filesystem::path folder = to_file_name(name);
  const auto list = [names = share(names)](const std::string& path) {
    const nb::gil_scoped_acquire gil;
    std::vector<std::string> found;
    const nb::object entries = nb::handle(names.get())(from_utf8(path));
    for (const nb::handle entry : entries) found.emplace_back(to_utf8(nb::str(entry)));
    return found;
  };
  const auto open = [folder, ranges = share(ranges)](const std::string& path) {
    const nb::gil_scoped_acquire gil;
    try {
      const nb::object file = nb::handle(ranges.get())(from_utf8(path));
      return callback_input(file[0], folder / path, nb::cast<std::uint64_t>(file[1]));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_FileNotFoundError)) throw;
      return std::shared_ptr<const detail::Input>();
    }
  };
  return {folder, list, open};
}

detail::FolderInput input_of(const nb::tuple& folder) {
  const auto name = nb::cast<nb::bytes>(folder[0]);
  return folder[1].is_none() ? detail::FolderInput::local(to_file_name(name))
                             : callback_folder(name, folder[1], folder[2]);
}

// Borrows from the folder.
detail::PutFile output_of(const nb::tuple& folder) {
  if (folder[3].is_none()) return detail::put_into(to_file_name(nb::cast<nb::bytes>(folder[0])));
  return [store = nb::handle(folder[3])](const std::string& name, View<const Value> state,
                                         const SaveOptions& options) {
    const nb::gil_scoped_acquire gil;
    Digest digest;
    store(from_utf8(name), nb::cpp_function([&](nb::handle write) {
            CallbackSink sink(write);
            digest = unlocked([&] { return detail::write_stream(sink, state, options); });
          }));
    return digest;
  };
}

std::vector<std::int64_t> to_numbers(nb::handle numbers) {
  std::vector<std::int64_t> converted;
  converted.reserve(nb::len(numbers));
  for (const nb::handle number : numbers) converted.push_back(nb::cast<std::int64_t>(number));
  return converted;
}

nb::tuple from_digest(const Digest& digest) { return nb::make_tuple(digest.low, digest.high); }

nb::tuple write_part(const nb::tuple& folder, std::size_t number, const nb::dict& tensors,
                     const SaveOptions& saving) {
  const values::Converted converted(tensors, {});
  const View<const Value> part = converted.view();
  nb::list leaves;
  for (std::size_t nth = 0; nth < part.size(); ++nth) {
    const std::size_t position = part.inserted(nth);
    const std::size_t leaf = part.leaf_offset(position);
    if (!part.child(position).is_leaf() || !part.leaves()[leaf].is_tensor()) {
      throw UsageError(ErrorCode::unsupported, "at " + detail::describe(part.leaf_path(leaf)) +
                                                   ": a shard is a dense tensor with elements");
    }
    leaves.append(leaf);
  }
  SaveOptions options = saving;
  options.metadata.clear();
  const detail::PutFile put = output_of(folder);
  const Digest digest = unlocked([&] { return put(detail::part_name(number), part, options); });
  return nb::make_tuple(from_digest(digest), leaves);
}

void commit(const nb::tuple& folder, nb::handle state, nb::handle encode, const nb::dict& sharded,
            const nb::list& parts, const SaveOptions& options) {
  const values::Converted converted(state, {.encode = encode});
  detail::StepIndex index;
  std::unordered_map<PyObject*, std::size_t> first_leaves;
  for (const auto [name, stand_in] : sharded) first_leaves.emplace(stand_in.ptr(), SIZE_MAX);
  for (std::size_t leaf = 0; leaf < converted.objects().size(); ++leaf) {
    const auto found = first_leaves.find(converted.objects()[leaf]);
    if (found == first_leaves.end()) continue;
    found->second = std::min(found->second, leaf);
    if (found->second != leaf) index.ties.emplace(leaf, found->second);
  }
  std::vector<std::size_t> sharded_leaves;
  sharded_leaves.reserve(first_leaves.size());
  for (const auto& [stand_in, leaf] : first_leaves) sharded_leaves.push_back(leaf);
  if (std::ranges::count(sharded_leaves, SIZE_MAX) > 0) {
    throw UsageError("the state has no place for one of the sharded tensors");
  }
  for (const nb::handle part : parts) {
    const nb::object rows = part[1];
    for (const nb::handle row : rows) {
      const nb::object stand_in = sharded[row[0]];
      const std::size_t leaf = first_leaves.at(stand_in.ptr());
      index.add_slice({leaf, index.parts.size(), nb::cast<std::size_t>(row[1]), to_numbers(row[2]),
                       to_numbers(row[3])});
    }
    const nb::object digest = part[0];
    index.parts.push_back({nb::cast<std::uint64_t>(digest[0]), nb::cast<std::uint64_t>(digest[1])});
  }
  const detail::PutFile put = output_of(folder);
  const detail::FolderInput input = input_of(folder);
  unlocked([&] {
    detail::expect_parts(input, index.parts);
    detail::commit_step(put, converted.view(), sharded_leaves, std::move(index), options);
  });
}

nb::tuple newest_step(const nb::tuple& run) {
  const detail::FolderInput input = input_of(run);
  std::vector<std::string> warnings;
  const auto step = unlocked([&] { return detail::newest_committed(input, warnings); });
  nb::list lines;
  for (const std::string& line : warnings) lines.append(from_utf8(line));
  return step ? nb::make_tuple(*step, lines) : nb::make_tuple(nb::none(), lines);
}

// A step whose parts are opened when they are needed.
class Shards {
 public:
  Shards(const nb::tuple& folder, const LoadOptions& options) : options_(options) {
    const detail::FolderInput input = input_of(folder);
    step_ = unlocked(
        [&] { return detail::open_folder(input, options, detail::OpenParts::when_needed); });
  }

  [[nodiscard]] Part root() const { return {detail::reader_of(step_), step_->name(), options_}; }

  [[nodiscard]] nb::tuple identity() const { return from_digest(step_->digest()); }

  void read(const nb::list& wanted) const {
    std::list<Buffer> buffers;
    std::vector<detail::StepStore::BoxRead> boxes;
    for (const nb::handle box : wanted) {
      const detail::Place leaf = detail::locate(step_->structure(), to_path(box[0]));
      detail::expect_leaf(leaf.structure);
      const std::span<std::byte> bytes = buffers.emplace_back(box[3], true).bytes();
      const Tensor out(bytes.data(), step_->index().spec_of(leaf.first_leaf).dtype,
                       to_numbers(box[2]));
      if (out.byte_size() != bytes.size()) throw UsageError("a box does not fill its buffer");
      boxes.push_back({leaf.first_leaf, to_numbers(box[1]), out});
    }
    unlocked([&] { step_->read_boxes(boxes); });
  }

 private:
  LoadOptions options_;
  std::shared_ptr<const detail::StepStore> step_;
};

}  // namespace

void bind_shards(nb::module_& module) {
  module.def("expect_no_step", [](const nb::tuple& folder) {
    const detail::FolderInput input = input_of(folder);
    unlocked([&] { detail::expect_no_step(input); });
  });
  module.def("open_folder", [](const nb::bytes& name, nb::handle names, nb::handle ranges,
                               const LoadOptions& options) {
    const detail::FolderInput folder = callback_folder(name, names, ranges);
    const auto step = unlocked([&] { return detail::open_folder(folder, options); });
    return Part{detail::reader_of(step), folder.name.native(), options};
  });
  module.def("newest_step", newest_step);
  module.def("step_name", [](std::uint64_t step) { return from_utf8(detail::step_name(step)); });
  module.def("write_part", write_part);
  module.def("commit_step", commit);
  nb::class_<Shards>(module, "Shards")
      .def(nb::init<const nb::tuple&, const LoadOptions&>())
      .def("root", &Shards::root)
      .def("identity", &Shards::identity)
      .def("read", &Shards::read);
}

}  // namespace nestbuf::python::checkpoint
