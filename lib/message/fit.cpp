#include "message/fit.hpp"

#include <memory_resource>
#include <vector>

#include "core/describe.hpp"
#include "core/pair_walk.hpp"
#include "core/text.hpp"
#include "nestbuf/hash.hpp"

namespace nestbuf::detail::wire {
namespace {

constexpr std::string_view kMisfit = "the value does not fit the schema: ";

Kind family_of(const Structure& node) noexcept {
  if (node.kind() == Kind::record) return Kind::dict;
  return node.kind() == Kind::tuple ? Kind::list : node.kind();
}

std::string_view stored_key(const Structure& node, std::size_t position) noexcept {
  const Table& table = Access::table(node);
  return table.texts[table.entries[Access::node(node).first_entry + position].key];
}

bool have_same_keys(const Structure& a, const Structure& b) noexcept {
  if (a.size() != b.size()) return false;
  for (std::size_t nth = 0; nth < a.size(); ++nth) {
    if (stored_key(a, sorted_position(a, nth)) != stored_key(b, sorted_position(b, nth))) {
      return false;
    }
  }
  return true;
}

std::string key_misfit(const Structure& wanted, const Structure& found) {
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!found.find(wanted.key(i))) return "it lacks the key " + describe(wanted.key(i));
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (!wanted.find(found.key(i))) return "it has the extra key " + describe(found.key(i));
  }
  return "its keys differ";
}

// Why a container cannot stand for one of the schema. Empty if it can.
std::string node_misfit(const Structure& wanted, const Structure& found, Classes classes) {
  if (family_of(wanted) != family_of(found)) {
    return "it is " + describe(found) + ", not " + describe(wanted);
  }
  if (family_of(wanted) == Kind::dict) {
    if (!have_same_keys(wanted, found)) return key_misfit(wanted, found);
  } else if (wanted.size() != found.size()) {
    return "it has " + count_of(found.size(), "item", "items") + ", not " +
           std::to_string(wanted.size());
  }
  // A message holds none of these, so its reader would get the schema's.
  if (!same_static_data(wanted, found)) return "its static data differs";
  if (classes == Classes::same && wanted.kind() == Kind::record && found.kind() == Kind::record &&
      wanted.type_name() != found.type_name()) {
    return "its class is " + shorten(printable(found.type_name()), 100) + ", not " +
           shorten(printable(wanted.type_name()), 100);
  }
  for (std::size_t nth = 0; found.is_ordered() && nth < found.size(); ++nth) {
    if (found.key(found.inserted(nth)) != wanted.key(wanted.inserted(nth))) {
      return "it is an ordered dict whose keys are in another order";
    }
  }
  return {};
}

struct Pairing {
  Place wanted;
  Place found;
  std::size_t visited;
};

Path path_of(std::span<const Pairing> open) {
  Path path;
  for (const Pairing& pairing : open) {
    const Structure& node = pairing.wanted.structure;
    if (node.kind() == Kind::composite) continue;
    path.emplace_back(node.key(sorted_position(node, pairing.visited - 1)));
  }
  return path;
}

Place sorted_child(const Place& parent, std::size_t nth) {
  const std::size_t at = sorted_position(parent.structure, nth);
  return {parent.structure.child(at), parent.first_leaf + parent.structure.leaf_offset(at)};
}

}  // namespace

std::span<const Place> match_paths(const Structure& schema, const Structure& found, Arena& scratch,
                                   Classes classes) {
  auto* const places = scratch.reserve<Place>(schema.leaf_count());
  std::pmr::vector<Pairing> open(&scratch);
  open.reserve(8);
  const auto visit = [&](const Place& wanted, const Place& given) {
    if (wanted.structure.is_leaf()) {
      std::construct_at(places + wanted.first_leaf, given);
      return;
    }
    if (const std::string misfit = node_misfit(wanted.structure, given.structure, classes);
        !misfit.empty()) {
      throw StructureError(ErrorCode::structure_mismatch, std::string(kMisfit) + misfit,
                           path_of(open));
    }
    open.push_back({wanted, given, 0});
  };
  visit({schema, 0}, {found, 0});
  while (!open.empty()) {
    Pairing& top = open.back();
    if (top.visited == top.wanted.structure.size()) {
      open.pop_back();
      continue;
    }
    const std::size_t nth = top.visited++;
    visit(sorted_child(top.wanted, nth), sorted_child(top.found, nth));
  }
  return {places, schema.leaf_count()};
}

std::size_t leaf_at(const Place& place, const Layout& layout, std::size_t leaf) {
  if (place.structure.is_leaf()) return place.first_leaf;
  throw StructureError(ErrorCode::structure_mismatch,
                       std::string(kMisfit) + "it is " + describe(place.structure) + ", not " +
                           describe(layout.fields[leaf]),
                       layout.signature.leaf_path(leaf));
}

bool fits(const Field& field, const Field& found) noexcept {
  if (field.meaning != found.meaning) return false;
  if (field.has_elements()) {
    return found.has_elements() && field.dtype == found.dtype && field.covers(found.dims);
  }
  return field.kind == found.kind ||
         (field.kind == ValueKind::big_integer && found.kind == ValueKind::integer);
}

std::string describe(const Field& field) {
  std::string text(describe(field.kind));
  if (field.kind == ValueKind::tensor) {
    text = std::string(dtype_name(field.dtype)) + (field.has_rank ? format_dims(field.dims) : "");
  } else if (field.has_elements() && field.kind != ValueKind::boolean) {
    text += " (" + std::string(dtype_name(field.dtype)) + ")";
  }
  if (!field.meaning.empty()) {
    text += field.meaning.starts_with("set=") ? " with " : " of type ";
    text += shorten(printable(field.meaning), 100);
  }
  return text;
}

std::string describe(const Value& value) {
  return value.is_tensor() ? describe(Field::of(value)) : std::string(describe(value.kind()));
}

void throw_misfit(const Layout& layout, std::size_t leaf, const std::string& found,
                  const std::string& wanted) {
  throw StructureError(ErrorCode::type_mismatch,
                       std::string(kMisfit) + "it is " + found + ", not " + wanted,
                       layout.signature.leaf_path(leaf));
}

}  // namespace nestbuf::detail::wire
