#include "hash/meaning.hpp"

#include "core/scalar_codec.hpp"

namespace nestbuf::detail {

std::string_view element_type(const Value& leaf) noexcept {
  constexpr std::string_view kModule = "numpy.";
  // A class of the user's has the name of what it is stored as in brackets.
  for (std::string_view name = leaf.type().name; name.ends_with(']');) {
    const std::size_t bracket = name.find('[');
    if (bracket == std::string_view::npos) break;
    const std::string_view outer = name.substr(0, bracket);
    if (outer == "numpy.datetime64" || outer == "numpy.timedelta64") {
      return name.substr(kModule.size());
    }
    if (outer == "jax.random.key") return name;
    name = name.substr(bracket + 1, name.size() - bracket - 2);
    if (outer == "numpy.ndarray" || outer == "jax.Array") return name;
  }
  return {};
}

std::string_view user_attributes(const Value& leaf) noexcept {
  const std::string_view all = leaf.type().attributes;
  const std::size_t space = all.find(" set=");
  if (space == std::string_view::npos) return {};
  const std::string_view rest = all.substr(space + 1);
  return rest.substr(0, rest.find(' '));
}

std::string_view sparse_shape(const Table& table, const Node& node) noexcept {
  if (node.kind != Kind::composite || table.texts[node.type_name] != kSparseName) return {};
  // Flags such as `requires_grad` follow the dims.
  const std::string_view all = table.texts[node.static_leaves];
  std::size_t size = 0;
  for (std::string_view rest = all; const auto leaf = take_static_leaf(rest);) {
    if (leaf->kind == ValueKind::boolean) break;
    size = all.size() - rest.size();
  }
  return all.substr(0, size);
}

}  // namespace nestbuf::detail
