#include "diff.hpp"

#include <algorithm>
#include <array>

#include "core/describe.hpp"
#include "core/text.hpp"
#include "hashing.hpp"
#include "interop/json_writer.hpp"
#include "progress_bar.hpp"
#include "subcommands.hpp"
#include "summary.hpp"

namespace nestbuf::command {
namespace {

using detail::Change;
using detail::Difference;

constexpr std::array kOutcomes = {"changed", "added", "removed"};

std::size_t outcome_of(const Difference& difference) noexcept {
  return !difference.a ? 1 : !difference.b ? 2 : 0;
}

std::string side_text(View<const Value> node, bool with_type) {
  std::string text = contents_of(node);
  if (with_type && !type_name_of(node).empty()) text += ' ' + detail::printable(type_name_of(node));
  return text;
}

std::string change_text(const Change& change, bool of_tensors) {
  if (change.differing == 0) return change.elements == 0 ? "" : "equal as numbers";
  const std::string sizes =
      "abs " + format_rounded(change.max_absolute) + ", rel " + format_rounded(change.max_relative);
  if (!of_tensors) return change.nan > 0 ? "" : sizes;
  std::string text =
      std::to_string(change.differing) + " of " + std::to_string(change.elements) + " changed";
  if (change.nan > 0) text += ", " + std::to_string(change.nan) + " to or from NaN";
  return change.nan == change.differing ? text : text + ", max " + sizes;
}

std::string changed_text(const Difference& difference) {
  const View<const Value> a = *difference.a;
  const View<const Value> b = *difference.b;
  const bool with_type = !difference.remark.empty();
  const std::string before = side_text(a, with_type);
  const std::string after = side_text(b, with_type);
  std::string note(difference.remark);
  if (difference.change) {
    note = change_text(*difference.change, a.value().is_tensor());
  } else if (note.empty() && before == after) {
    note = "differs further on";
  }
  return (before == after ? before : before + " -> " + after) + (note.empty() ? "" : ": " + note);
}

void print_object(const Path& path, const Difference& difference, detail::JsonWriter& json) {
  const std::string path_text = format_path(path);
  json.begin_object(detail::Lines::one).member("path", path_text);
  json.member("status", status_of(difference));
  if (difference.a) write_members(*difference.a, json.key("a").begin_object()).end();
  if (difference.b) write_members(*difference.b, json.key("b").begin_object()).end();
  if (!difference.remark.empty()) json.member("reason", difference.remark);
  if (const auto& change = difference.change) {
    json.member("changed", change->differing).member("nan", change->nan);
    json.member("max_abs", change->max_absolute).member("max_rel", change->max_relative);
  }
  json.end();
}

// The comparison takes equal checksums for equal tensors, and reads none that only one side has.
// So they are all read here, which checks them.
Opened open_to_compare(const std::string& file, const DiffArguments& arguments,
                       const Console& console) {
  Opened document = arguments.source.read(file, console);
  if (document.has_checksums() && !arguments.trust_checksums) {
    static_cast<void>(hash_by_reading(document.state, {}, console));
  }
  return document;
}

}  // namespace

std::string_view status_of(const Difference& difference) noexcept {
  return kOutcomes[outcome_of(difference)];
}

std::string line_of(const Path& path, const Difference& difference) {
  std::string line = {"~+-"[outcome_of(difference)], ' '};
  line += (path.empty() ? "(root)" : format_path(path)) + "  ";
  if (difference.a && difference.b) return line + changed_text(difference);
  const View<const Value> node = difference.a ? *difference.a : *difference.b;
  line += contents_of(node);
  if (!node.is_leaf()) line += ", " + detail::count_of(node.leaf_count(), "leaf", "leaves");
  return line;
}

Status execute(const DiffArguments& arguments, const Console& console) {
  const Opened a = open_to_compare(arguments.a, arguments, console);
  const Opened b = open_to_compare(arguments.b, arguments, console);
  const Path root = parse_path(arguments.source.path);
  const std::uint64_t size = detail::plain_size(a) + detail::plain_size(b);
  const detail::OutputBudget budget(arguments.source.max_output, size);
  ProgressBar bar(console, "comparing");
  // `--max-output` may raise the bound on bytes compared, but a small one is meant for the text.
  detail::Comparison comparison(
      a.state, b.state, arguments.check_types, budget.at_least({std::nullopt, size}),
      [&](std::uint64_t done, std::uint64_t total) { bar.update(done, total); });

  // The first pass does all the reading, so that an error comes before any output.
  std::array<std::uint64_t, kOutcomes.size()> counts{};
  detail::OutputBudget estimate = budget;
  comparison.for_each_difference([&](const Difference& difference) {
    ++counts[outcome_of(difference)];
    for (const KeyView& key : difference.path) estimate.spend(least_size(key) + 1);
  });
  bar.erase();
  const bool differs = std::ranges::max(counts) > 0;

  StandardOutput sink(console);
  detail::Output out(sink, budget);
  detail::JsonWriter json(out);
  if (arguments.json) json.begin_array();
  if (differs) {
    comparison.for_each_difference([&](const Difference& difference) {
      Path path = root;
      path.insert(path.end(), difference.path.begin(), difference.path.end());
      if (arguments.json) {
        print_object(path, difference, json);
      } else {
        out << line_of(path, difference) << '\n';
      }
    });
  }
  if (arguments.json) {
    json.end().finish();
  } else if (differs) {
    for (std::size_t i = 0; i < counts.size(); ++i) {
      out << std::to_string(counts[i]) << ' ' << kOutcomes[i]
          << (i + 1 < counts.size() ? ", " : "\n");
    }
  }
  out.flush();
  return differs ? Status::differs_or_damaged : Status::fine;
}

}  // namespace nestbuf::command
