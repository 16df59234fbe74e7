// The index of a step, over parts that stay the same.

#include <array>
#include <cstring>

#include "checkpoint/file_kind.hpp"
#include "exercise.hpp"
#include "manager/open.hpp"
#include "mutate.hpp"
#include "nestbuf/restructure.hpp"
#include "steps.hpp"

namespace nestbuf::fuzz {
namespace {

using detail::OpenParts;
using detail::StepStore;

const LoadOptions& step_options() {
  static const LoadOptions kOptions = {.threads = 1, .limits = kLimits};
  return kOptions;
}

template <class T>
Tensor changed_table(const Tensor& table, test::Random& random) {
  std::vector<T> numbers(table.values<const T>().begin(), table.values<const T>().end());
  const auto anywhere = [&] {
    return numbers.begin() + static_cast<std::ptrdiff_t>(random.below(numbers.size()));
  };
  const auto any_number = [&] {
    const std::array<std::uint64_t, 5> choices = {random.below(4), random.below(50), UINT64_MAX,
                                                  INT64_MAX, std::uint64_t{1} << random.below(64)};
    return static_cast<T>(choices[random.below(3) == 0 ? random.below(choices.size()) : 0]);
  };
  const std::size_t change = numbers.empty() ? 0 : random.below(6);
  if (change == 0) {
    for (std::size_t count = 1 + random.below(9); count > 0; --count) {
      numbers.push_back(any_number());
    }
  } else if (change == 1) {
    numbers.erase(anywhere(), numbers.end());
  } else if (change == 2) {
    const std::vector<T> tail(anywhere(), numbers.end());
    numbers.insert(anywhere(), tail.begin(), tail.end());
  } else {
    *anywhere() = any_number();
  }
  const std::size_t size = numbers.size();
  return {std::move(numbers), {size}};
}

// A change to the bytes of a table seldom leaves rows that parse.
std::vector<std::byte> with_changed_table(std::span<const std::byte> file, test::Random& random) {
  const Nest<Value> root = loads(file, {.verify = false, .threads = 1, .limits = kLimits});
  const std::string name = std::array{"parts", "ties", "slices", "slices"}[random.below(4)];
  const Tensor& table = root[name].value().as_tensor();
  const Tensor changed = name == "parts" ? changed_table<std::uint64_t>(table, random)
                                         : changed_table<std::int64_t>(table, random);
  return nestbuf::dumps(replace_subtree(root, {name}, changed));
}

// An index, and the same parts for every token.
class OneStep final : public detail::Storage {
 public:
  explicit OneStep(std::span<const std::byte> index) : index_(index) {}

  [[nodiscard]] std::vector<std::string> list(const std::string&) const override {
    return {detail::kIndexName};
  }
  [[nodiscard]] std::shared_ptr<const detail::Input> open(const std::string& name) const override {
    if (name == detail::kIndexName) return detail::memory_input(index_);
    const auto token = detail::token_of_part(name);
    for (std::size_t part = 0; token && part < kStepParts; ++part) {
      if (name == detail::part_name(part, *token)) return detail::memory_input(step_parts()[part]);
    }
    return nullptr;
  }
  bool write(const std::string&, const Fill&, Put, bool) override { std::abort(); }
  void remove(const std::string&) override { std::abort(); }

 private:
  std::span<const std::byte> index_;
};

// Of each tensor, all but the first row.
void check_boxes(const StepStore& step, const Nest<Value>& state) {
  for (std::size_t leaf = 0; leaf < state.leaf_count(); ++leaf) {
    if (!state.leaves()[leaf].is_tensor()) continue;
    const Tensor& whole = state.leaves()[leaf].as_tensor();
    if (whole.dims().empty() || whole.size() == 0) continue;
    Numbers offsets(whole.dims().size());
    Numbers dims(whole.dims().begin(), whole.dims().end());
    ++offsets[0];
    --dims[0];
    const StepStore::BoxRead box = {leaf, offsets, Tensor::zeros(whole.dtype(), dims)};
    step.read_boxes({&box, 1});
    require(std::ranges::equal(box.out.values<const std::byte>(),
                               whole.values<const std::byte>().last(box.out.byte_size())),
            "a box reads alike");
  }
}

void check_step(const detail::Location& folder) {
  const auto lazy =
      attempt([&] { return detail::open_folder(folder, step_options(), OpenParts::when_needed); });
  if (!lazy) return;
  const auto early = attempt([&] { return detail::reader_of(*lazy).load(); });
  const auto step = attempt([&] { return detail::open_folder(folder, step_options()); });
  if (!step) return;

  // The parts are intact, so what opens has to load.
  const Reader reader = detail::reader_of(*step);
  reader.verify();
  const Nest<Value> state = reader.load();
  require(early && *early == state, "parts that are opened late read alike");
  require(reader.deferred() == state, "deferred tensors read alike");
  require(reader.mapped() == state, "mapped tensors read alike");
  check_boxes(**lazy, state);
  exercise(state, {.max_depth = kLimits.max_depth + 1,
                   .max_leaves = kLimits.max_leaves + 7,
                   .max_nodes = kLimits.max_nodes});
}

}  // namespace
}  // namespace nestbuf::fuzz

namespace fuzz = nestbuf::fuzz;

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  nestbuf::test::Random random(seed);
  if (random.below(2) == 0) {
    const auto changed = fuzz::attempt(
        [&] { return fuzz::with_changed_table(std::as_bytes(std::span(data, size)), random); });
    if (changed && changed->size() <= room) {
      std::memcpy(data, changed->data(), changed->size());
      return changed->size();
    }
  }
  return fuzz::mutate({data, room}, size, seed, nestbuf::detail::kCheckpointMagic);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fuzz::check_step({std::make_shared<fuzz::OneStep>(std::as_bytes(std::span(data, size))), ""});
  return 0;
}
