// `nestbuf.diff`. _checkpoint/comparing.py documents it.

#include "diff.hpp"

#include <optional>
#include <vector>

#include "calls.hpp"
#include "core/describe.hpp"
#include "key_convert.hpp"
#include "part.hpp"
#include "restore/prefixes.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

// A `Part`, or else a state.
class Side {
 public:
  Side(nb::handle given, const Path& subtree, const Limits& limits) {
    if (nb::isinstance<Part>(given)) {
      const Part& part = nb::cast<const Part&>(given);
      state_ = detail::with_file(
          part.file, [&] { return detail::select_by_prefix(part.reader.deferred(), subtree); });
    } else {
      live_.emplace(given, values::Options{.limits = WalkLimits(limits)});
      state_ = detail::select_by_prefix(live_->nest(), subtree);
    }
  }

  [[nodiscard]] View<const Value> view() const { return state_.view(); }

 private:
  std::optional<values::Converted> live_;
  Nest<Value> state_;
};

struct Finding {
  Path path;
  std::string_view status;
  std::optional<detail::Change> change;
  std::string line;
};

nb::list diff_states(nb::handle a, nb::handle b, nb::handle subtree, bool check_types,
                     const LoadOptions& options) {
  const Path root = to_path(subtree);
  const Side first(a, root, options.limits);
  const Side second(b, root, options.limits);
  std::vector<Finding> findings;
  unlocked([&] {
    detail::Comparison comparison(first.view(), second.view(), check_types, {}, options.progress);
    comparison.for_each_difference([&](const detail::Difference& difference) {
      Path path = root;
      path.insert(path.end(), difference.path.begin(), difference.path.end());
      findings.push_back({path, command::status_of(difference), difference.change,
                          command::line_of(path, difference)});
    });
  });
  nb::list rows;
  for (const auto& [path, status, change, line] : findings) {
    const nb::tuple figures = change ? nb::make_tuple(change->differing, change->nan,
                                                      change->max_absolute, change->max_relative)
                                     : nb::make_tuple();
    rows.append(nb::make_tuple(from_path(path), from_utf8(status), from_utf8(line), figures));
  }
  return rows;
}

}  // namespace

void bind_diff(nb::module_& module) {
  module.def("diff", diff_states, nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
             nb::arg());
}

}  // namespace nestbuf::python::checkpoint
