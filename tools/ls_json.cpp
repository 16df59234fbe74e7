#include "interop/json_writer.hpp"
#include "ls.hpp"

namespace nestbuf::command {
namespace {

void print_entry(const Listing& listing, const Row& row, const std::string& path,
                 detail::JsonWriter& json) {
  write_members(row.node, json.begin_object(detail::Lines::one).member("path", path));
  if (!row.node.is_leaf()) json.member("bytes", listing.bytes(row));
  if (const auto stored = listing.stored_bytes(row); stored && listing.bytes(row) > 0) {
    json.member("stored_bytes", *stored);
  }
  if (const std::string tie = listing.tied_to(row); !tie.empty()) json.member("tied_to", tie);
  if (const auto statistics = listing.statistics(row)) {
    for (const auto& [name, figure] : figures_of(*statistics)) json.member(name, figure);
  }
  json.end();
}

void check_paths(const Listing& listing, detail::OutputBudget budget) {
  // For each depth from -1.
  std::vector<std::uint64_t> sizes = {format_path(listing.root()).size()};
  listing.for_each_row([&](const Row& row) {
    sizes.resize(row.depth + 1);
    sizes.push_back(sizes.back() + (row.has_key ? least_size(row.key) : 0));
    budget.spend(row.lists_children ? 0 : sizes.back() + listing.tied_to(row).size());
  });
}

}  // namespace

void print_json(const Listing& listing, std::span<const StepInfo> steps,
                detail::OutputBudget budget, detail::Output& out) {
  check_paths(listing, budget);
  const Opened& document = listing.document();
  detail::JsonWriter json(out);
  json.begin_object().member("format", document.format_name());
  if (const std::string_view how = listing.packing(); !how.empty()) json.member("packing", how);
  json.member("file_size", document.file_size).key("metadata").metadata(document.metadata);
  if (!steps.empty()) write_steps(steps, json);
  json.key("entries").begin_array();
  std::string path = format_path(listing.root());
  std::vector<std::size_t> ends = {path.size()};  // Of `path`, for each depth from -1.
  listing.for_each_row([&](const Row& row) {
    ends.resize(row.depth + 1);
    path.resize(ends.back());
    if (row.has_key) path.append(path.empty() ? "" : "/").append(format_path({row.key}));
    ends.push_back(path.size());
    if (!row.lists_children) print_entry(listing, row, path, json);
  });
  json.end().end().finish();
}

}  // namespace nestbuf::command
