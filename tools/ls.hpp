#pragma once

// What the two forms of `ls` share.

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "interop/output.hpp"
#include "interop/statistics.hpp"
#include "nestbuf/manager.hpp"
#include "subcommands.hpp"
#include "summary.hpp"

namespace nestbuf::command {

/// A leaf or container that is listed.
struct Row {
  View<const Value> node;
  std::size_t first_leaf;
  std::size_t depth;  ///< 0 for the root. Composites count.
  bool has_key;       ///< False for the root, and for a composite's components.
  KeyView key;
  bool is_last;         ///< Among its siblings.
  bool lists_children;  ///< Whether any rows follow for them.
};

/// The rows of a document. Borrows both arguments.
class Listing {
 public:
  Listing(const Opened& document, const LsArguments& arguments);

  /// Reads every tensor, a tied one once, for `statistics`.
  void read_tensors(const Console& console);

  /// Dicts go in insertion order.
  void for_each_row(const std::function<void(const Row&)>& use) const;

  /// The bytes of a row's tensors. One that is tied to an earlier one counts again.
  [[nodiscard]] std::uint64_t bytes(const Row& row) const noexcept {
    return bytes_before_[row.first_leaf + row.node.leaf_count()] - bytes_before_[row.first_leaf];
  }
  /// What they take in the file, if that is compressed.
  [[nodiscard]] std::optional<std::uint64_t> stored_bytes(const Row& row) const noexcept {
    if (!is_compressed_) return std::nullopt;
    return stored_before_[row.first_leaf + row.node.leaf_count()] - stored_before_[row.first_leaf];
  }
  /// "compressed", "delta", or empty.
  [[nodiscard]] std::string_view packing() const;
  /// The path of the tensor that a leaf's row shares its bytes with, or empty.
  [[nodiscard]] std::string tied_to(const Row& row) const;
  /// Over the row's tensors, if they were read and have elements, and it lists no children.
  [[nodiscard]] std::optional<detail::Statistics> statistics(const Row& row) const;
  /// The path of the root.
  [[nodiscard]] const Path& root() const noexcept { return root_; }

  [[nodiscard]] const Opened& document() const noexcept { return *document_; }
  [[nodiscard]] const LsArguments& arguments() const noexcept { return *arguments_; }

 private:
  const Opened* document_;
  const LsArguments* arguments_;
  Path root_;
  std::vector<std::uint64_t> bytes_before_;  // For each leaf, and for the end.
  std::vector<std::uint64_t> stored_before_ = {0};
  bool is_compressed_ = false;
  std::vector<std::size_t> ties_;
  std::unordered_map<std::size_t, detail::Statistics> statistics_;  // By leaf.
};

/// As `ls --stats` names and orders them. The first three are null if no element is finite.
[[nodiscard]] std::array<std::pair<std::string_view, Value>, 5> figures_of(
    const detail::Statistics& statistics);

/// Both first make sure that the listing may fit the budget.
void print_tree(const Listing& listing, detail::OutputBudget budget, detail::Output& out);
void print_json(const Listing& listing, std::span<const StepInfo> steps,
                detail::OutputBudget budget, detail::Output& out);

/// The steps of a run, as a table and as a member of the open object.
void print_steps(const std::string& run, std::span<const StepInfo> steps, detail::Output& out);
void write_steps(std::span<const StepInfo> steps, detail::JsonWriter& json);

}  // namespace nestbuf::command
