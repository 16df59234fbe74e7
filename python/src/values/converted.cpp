#include "values/converted.hpp"

#include <map>
#include <utility>

#include "core/describe.hpp"
#include "core/text.hpp"
#include "trees/table.hpp"

namespace nestbuf::python::values {
namespace {

// The arena of the last conversion, so that the next allocates nothing. The GIL guards it.
std::unique_ptr<Arena> spare_arena;

bool has_foreign_keys(const Step& step) noexcept {
  return step.keys.is_valid() && !Keys::of(step.keys).builtin;
}

void release_all(Refs& refs) {
  while (!refs.empty()) nb::steal(refs.pop()).reset();
}

}  // namespace

Converted::Converted(nb::handle state, const Options& options, unsigned depth)
    : options_(options),
      depth_(depth),
      arena_(spare_arena ? std::move(spare_arena) : std::make_unique<Arena>()),
      descriptor_(convert(state)) {}

Converted::~Converted() {
  constexpr std::size_t kMaxSpareBytes = std::size_t{1} << 20;
  if (spare_arena || arena_->capacity() > kMaxSpareBytes) return;
  arena_->reset();
  spare_arena = std::move(arena_);
}

Descriptor Converted::convert(nb::handle state) {
  const python::Package& package = python::Package::get();
  const bool is_for_file = !options_.encode.is_valid();
  if (is_for_file) {
    options_.encode = options_.is_template ? package.encode_for_template : package.encode_for_file;
  }
  tape_ = flatten(state, *package.policy, Py_None, objects_, options_.limits);
  // Live objects have no encoding as leaves, so a state without faults has none.
  const bool live = is_for_file || options_.live;
  if (std::ranges::any_of(tape_.steps, has_foreign_keys) || !convert_leaves(true) ||
      (live && !faults_.empty())) {
    // Rare, and too slow to look for in every dict and tensor: what its class does not tell.
    release_all(objects_);
    release_all(tokens_);
    faults_.clear();
    Policy& policy = options_.is_template ? *package.template_policy
                     : live               ? *package.live_policy
                                          : *package.expanding_policy;
    tape_ = flatten(state, policy, Py_None, objects_, options_.limits);
    if (std::ranges::any_of(tape_.steps, has_foreign_keys)) {
      throw UsageError("a dict's keys changed while it was read");
    }
    static_cast<void>(convert_leaves(false));
  }
  for (const Step& step : tape_.steps) {
    if (!step.rule->name.empty()) tokens_.add(step.type);
  }
  if (is_for_file && options_.elements && !options_.is_template) {
    note_views({values_, objects_.size()}, addresses_, *arena_);
  }
  const StaticEncoder encode = {[this](const Head& head) { return convert_static(head); },
                                !options_.static_data};
  const Descriptor descriptor = to_table(tape_, encode);
  if (!faults_.empty()) throw_faults();
  return descriptor;
}

// False if a leaf turns out to be a container.
bool Converted::convert_leaves(bool may_expand) {
  const Objects leaves = objects_.items();
  values_ = arena_->reserve<Value>(leaves.size());
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    Value& value = *std::construct_at(values_ + i);
    try {
      if (convert_plain(leaves[i], leaves[i], value)) continue;
      const nb::object encoded = options_.encode(nb::handle(leaves[i]), depth_ > 0);
      if (encoded.is_none() && may_expand) return false;
      value = convert_encoded(encoded, leaves[i]);
    } catch (const nb::python_error& error) {
      if (!error.matches(Package::get().unsupported_error)) throw;
      faults_.push_back({nullptr, i, detail::printable(to_utf8(nb::str(error.value())))});
    } catch (LimitError& error) {
      error.set_path(leaf_path(i));
      throw;
    } catch (const Error& error) {
      faults_.push_back({nullptr, i, error.reason()});
    }
  }
  return true;
}

Nest<Value> Converted::convert_static(const Head& head) {
  constexpr unsigned kMaxDepth = 32;
  if (depth_ == kMaxDepth) throw DepthError("static data contains itself, or is nested too deep");
  try {
    const Converted& data = statics_.emplace_back(
        head.static_data,
        Options{.encode = options_.encode, .elements = false, .limits = options_.limits},
        depth_ + 1);
    count_static(data);
    tokens_.add_borrowed(data.tokens());
    const auto is_array = [](const Value& value) {
      return value.is_tensor() || value.kind() == ValueKind::spec;
    };
    if (std::ranges::none_of(data.view().leaves(), is_array)) return data.nest();
    faults_.push_back({&head, 0, "its static data holds an array: make that a child"});
  } catch (const UsageError& error) {
    faults_.push_back({&head, 0, std::string("in its static data, ") + error.what()});
  }
  return {};
}

// Each piece of static data is a walk of its own, so one that is shared could multiply unseen.
void Converted::count_static(const Converted& data) {
  constexpr std::size_t kMaxNested = 10'000;
  static_count_ += data.static_count_ + 1;
  static_items_ += data.static_items_ + data.tape_.steps.size() + data.tape_.leaf_count();
  if (depth_ > 0 && static_count_ > kMaxNested) {
    throw LimitError("static data is past its fixed limit of " + std::to_string(kMaxNested) +
                     " containers with static data of their own");
  }
  if (static_items_ > options_.limits.max_containers()) options_.limits.throw_too_many_containers();
}

Path Converted::leaf_path(std::size_t leaf) const {
  Path path;
  std::size_t next = 0;
  const auto begin = [&](const Step* step, std::span<const Level> levels) {
    if (step == nullptr && next++ == leaf) path = shown_path(tape_, levels);
  };
  walk(tape_, begin, [](const Step&) {});
  return path;
}

void Converted::throw_faults() const {
  constexpr std::size_t kMaxShown = 50;
  std::map<std::pair<const Head*, std::size_t>, const std::string*> reasons;
  for (const Fault& fault : faults_) reasons[{fault.container, fault.leaf}] = &fault.reason;

  std::vector<std::pair<Path, const std::string*>> shown;
  std::size_t leaf = 0;
  const auto begin = [&](const Step* step, std::span<const Level> levels) {
    const auto found = reasons.find({step, step == nullptr ? leaf++ : 0});
    if (found == reasons.end() || shown.size() == kMaxShown) return;
    shown.emplace_back(shown_path(tape_, levels), found->second);
  };
  walk(tape_, begin, [](const Step&) {});

  std::string text = *shown.front().second;
  for (const auto& [path, reason] : std::span(shown).subspan(1)) {
    text += "\nat " + detail::describe(path) + ": " + *reason;
  }
  if (faults_.size() > shown.size()) {
    text += "\nand " + std::to_string(faults_.size() - shown.size()) + " more";
  }
  throw UsageError(ErrorCode::unsupported, text, shown.front().first);
}

}  // namespace nestbuf::python::values
