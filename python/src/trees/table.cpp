#include "trees/table.hpp"

#include <array>
#include <unordered_map>
#include <vector>

#include "core/describe.hpp"
#include "core/table_builder.hpp"
#include "key_convert.hpp"

namespace nestbuf::python {
namespace {

class TableWriter {
 public:
  // `children` are in flatten order.
  std::uint32_t add(const Head& head, std::span<const std::uint32_t> children,
                    const StaticEncoder& encode) {
    detail::Node node{};
    node.kind = head.rule->kind;
    node.flags = head.rule->ordered ? detail::kOrdered : 0;
    node.count = static_cast<std::uint32_t>(children.size());
    node.type_name = builder_.add_name(head.rule->name);
    if (encode.takes(head)) {
      const Nest<Value> data = encode.function(head);
      builder_.set_static_data(node, data.view());
    }
    if (!head.keys.is_valid() || children.empty()) return builder_.add_node(node, {}, children);
    Keys& keys = Keys::of(head.keys);
    inserted_.clear();
    for (const std::uint32_t position : keys.positions()) inserted_.push_back(children[position]);
    return builder_.add_node(node, texts_of(keys), inserted_);
  }

  [[nodiscard]] Descriptor finish(std::uint32_t root) const { return builder_.finish(root); }

 private:
  std::span<const std::uint32_t> texts_of(Keys& keys) {
    std::vector<std::uint32_t>& texts = texts_[keys.serial];
    for (std::size_t nth = texts.size(); nth < keys.size(); ++nth) {
      PyObject* const key = keys.inserted()[nth];
      if (!keys.builtin) {
        texts.push_back(builder_.add_key(Key::tuple({keys.positions()[nth], show(key)})));
      } else if (PyUnicode_CheckExact(key) && PyUnicode_IS_ASCII(key)) {
        const auto size = static_cast<std::size_t>(PyUnicode_GET_LENGTH(key));
        texts.push_back(
            builder_.add_key(std::string_view(static_cast<char*>(PyUnicode_DATA(key)), size)));
      } else {
        texts.push_back(builder_.add_key(to_shown_key(key)));
      }
    }
    return texts;
  }

  detail::TableBuilder builder_;
  std::unordered_map<std::uint64_t, std::vector<std::uint32_t>> texts_;
  std::vector<std::uint32_t> inserted_;
};

Descriptor build_table(const Tape& tape, const StaticEncoder& encode) {
  TableWriter writer;
  Stack<std::uint32_t> ids;
  std::vector<Level> above;  // The path of the container that ends next.
  const auto begin = [&](const Step* step, std::span<const Level> levels) {
    if (step == nullptr) ids.push(detail::kLeafNode);
    if (step != nullptr && !levels.empty()) above.push_back(levels.back());
  };
  const auto end = [&](const Step& step) {
    const std::uint32_t id =
        detail::with_path([&] { return writer.add(step, ids.items().last(step.count), encode); },
                          [&] { return shown_path(tape, above); });
    ids.drop(step.count);
    ids.push(id);
    if (!above.empty()) above.pop_back();
  };
  walk(tape, begin, end);
  return writer.finish(ids.top());
}

// All that a step gives to a table, static data apart. It keeps no Python object alive.
struct StepMark {
  std::uint64_t rule;
  std::uint64_t keys;
  std::uint32_t count;
  std::uint32_t position;
  std::uint32_t end;

  friend bool operator==(const StepMark&, const StepMark&) = default;
};

StepMark mark_of(const Step& step) noexcept {
  return {step.rule->serial, step.keys.is_valid() ? Keys::of(step.keys).serial : 0, step.count,
          step.position, step.end};
}

struct RecentTable {
  std::vector<StepMark> marks;
  std::optional<Descriptor> table;
};

}  // namespace

Descriptor to_table(const Tape& tape, const StaticEncoder& encode) {
  constexpr std::size_t kMaxKeptItems = std::size_t{1} << 17;
  static std::array<RecentTable, 8> recent;
  static std::size_t oldest = 0;

  const auto has_static = [&](const Step& step) { return encode.takes(step); };
  if (tape.steps.size() + tape.leaf_count() > kMaxKeptItems ||
      std::ranges::any_of(tape.steps, has_static)) {
    return build_table(tape, encode);
  }
  for (const RecentTable& entry : recent) {
    if (entry.table && std::ranges::equal(entry.marks, tape.steps, {}, {}, mark_of)) {
      return *entry.table;
    }
  }
  const Descriptor table = build_table(tape, {});
  std::vector<StepMark> marks(tape.steps.size());
  std::ranges::transform(tape.steps, marks.begin(), mark_of);
  recent[oldest++ % recent.size()] = {std::move(marks), table};
  return table;
}

Descriptor to_level(const Head* head, bool with_children) {
  TableWriter writer;
  if (head == nullptr) return writer.finish(detail::kLeafNode);
  const bool needs_children = with_children || head->rule->kind == Kind::composite;
  const std::vector<std::uint32_t> leaves(needs_children ? head->count : 0, detail::kLeafNode);
  return writer.finish(writer.add(*head, leaves, {}));
}

}  // namespace nestbuf::python
