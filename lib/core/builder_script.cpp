#include "core/builder_script.hpp"

#include "core/arrival_order.hpp"
#include "core/key_codec.hpp"
#include "core/table_builder.hpp"

namespace nestbuf::detail {

bool write_script(const Structure& shape, std::size_t most, std::pmr::vector<BuilderCall>& calls) {
  using Verb = BuilderCall::Verb;
  struct Frame {
    const Node* node;
    std::uint32_t visited;
  };
  const Table& table = Access::table(shape);
  std::pmr::vector<Frame> stack(calls.get_allocator());
  const auto add = [&](Verb verb, std::string_view text = {}, const Node& node = {}) {
    calls.push_back({verb, node.kind, node.has(kOrdered), static_cast<std::uint32_t>(text.size()),
                     text.data()});
  };
  const auto enter = [&](const Node& node) {
    add(node.kind == Kind::leaf ? Verb::leaf : Verb::begin, table.texts[node.type_name], node);
    if (node.kind != Kind::leaf) stack.push_back({&node, 0});
  };
  calls.clear();
  for (enter(Access::node(shape)); !stack.empty();) {
    const Node& node = *stack.back().node;
    const std::uint32_t nth = stack.back().visited++;
    if (node.has(kHasStatic) || calls.size() > most) return false;
    if (nth == node.count) {
      stack.pop_back();
      add(stack.empty() ? Verb::last_end : Verb::end);
      continue;
    }
    const std::uint32_t position =
        node.kind == Kind::dict ? table.entries[node.first_entry + nth].order : nth;
    if (node.is_keyed()) {
      const std::string_view key = table.texts[table.entries[node.first_entry + position].key];
      const bool is_string = KeyAccess::decode(key).kind() == KeyKind::string;
      add(is_string ? Verb::string_key : Verb::other_key, key.substr(is_string ? 1 : 0));
    }
    enter(table.nodes[table.edge(node, position).node]);
  }
  return true;
}

std::shared_ptr<const BuilderScript> script_of(const Structure& shape) {
  const auto script = std::make_shared<BuilderScript>();
  script->descriptor = compact(shape);  // The arena of the original may be reset.
  order_arrivals(script->descriptor, {}, script->arrival_order);
  script->is_whole = write_script(script->descriptor, SIZE_MAX, script->calls);
  script->calls.emplace_back();
  return script;
}

}  // namespace nestbuf::detail
