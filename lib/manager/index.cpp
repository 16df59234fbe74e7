#include "manager/index.hpp"

#include <algorithm>
#include <utility>

#include "checkpoint/archive.hpp"
#include "core/describe.hpp"
#include "core/shape.hpp"
#include "hash/aliases.hpp"
#include "nestbuf/builder.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::string_view kIndexType = "nestbuf.Step";
constexpr std::string_view kMalformed = "the index is malformed: ";
constexpr std::int64_t kIndexVersion = 2;
constexpr std::size_t kVectorRowSize = 5;  // Only the slice of a scalar takes fewer numbers.
constexpr std::uint8_t kEndOfName = 0xff;  // No text in UTF-8 has it.

// The index puts one level and up to ten leaves around the state.
Limits widened(Limits limits) noexcept {
  limits.max_depth = std::max(limits.max_depth, limits.max_depth + 1);
  limits.max_leaves = std::max(limits.max_leaves, limits.max_leaves + 10);
  return limits;
}

template <class T>
Tensor as_table(std::vector<T> numbers) {
  const std::size_t size = numbers.size();
  return {std::move(numbers), {size}};
}

Tensor table_of_names(const std::vector<std::string>& names) {
  std::vector<std::uint8_t> bytes;
  for (const std::string& name : names) {
    bytes.insert(bytes.end(), name.begin(), name.end());
    bytes.push_back(kEndOfName);
  }
  return as_table(std::move(bytes));
}

[[noreturn]] void throw_malformed(const std::string& fault) {
  throw CorruptError(std::string(kMalformed) + fault);
}

void demand(bool holds, const char* fault) {
  if (!holds) throw_malformed(fault);
}

class IndexParser {
 public:
  explicit IndexParser(const Nest<Value>& root) : root_(root) {}

  StepIndex parse() {
    if (version() > 1) {
      const Value token = field("token");
      demand(token.kind() == ValueKind::integer && token.as_int() >= 0, "it has no token");
      index_.token = static_cast<Token>(token.as_int());
    }
    demand(root_.find("state").has_value(), "it has no state");
    index_.state = root_.subtree({"state"});
    demand(std::ranges::none_of(index_.state.leaves(), &Value::is_tensor),
           "its state holds a tensor");
    const Value metric = field("metric");
    demand(metric.is_null() || metric.kind() == ValueKind::floating, "the metric is no float");
    if (!metric.is_null()) index_.metric = metric.as_float();
    const Value direction = field("higher_is_better");
    demand(direction.kind() == ValueKind::boolean, "higher_is_better is no bool");
    index_.higher_is_better = direction.as_bool();
    if (root_.find("time")) parse_time();
    parse_parts();
    if (root_.find("ranks")) parse_ranks();
    index_.numbers->make<Nest<Value>>(root_);
    rest_ = table<std::int64_t>("slices");
    index_.slices.reserve(rest_.size() / kVectorRowSize);
    while (!rest_.empty()) parse_slice();
    for (std::span<const Slice> rest = index_.slices; !rest.empty();) {
      const std::size_t leaf = rest.front().leaf;
      const std::span<const Slice> slices = index_.slices_of(leaf);
      at_leaf(leaf, [&] { check_tensor(spec_of(leaf), slices); });
      rest = rest.subspan(slices.size());
    }
    for (rest_ = table<std::int64_t>("ties"); !rest_.empty();) parse_tie();
    return std::move(index_);
  }

 private:
  [[nodiscard]] std::int64_t version() const {
    if (root_.kind() != Kind::record || root_.type_name() != kIndexType) {
      throw CorruptError(ErrorCode::wrong_format, "this is a checkpoint, not the index of a step");
    }
    const Value version = field("version");
    demand(version.kind() == ValueKind::integer && version.as_int() > 0, "it has no version");
    if (version.as_int() <= kIndexVersion) return version.as_int();
    throw CorruptError(ErrorCode::newer_format,
                       "index version " + std::to_string(version.as_int()) +
                           " needs a newer nestbuf: this one reads up to version " +
                           std::to_string(kIndexVersion));
  }

  void parse_time() {
    const Value time = field("time");
    demand(time.kind() == ValueKind::integer, "the time is no integer");
    index_.time.emplace(std::chrono::nanoseconds(time.as_int()));
  }

  void parse_parts() {
    const auto halves = table<std::uint64_t>("parts");
    demand(halves.size() % 2 == 0, "a table ends within a row");
    for (std::size_t i = 0; i < halves.size(); i += 2) {
      index_.parts.push_back({halves[i], halves[i + 1]});
    }
  }

  void parse_ranks() {
    const Value count = field("ranks");
    demand(count.kind() == ValueKind::integer && count.as_int() > 0 &&
               std::cmp_less_equal(count.as_int(), index_.parts.size()),
           "a rank has no part");
    index_.ranks = {static_cast<std::size_t>(count.as_int()), names("differing"), names("partial")};
  }

  [[nodiscard]] std::vector<std::string> names(const std::string& name) const {
    std::vector<std::string> found;
    for (std::span<const std::uint8_t> rest = table<std::uint8_t>(name); !rest.empty();) {
      const auto end = std::ranges::find(rest, kEndOfName);
      demand(end != rest.end(), "a table ends within a row");
      found.emplace_back(rest.begin(), end);
      rest = {end + 1, rest.end()};
    }
    return found;
  }

  void parse_slice() {
    const std::size_t leaf = take_below(index_.state.leaf_count(), "a slice has no leaf");
    demand(index_.slices.empty() || index_.slices.back().leaf <= leaf, "slices are out of order");
    at_leaf(leaf, [&] {
      const std::vector<std::int64_t>& whole = *spec_of(leaf).dims;
      const std::size_t part = take_below(index_.parts.size(), "a slice has no part");
      const std::size_t part_leaf = take_below(INT32_MAX, "a slice has no leaf in its part");
      const auto offsets = take(whole.size());
      const auto dims = take(whole.size());
      demand(lies_within(offsets, dims, whole), "a slice lies outside its tensor");
      index_.slices.push_back({leaf, part, part_leaf, offsets, dims});
    });
  }

  static void check_tensor(const TensorSpec& spec, std::span<const Slice> slices) {
    if (slices.size() > 1) {
      for (const Slice& slice : slices) {
        demand(has_whole_bytes(spec.dtype, slice.offsets, slice.dims),
               "a slice splits a byte of a packed tensor");
        demand(std::ranges::count(slice.dims, 0) == 0, "one of several slices is empty");
      }
    }
    demand(tile_exactly(slices, *spec.dims), "slices overlap or leave gaps");
  }

  void parse_tie() {
    const std::size_t leaf = take_below(index_.state.leaf_count(), "a tie has no leaf");
    const std::size_t first = take_below(leaf, "a leaf is not tied to an earlier one");
    demand(index_.ties.empty() || index_.ties.rbegin()->first < leaf, "ties are out of order");
    at_leaf(leaf, [&] {
      demand(index_.slices_of(leaf).empty(), "a tied leaf has slices");
      demand(!index_.slices_of(first).empty(), "a leaf is tied to one without slices");
      demand(spec_of(leaf) == spec_of(first), "tied leaves differ in dtype or dims");
    });
    index_.ties.emplace_hint(index_.ties.end(), leaf, first);
  }

  [[nodiscard]] const TensorSpec& spec_of(std::size_t leaf) const {
    const Value& value = index_.state.leaves()[leaf];
    demand(value.kind() == ValueKind::spec && value.as_spec().dims &&
               extent_of(value.as_spec().dtype, *value.as_spec().dims).fault == nullptr,
           "a tensor has no valid dtype and dims");
    return value.as_spec();
  }

  [[nodiscard]] Value field(const std::string& name) const {
    if (!root_.find(name) || !root_[name].is_leaf()) throw_malformed("it has no leaf " + name);
    return root_[name].value();
  }

  template <class T>
  [[nodiscard]] std::span<const T> table(const std::string& name) const {
    const Value value = field(name);
    if (!value.is_tensor() || value.as_tensor().dtype() != dtype_of<T>) {
      throw_malformed(name + " is no tensor of " + std::string(dtype_name(dtype_of<T>)));
    }
    return value.as_tensor().values<const T>();
  }

  std::span<const std::int64_t> take(std::size_t count) {
    demand(count <= rest_.size(), "a table ends within a row");
    return std::exchange(rest_, rest_.subspan(count)).first(count);
  }

  std::size_t take_below(std::size_t bound, const char* fault) {
    const auto number = static_cast<std::size_t>(take(1).front());
    demand(number < bound, fault);
    return number;
  }

  template <class F>
  void at_leaf(std::size_t leaf, F work) const {
    with_path(work, [&] { return index_.state.leaf_path(leaf); });
  }

  Nest<Value> root_;
  StepIndex index_;
  std::span<const std::int64_t> rest_;  // Of the table being read.
};

}  // namespace

void StepIndex::add_slice(const Slice& slice) {
  const auto kept = [&](Dims from) -> Dims {
    return numbers->generate<std::int64_t>(from.size(), [&](std::size_t i) { return from[i]; });
  };
  slices.push_back(
      {slice.leaf, slice.part, slice.part_leaf, kept(slice.offsets), kept(slice.dims)});
}

void StepIndex::add_whole(std::size_t leaf, std::size_t part, std::size_t part_leaf, Dims dims) {
  add_slice({leaf, part, part_leaf, std::vector<std::int64_t>(dims.size()), dims});
}

std::span<const Slice> StepIndex::slices_of(std::size_t leaf) const noexcept {
  const auto found = std::ranges::equal_range(slices, leaf, {}, &Slice::leaf);
  return {found.begin(), found.end()};
}

std::size_t StepIndex::untied(std::size_t leaf) const noexcept {
  const auto tie = ties.find(leaf);
  return tie == ties.end() ? leaf : tie->second;
}

Nest<Value> without_tensors(View<const Value> state) {
  TensorSpec spec;
  return generate_nest<Value>(state, [&](std::size_t i) {
    const Value& leaf = state.leaves()[i];
    if (!leaf.is_tensor()) return leaf;
    spec.dtype = leaf.as_tensor().dtype();
    spec.dims.emplace(leaf.as_tensor().dims().begin(), leaf.as_tensor().dims().end());
    return with_type_of(leaf, spec);
  });
}

std::vector<std::size_t> tie_tensors(View<const Value> state, StepIndex& index) {
  std::vector<std::size_t> untied;
  AliasSet tensors(state.leaves(), std::pmr::new_delete_resource());
  for (std::size_t leaf = 0; leaf < state.leaf_count(); ++leaf) {
    if (!state.leaves()[leaf].is_tensor()) continue;
    const std::size_t first = tensors.first_leaf(tensors.add(leaf));
    if (first == leaf) {
      untied.push_back(leaf);
    } else {
      index.ties.emplace_hint(index.ties.end(), leaf, first);
    }
  }
  return untied;
}

Nest<Value> index_file(const StepIndex& index, SaveOptions& options) {
  std::vector<std::uint64_t> parts;
  for (const Digest& part : index.parts) parts.insert(parts.end(), {part.low, part.high});
  const auto append = [](std::vector<std::int64_t>& table, auto... numbers) {
    (table.push_back(static_cast<std::int64_t>(numbers)), ...);
  };
  std::size_t size = 0;
  for (const Slice& slice : index.slices) size += 3 + slice.offsets.size() + slice.dims.size();
  std::vector<std::int64_t> slices;
  slices.reserve(size);
  for (const Slice& slice : index.slices) {
    append(slices, slice.leaf, slice.part, slice.part_leaf);
    slices.insert(slices.end(), slice.offsets.begin(), slice.offsets.end());
    slices.insert(slices.end(), slice.dims.begin(), slice.dims.end());
  }
  std::vector<std::int64_t> ties;
  for (const auto& [leaf, first] : index.ties) append(ties, leaf, first);

  options.limits = widened(options.limits);
  options.metadata = index.metadata;
  Builder<> b({}, options.limits);
  b.begin_record(kIndexType).add("version", kIndexVersion);
  b.add("token", static_cast<std::int64_t>(index.token));
  b.add("metric", index.metric ? Value(*index.metric) : Value());
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  b.add("time", static_cast<std::int64_t>(now.count()));
  b.add("higher_is_better", index.higher_is_better).add("state", index.state);
  b.add("parts", as_table(std::move(parts))).add("slices", as_table(std::move(slices)));
  if (index.ranks.count > 0) {
    b.add("ranks", static_cast<std::int64_t>(index.ranks.count));
    b.add("differing", table_of_names(index.ranks.differing));
    b.add("partial", table_of_names(index.ranks.partial));
  }
  return b.add("ties", as_table(std::move(ties))).end().finish();
}

void check_index(const Nest<Value>& root, std::span<const std::size_t> sharded) {
  try {
    const StepIndex index = IndexParser(root).parse();
    for (const std::size_t leaf : sharded) {
      with_path([&] { demand(!index.slices_of(leaf).empty(), "no part has a slice of it"); },
                [&] { return index.state.leaf_path(leaf); });
    }
  } catch (const CorruptError& error) {
    std::string_view fault = error.reason();
    if (fault.starts_with(kMalformed)) fault.remove_prefix(kMalformed.size());
    throw UsageError(std::string(fault) +
                         ": the processes must agree on how this tensor is sharded, and their "
                         "shards must make up all of it",
                     error.path());
  }
}

StepIndex read_index(const std::shared_ptr<const Input>& input, const Limits& limits) {
  const Reader reader = open_reader(input, {.limits = widened(limits)});
  StepIndex index = with_file(input->name(), [&] { return IndexParser(reader.load()).parse(); });
  index.metadata = reader.metadata();
  return index;
}

Digest manifest_digest(const Input& input) {
  Footer footer{};
  input.read(input.size() - sizeof footer, std::as_writable_bytes(std::span(&footer, 1)));
  return footer.manifest_digest;
}

}  // namespace nestbuf::detail
