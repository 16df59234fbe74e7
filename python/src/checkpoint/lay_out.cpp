#include "lay_out.hpp"

#include <algorithm>
#include <map>
#include <memory_resource>

#include "frameworks/arrays.hpp"
#include "hash/aliases.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// The note that a template's array would be saved with.
std::string_view note_of_template(PyObject* array, Arena& scratch) {
  Refs kept;
  Value value;
  try {
    return values::view_array(array, nullptr, scratch, kept, value) ? value.type().note : "";
  } catch (const UsageError&) {  // Its storage was freed, which a template may be.
    return {};
  }
}

}  // namespace

std::vector<std::pair<std::size_t, nb::object>> lay_out(
    std::span<const Value> leaves, const std::function<nb::handle(std::size_t)>& made,
    nb::handle loader, Objects templates) {
  Arena scratch;
  const auto is_new = [&](std::size_t leaf) {
    return leaves[leaf].is_tensor() && leaves[leaf].as_tensor().byte_size() > 0 &&
           made(leaf).is_valid();
  };
  detail::AliasSet ties(leaves, std::pmr::new_delete_resource());
  std::map<std::uint32_t, std::string_view> notes;  // By tie, so that tied leaves move together.
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    if (!is_new(leaf)) continue;
    std::string_view note = leaves[leaf].type().note;
    if (!templates.empty() && leaves[leaf].as_tensor().dims().size() > 1 &&
        note.find("view=") == std::string_view::npos) {
      const std::string_view wanted = note_of_template(templates[leaf], scratch);
      if (!wanted.empty()) note = wanted;
    }
    if (!note.empty()) notes.try_emplace(ties.add(leaf), note);
  }
  if (notes.empty()) return {};

  std::vector<std::pair<std::size_t, nb::object>> replacements;
  nb::list noted;
  for (std::size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    const auto found = is_new(leaf) ? notes.find(ties.add(leaf)) : notes.end();
    if (found == notes.end()) continue;
    const Value& value = leaves[leaf];
    noted.append(nb::make_tuple(made(leaf), from_utf8(value.type().name), from_utf8(found->second),
                                found->first, dtype_bits(value.as_tensor().dtype())));
    replacements.emplace_back(leaf, nb::object());
  }
  const nb::object arrays = loader.attr("lay_out")(noted);
  for (std::size_t nth = 0; nth < replacements.size(); ++nth)
    replacements[nth].second = arrays[nth];
  return replacements;
}

}  // namespace nestbuf::python::checkpoint
