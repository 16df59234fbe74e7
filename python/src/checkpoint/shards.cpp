// What the writer of nestbuf/distributed is made of.

#include "shards.hpp"

#include <algorithm>
#include <unordered_map>

#include "calls.hpp"
#include "core/describe.hpp"
#include "manager/open.hpp"
#include "manager/run_writer.hpp"
#include "part.hpp"
#include "storage/python_storage.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {

std::vector<std::int64_t> to_numbers(nb::handle numbers) {
  std::vector<std::int64_t> converted;
  converted.reserve(nb::len(numbers));
  for (const nb::handle number : numbers) converted.push_back(nb::cast<std::int64_t>(number));
  return converted;
}

nb::tuple from_digest(const Digest& digest) { return nb::make_tuple(digest.low, digest.high); }

namespace {

// It reads no element, but refuses the tensors that a save would.
nb::list notes_of(const nb::list& tensors) {
  const values::Converted converted(tensors, {});
  nb::list notes;
  for (const Value& leaf : converted.view().leaves()) notes.append(from_utf8(leaf.type().note));
  return notes;
}

// Under the key None, which comes last, a rank may keep what is no shard.
nb::tuple write_part(nb::handle folder, detail::Token token, std::size_t number,
                     const nb::dict& tensors, const SaveOptions& saving) {
  const values::Converted converted(tensors, {.limits = WalkLimits(saving.limits)});
  const View<const Value> part = converted.view();
  const std::size_t shards = part.size() - (tensors.contains(nb::none()) ? 1 : 0);
  nb::list leaves;
  for (std::size_t nth = 0; nth < shards; ++nth) {
    const std::size_t position = part.inserted(nth);
    const std::size_t leaf = part.leaf_offset(position);
    if (!part.child(position).is_leaf() || !part.leaves()[leaf].is_tensor()) {
      throw UsageError(ErrorCode::unsupported, "at " + detail::describe(part.leaf_path(leaf)) +
                                                   ": a shard is a dense tensor with elements");
    }
    leaves.append(leaf);
  }
  const detail::Attempt attempt(detail::StepFolder(to_location(folder)), token);
  const Digest digest = unlocked([&] { return attempt.write_part(number, part, saving); });
  return nb::make_tuple(from_digest(digest), leaves);
}

// Adds what the ranks have written to the job.
void list_shards(const values::Converted& converted, const nb::dict& sharded, const nb::list& parts,
                 detail::StepJob& job) {
  detail::StepIndex& index = job.shards;
  std::unordered_map<PyObject*, PyObject*> tensors;  // From a stand-in to the list of its ties.
  std::unordered_map<PyObject*, std::size_t> first_leaves;  // By that list.
  for (const auto [name, stand_ins] : sharded) {
    for (const nb::handle stand_in : stand_ins) tensors.emplace(stand_in.ptr(), stand_ins.ptr());
    first_leaves.emplace(stand_ins.ptr(), SIZE_MAX);
  }
  for (std::size_t leaf = 0; leaf < converted.objects().size(); ++leaf) {
    const auto found = tensors.find(converted.objects()[leaf]);
    if (found == tensors.end()) continue;
    std::size_t& first = first_leaves.at(found->second);
    first = std::min(first, leaf);
    if (first != leaf) index.ties.emplace(leaf, first);
  }
  for (const auto [name, stand_ins] : sharded) {
    job.sharded.push_back(first_leaves.at(stand_ins.ptr()));
  }
  if (std::ranges::count(job.sharded, SIZE_MAX) > 0) {
    throw UsageError("the state has no place for one of the sharded tensors");
  }
  for (const nb::handle part : parts) {
    const nb::object rows = part[1];
    for (const nb::handle row : rows) {
      const nb::object stand_ins = sharded[row[0]];
      const std::size_t leaf = first_leaves.at(stand_ins.ptr());
      index.add_slice({leaf, index.parts.size(), nb::cast<std::size_t>(row[1]), to_numbers(row[2]),
                       to_numbers(row[3])});
    }
    const nb::object digest = part[0];
    index.parts.push_back({nb::cast<std::uint64_t>(digest[0]), nb::cast<std::uint64_t>(digest[1])});
  }
}

// The coordinator's side of one save.
class ShardedSave {
 public:
  ShardedSave(nb::handle folder, const nb::dict& options, const SaveOptions& saving)
      : ShardedSave(to_location(folder), to_manager_options(options, saving)) {}

  [[nodiscard]] detail::Token token() const noexcept { return attempt_.token(); }

  void set_ranks(std::size_t count, const nb::list& differing, const nb::list& partial) {
    if (differing.size() + partial.size() == 0) return;
    ranks_.count = count;
    for (const nb::handle name : differing) ranks_.differing.emplace_back(to_utf8(name));
    for (const nb::handle name : partial) ranks_.partial.emplace_back(to_utf8(name));
  }

  void commit(nb::handle state, nb::handle encode, const nb::dict& sharded, const nb::list& parts,
              nb::handle metric, const nb::list& live, const SaveOptions& options) {
    const values::Converted converted(state,
                                      {.encode = encode, .limits = WalkLimits(options.limits)});
    detail::StepJob job = {converted.view(), std::nullopt, options};
    if (!metric.is_none()) job.metric = nb::cast<double>(metric);
    job.shards.ranks = ranks_;
    list_shards(converted, sharded, parts, job);
    std::vector<detail::Token> spared;
    for (const nb::handle token : live) spared.push_back(nb::cast<detail::Token>(token));
    unlocked([&] {
      if (attempt_.folder().step()) {
        writer_.commit(attempt_, std::move(job), spared);
      } else {
        commit_alone(attempt_, std::move(job),
                     [&](std::string line) { run_.warn(std::move(line)); });
      }
    });
  }

  void abandon() const {
    unlocked([&] { attempt_.abandon(); });
  }
  [[nodiscard]] nb::list take_warnings() { return from_warnings(run_.take_warnings()); }

 private:
  ShardedSave(const detail::Location& folder, const ManagerOptions& options)
      : run_(folder.parent(), options), attempt_(unlocked([&] {
          return begin(detail::StepFolder(folder, options.durable, options.limits));
        })) {}

  detail::Attempt begin(const detail::StepFolder& folder) {
    if (folder.step()) {
      writer_.make_way(*folder.step(), {});
      return detail::Attempt::begin(folder);
    }
    if (!detail::keeps_everything(run_.options())) {
      throw UsageError("the keep options are for the steps of a run: give the writer a step");
    }
    return detail::begin_alone(folder);
  }

  detail::Run run_;
  detail::RunWriter writer_{run_};
  detail::Attempt attempt_;
  detail::RankNames ranks_;
};

nb::tuple newest_step(nb::handle run) {
  const detail::Location folder = to_location(run);
  std::vector<std::string> warnings;
  const auto step = unlocked([&] { return detail::newest_committed(folder, warnings); });
  const nb::list lines = from_warnings(warnings);
  return step ? nb::make_tuple(*step, lines) : nb::make_tuple(nb::none(), lines);
}

}  // namespace

void bind_shards(nb::module_& module) {
  module.def("newest_step", newest_step);
  module.def("step_name", [](std::uint64_t step) { return from_utf8(detail::step_name(step)); });
  module.def("notes_of", notes_of);
  module.def("write_part", write_part);
  nb::class_<ShardedSave>(module, "ShardedSave")
      .def(nb::init<nb::handle, const nb::dict&, const SaveOptions&>())
      .def_prop_ro("token", &ShardedSave::token)
      .def("set_ranks", &ShardedSave::set_ranks)
      .def("commit", &ShardedSave::commit, nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg())
      .def("abandon", &ShardedSave::abandon)
      .def("take_warnings", &ShardedSave::take_warnings);
  bind_shard_reading(module);
}

}  // namespace nestbuf::python::checkpoint
