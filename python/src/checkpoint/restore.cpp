// Restoring into a Python template. The core matches, checks and writes; here the template's arrays
// become its sinks, and the results become objects.

#include "nestbuf/restore.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "calls.hpp"
#include "core/describe.hpp"
#include "core/walker.hpp"
#include "key_convert.hpp"
#include "leaves.hpp"
#include "part.hpp"
#include "restore/plan.hpp"
#include "state.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

using Action = detail::Step::Action;

RestoreOptions to_restore_options(nb::handle given, const LoadOptions& load) {
  const auto flag = [&](const char* name) {
    return check(PyObject_IsTrue(given[name].ptr())) != 0;
  };
  std::vector<Rename> renames;
  for (const nb::handle pair : given["renames"]) {
    renames.push_back({to_path(pair[0]), to_path(pair[1])});
  }
  return {.renames = std::move(renames),
          .allow_missing = flag("allow_missing"),
          .allow_unexpected = flag("allow_unexpected"),
          .allow_mismatched = flag("allow_mismatched"),
          .cast = flag("cast"),
          .dry_run = flag("dry_run"),
          .verify_first = flag("verify_first"),
          .threads = load.threads,
          .progress = load.progress};
}

nb::object from_report(const RestoreReport& report) {
  const auto paths = [](const std::vector<Path>& each) {
    nb::list list;
    for (const Path& path : each) list.append(from_path(path));
    return list;
  };
  nb::list mismatched;
  for (const auto& [path, reason] : report.mismatched) {
    mismatched.append(nb::make_tuple(from_path(path), from_utf8(reason)));
  }
  return nb::make_tuple(report.ok, report.restored, paths(report.missing), paths(report.unexpected),
                        mismatched, paths(report.cast), paths(report.filled),
                        from_utf8(to_string(report)));
}

class Restoration {
 public:
  Restoration(const Part& part, nb::handle like, nb::handle loader, RestoreOptions options,
              bool in_place)
      : options_(std::move(options)),
        in_place_(in_place),
        context_{loader, options_.threads, {}},
        like_(like, {.elements = in_place, .limits = WalkLimits(part.options.limits)}),
        sources_(like_.objects().size()),
        recipes_(like_.objects().size()),
        results_(like_.objects().size()) {
    // Without the template's types the plan keeps the saved ones, and the loader sees both.
    static constexpr LeafType kNoType;
    const View<const Value> typed = like_.view();
    for (const Value& leaf : typed.leaves()) untyped_.push_back(leaf.with_type(kNoType));
    detail::Abilities abilities = {.overwrites = [&](std::size_t leaf) {
      return in_place_ && untyped_[leaf].as_tensor().source() == nullptr &&
             nb::cast<bool>(loader.attr("is_direct")(object(leaf)));
    }};
    abilities.is_placeholder = [&](std::size_t leaf) {
      PyObject* const number = object(leaf).ptr();
      return PyLong_CheckExact(number) || PyFloat_CheckExact(number) ||
             PyComplex_CheckExact(number);
    };
    abilities.adopts = [](const Structure& node) {
      return node.kind() == Kind::dict || node.kind() == Kind::list;
    };
    plan_ = detail::plan_restore(detail::select_saved(part.reader, options_), view(), options_,
                                 abilities);
  }

  [[nodiscard]] const RestoreReport& report() const noexcept { return plan_.report; }

  /// Throws `RestoreError`. None after a dry run.
  nb::object run() {
    choose_recipes();
    const bool builds = plan_.report.ok && !options_.dry_run;
    if (builds) build_fills();
    streams_.emplace(sources_, context_.loader, options_.threads);
    unlocked([&] { detail::carry_out(plan_, view(), options_); });
    if (!builds) return nb::none();
    for (const detail::Fill& fill : plan_.fills) build_fill(fill);
    make_tensors();
    return rebuild();
  }

 private:
  // An array that a framework's adapter fills, by the leaf's recipe.
  class ArraySink final : public detail::TensorSink {
   public:
    ArraySink(Restoration& owner, std::size_t leaf) noexcept : owner_(&owner), leaf_(leaf) {}

    [[nodiscard]] const void* identity() const noexcept override {
      const Tensor& array = owner_->untyped_[leaf_].as_tensor();
      return array.source() != nullptr ? array.source() : array.data();
    }
    void write(const Tensor& source, const Piece& /*piece*/) const override {
      const nb::gil_scoped_acquire gil;
      owner_->sources_[leaf_] = source;
      owner_->make(*owner_->streams_, leaf_);
    }

   private:
    Restoration* owner_;
    std::size_t leaf_;
  };

  [[nodiscard]] View<const Value> view() const {
    return detail::Access::make<View<const Value>>(like_.view(), untyped_.data());
  }
  [[nodiscard]] nb::handle object(std::size_t leaf) const { return like_.objects()[leaf]; }

  [[nodiscard]] std::vector<Value> step_values() const {
    std::vector<Value> values;
    values.reserve(plan_.steps.size());
    for (const detail::Step& step : plan_.steps) values.push_back(step.value);
    return values;
  }

  void refuse(std::size_t leaf, std::string reason, bool allowed) {
    plan_.report.mismatched.push_back({view().leaf_path(leaf), std::move(reason)});
    plan_.report.ok = plan_.report.ok && allowed;
    --plan_.report.restored;
    plan_.steps[leaf].action = Action::keep;
    results_[leaf] = nb::borrow(object(leaf));
  }

  // Scalars are made here, so that one that does not fit is listed with the other faults.
  void choose_recipes() {
    const std::vector<Value> values = step_values();
    LeafMaker maker(values, context_.loader, options_.threads);
    const nb::object fit = context_.loader.attr("fit");
    const nb::object error_class = nb::module_::import_("nestbuf._errors").attr("Error");
    const bool converts = !context_.loader.attr("framework").is_none();
    const View<const Value> typed = like_.view();
    for (std::size_t leaf = 0; leaf < values.size(); ++leaf) {
      detail::Step& step = plan_.steps[leaf];
      const Value& like = typed.leaves()[leaf];
      if (step.action != Action::replace) results_[leaf] = nb::borrow(object(leaf));
      if (step.action == Action::keep) continue;
      try {
        const bool copies = in_place_ && like.is_tensor() && step.action == Action::replace;
        const bool is_plain = like.type() == LeafType{} && step.value.type() == LeafType{};
        recipes_[leaf] =
            is_plain && !copies && !(like.is_tensor() && converts)
                ? maker.recipe_of(leaf)
                : Recipe(fit(type_of(step.value), type_of(like), object(leaf), copies));
        if (!step.value.is_tensor()) {
          results_[leaf] = maker.make(leaf, recipes_[leaf]);
        } else if (step.action == Action::replace && !recipes_[leaf].dtype.is_valid()) {
          step.sink = &sinks_.emplace_back(*this, leaf);
          if (copies) step.action = Action::overwrite;
        }
      } catch (const nb::python_error& error) {
        if (!error.matches(error_class)) throw;
        refuse(leaf, to_utf8(error.value().attr("reason")), options_.allow_mismatched);
      }
    }
  }

  void build_fill(const detail::Fill& fill) {
    fills_[fill.path] = to_python(fill.saved, {context_.loader, options_.threads, fill.path});
  }

  // Those that go to a device, or all if a failure could come after the template was changed.
  void build_fills() {
    std::erase_if(plan_.fills, [&](const detail::Fill& fill) {
      LeafMaker maker(fill.saved.leaves(), context_.loader, options_.threads);
      bool now = in_place_;
      for (std::size_t leaf = 0; leaf < fill.saved.leaf_count() && !now; ++leaf) {
        now = fill.saved.leaves()[leaf].is_tensor() && !maker.recipe_of(leaf).dtype.is_valid();
      }
      if (now) build_fill(fill);
      return now;
    });
  }

  void make_tensors() {
    const std::vector<Value> values = step_values();
    LeafMaker maker(values, context_.loader, options_.threads);
    for (std::size_t leaf = 0; leaf < values.size(); ++leaf) {
      if (results_[leaf].is_valid()) continue;
      if (plan_.steps[leaf].action == Action::overwrite) {
        results_[leaf] = nb::borrow(object(leaf));
      } else {
        make(maker, leaf);
      }
    }
  }

  void make(LeafMaker& maker, std::size_t leaf) {
    try {
      results_[leaf] = maker.make(leaf, recipes_[leaf]);
    } catch (const nb::python_error& error) {
      add_place(error, context_, view().leaf_path(leaf));
      throw;
    }
  }

  [[nodiscard]] nb::handle fill_at(const detail::Walker& walker) const {
    if (fills_.empty() || walker.node().size() > 0) return {};
    if (walker.node().is_leaf() && untyped_[walker.first_leaf()].is_tensor()) return {};
    const auto fill = fills_.find(walker.path());
    return fill != fills_.end() ? fill->second.ptr() : nullptr;
  }

  // The walk meets the containers in the order of the tape's steps.
  nb::object rebuild() {
    Refs values;
    std::vector<const Step*> open;
    const Step* next = like_.tape().steps.data();
    for (detail::Walker walker(view()); walker.next();) {
      if (walker.event() == detail::Walker::Event::enter) {
        open.push_back(next++);
        continue;
      }
      const nb::handle fill = fill_at(walker);
      if (walker.event() == detail::Walker::Event::leaf) {
        values.add(fill.is_valid() ? nb::borrow(fill) : results_[walker.first_leaf()]);
        continue;
      }
      join(*open.back(), values);
      open.pop_back();
      if (fill.is_valid()) values.add(context_.loader.attr("fill")(nb::steal(values.pop()), fill));
    }
    return nb::steal(values.pop());
  }

  RestoreOptions options_;
  bool in_place_;
  Context context_;
  values::Converted like_;
  std::vector<Value> untyped_;
  detail::RestorePlan plan_;
  std::vector<Value> sources_;       // What each sink was given.
  std::vector<Recipe> recipes_;      // For each leaf of the template,
  std::vector<nb::object> results_;  // and its object once that is known.
  std::deque<ArraySink> sinks_;
  std::optional<LeafMaker> streams_;  // Over `sources_`.
  std::map<Path, nb::object> fills_;
};

// The state, the report, and the message of the error if there is one.
nb::object restore_part(const Part& part, nb::handle like, nb::handle loader, nb::handle options) {
  return detail::with_file(part.file, [&] {
    Restoration restoration(part, like, loader, to_restore_options(options, part.options),
                            nb::cast<bool>(options["in_place"]));
    try {
      const nb::object state = restoration.run();
      return nb::make_tuple(state, from_report(restoration.report()), nb::none());
    } catch (const RestoreError& error) {
      return nb::make_tuple(nb::none(), from_report(error.report()), from_utf8(error.reason()));
    }
  });
}

}  // namespace

void bind_restore(nb::module_& module) {
  module.def("restore", restore_part, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace nestbuf::python::checkpoint
