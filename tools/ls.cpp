#include "ls.hpp"

#include "checkpoint/stored_source.hpp"
#include "core/describe.hpp"
#include "core/walker.hpp"
#include "interop/ties.hpp"
#include "logs.hpp"
#include "manager/run.hpp"
#include "nestbuf/flatten.hpp"
#include "progress_bar.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::command {
namespace {

// Such as the state of a random generator, or token ids.
bool is_long_list_of_scalars(View<const Value> node) {
  constexpr std::size_t kMaxShown = 16;
  if (node.size() <= kMaxShown || detail::Access::node(node).is_keyed()) return false;
  for (std::size_t i = 0; i < node.size(); ++i) {
    if (!node.child(i).is_leaf() || node.leaves()[i].is_tensor()) return false;
  }
  return true;
}

// None unless the whole of a run is asked for.
std::vector<StepInfo> steps_to_list(const LsArguments& arguments, const detail::Location& folder) {
  const Source& source = arguments.source;
  if (arguments.has_path || source.format.value_or(FileFormat::nestbuf) != FileFormat::nestbuf ||
      names_in(folder).empty()) {
    return {};
  }
  if (detail::committed_steps(folder).empty()) return {};
  return detail::Run(folder, {.limits = source.options.limits}).history();
}

}  // namespace

Listing::Listing(const Opened& document, const LsArguments& arguments)
    : document_(&document),
      arguments_(&arguments),
      root_(parse_path(arguments.source.path)),
      bytes_before_(1, 0),
      ties_(detail::find_ties(document.state.leaves())) {
  for (const Value& leaf : document.state.leaves()) {
    bytes_before_.push_back(bytes_before_.back() +
                            (leaf.is_tensor() ? leaf.as_tensor().byte_size() : 0));
    const auto form =
        leaf.is_tensor() ? detail::stored_form(leaf.as_tensor()) : detail::StoredForm();
    stored_before_.push_back(stored_before_.back() + form.size);
    is_compressed_ = is_compressed_ || form.is_compressed;
  }
}

std::string_view Listing::packing() const {
  if (!is_compressed_) return "";
  return detail::is_delta(document_->state.leaves()) ? "delta" : "compressed";
}

void Listing::for_each_row(const std::function<void(const Row&)>& use) const {
  using detail::Walker;
  const bool folds = !arguments_->all && !arguments_->json;
  for (Walker walker(document_->state, Walker::Order::insertion); walker.next();) {
    if (walker.event() == Walker::Event::leave) continue;
    const auto node = pack_sequence_as(
        walker.node(),
        document_->state.leaves().subspan(walker.first_leaf(), walker.node().leaf_count()));
    const bool is_root = walker.depth() == 0;
    const bool has_key = !is_root && walker.parent().kind() != Kind::composite;
    const bool folded = folds && !is_root && is_long_list_of_scalars(node);
    const bool lists_children = node.size() > 0 && walker.depth() < arguments_->depth && !folded;
    use({node, walker.first_leaf(), walker.depth(), has_key, has_key ? walker.key() : KeyView(),
         is_root || walker.nth() + 1 == walker.parent().size(), lists_children});
    if (!lists_children) walker.skip();
  }
}

std::string Listing::tied_to(const Row& row) const {
  if (!row.node.is_leaf() || ties_[row.first_leaf] == row.first_leaf) return "";
  Path path = document_->state.leaf_path(ties_[row.first_leaf]);
  path.insert(path.begin(), root_.begin(), root_.end());
  return format_path(path);
}

void Listing::read_tensors(const Console& console) {
  const std::span<const Value> leaves = document_->state.leaves();
  std::vector<std::size_t> distinct;
  std::uint64_t total = 0;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i].is_tensor() || ties_[i] != i) continue;
    distinct.push_back(i);
    total += leaves[i].as_tensor().byte_size();
  }
  const detail::Prefetch prefetch(leaves);
  ProgressBar bar(console, "reading");
  std::uint64_t done = 0;
  const detail::Advance advance = [&](std::uint64_t size) { bar.update(done += size, total); };
  for (const std::size_t i : distinct) {
    statistics_[i] = detail::statistics_of(leaves[i].as_tensor(), advance);
  }
}

std::optional<detail::Statistics> Listing::statistics(const Row& row) const {
  if (statistics_.empty() || row.lists_children || bytes(row) == 0) return std::nullopt;
  detail::Statistics total;
  for (const std::size_t leaf : std::span(ties_).subspan(row.first_leaf, row.node.leaf_count())) {
    if (const auto found = statistics_.find(leaf); found != statistics_.end())
      total += found->second;
  }
  return total;
}

std::array<std::pair<std::string_view, Value>, 5> figures_of(const detail::Statistics& statistics) {
  const auto figure = [&](long double number, bool is_float) {
    if (statistics.finite == 0) return Value();
    return detail::element_value(number, is_float ? ValueKind::floating : ValueKind::integer);
  };
  const long double mean = statistics.sum / static_cast<long double>(statistics.finite);
  return {{{"min", figure(statistics.min, statistics.has_floats)},
           {"max", figure(statistics.max, statistics.has_floats)},
           {"mean", figure(mean, true)},
           {"nan", statistics.nan},
           {"inf", statistics.inf}}};
}

Status execute(const LsArguments& arguments, const Console& console) {
  Status status = Status::fine;
  StandardOutput sink(console);
  const detail::Location place = console.host.locate(arguments.file);
  const bool asks_for_tree = arguments.stats || arguments.all || arguments.depth != SIZE_MAX;
  const std::vector<StepInfo> steps =
      asks_for_tree && !arguments.json ? std::vector<StepInfo>() : steps_to_list(arguments, place);
  if (!steps.empty() && !(arguments.json && steps.back().damage.empty())) {
    detail::Output out(sink);
    if (arguments.json) {
      detail::JsonWriter json(out);
      write_steps(steps, json.begin_object());
      json.end().finish();
    } else {
      print_steps(place.label(), steps, out);
    }
    out.flush();
    return steps.back().damage.empty() ? status : Status::differs_or_damaged;
  }
  const Opened document = [&] {
    const Source& source = arguments.source;
    if (!source.path.empty() || !is_log(arguments.file, source)) {
      return source.read(arguments.file, console);
    }
    OpenLog log(arguments.file, LogMode::read, source.options.limits);
    return describe_log(log, console, status);
  }();
  const detail::OutputBudget budget = arguments.source.budget(document);
  detail::Output out(sink, budget);
  detail::with_file(document.name, [&] {
    Listing listing(document, arguments);
    if (arguments.stats) listing.read_tensors(console);
    arguments.json ? print_json(listing, steps, budget, out) : print_tree(listing, budget, out);
  });
  out.flush();
  return status;
}

}  // namespace nestbuf::command
