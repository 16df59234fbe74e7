// Restoring into a Python template. The core matches, checks and writes. Here the template's arrays
// become its sinks, and its results become objects. `hooks` is a `restoring._Hooks`.

#include "nestbuf/restore.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "calls.hpp"
#include "core/describe.hpp"
#include "core/walker.hpp"
#include "key_convert.hpp"
#include "lay_out.hpp"
#include "leaves.hpp"
#include "manager/step_store.hpp"
#include "package.hpp"
#include "part.hpp"
#include "restore/cast.hpp"
#include "restore/patching.hpp"
#include "restore/plan.hpp"
#include "shards.hpp"
#include "state.hpp"
#include "values/converted.hpp"

namespace nestbuf::python::checkpoint {
namespace {

using Action = detail::Step::Action;

std::vector<Rename> to_renames(nb::handle pairs) {
  std::vector<Rename> renames;
  for (const nb::handle pair : pairs) renames.push_back({to_path(pair[0]), to_path(pair[1])});
  return renames;
}

RestoreOptions to_restore_options(nb::handle given, const LoadOptions& load) {
  const auto flag = [&](const char* name) {
    return check(PyObject_IsTrue(given[name].ptr())) != 0;
  };
  const nb::object progress = given["progress"];
  return {.renames = to_renames(given["renames"]),
          .allow_missing = flag("allow_missing"),
          .allow_unexpected = flag("allow_unexpected"),
          .allow_mismatched = flag("allow_mismatched"),
          .cast = flag("cast"),
          .dry_run = flag("dry_run"),
          .verify_first = flag("verify_first"),
          .threads = load.base ? detail::patch_threads(load.threads) : load.threads,
          .progress = progress.is_none() ? load.progress : interruptible(progress)};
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
  Restoration(const Part& part, nb::handle like, nb::handle hooks, nb::handle options)
      : options_(to_restore_options(options, part.options)),
        in_place_(nb::cast<bool>(options["in_place"])),
        hooks_(hooks),
        loader_(hooks.attr("loader")),
        context_{loader_, options_.threads, {}},
        like_(like, {.elements = in_place_,
                     .is_template = true,
                     .limits = WalkLimits(part.options.limits)}),
        sources_(like_.objects().size()),
        recipes_(sources_.size()),
        results_(sources_.size()),
        streams_(sources_, loader_, options_.threads) {
    // Without the template's types the plan keeps the saved ones, and the loader sees both.
    static constexpr LeafType kNoType;
    const View<const Value> typed = like_.view();
    for (const Value& leaf : typed.leaves()) untyped_.push_back(leaf.with_type(kNoType));
    const Nest<Value> saved = detail::select_saved(part.reader, options_, &typed);
    plan_ = detail::plan_restore(saved, view(), options_, abilities());
    if (!in_place_ && !plan_.report.missing.empty() && tie_views()) {
      plan_ = detail::plan_restore(saved, view(), options_, abilities());
    }
  }

  [[nodiscard]] const RestoreReport& report() const noexcept { return plan_.report; }

  /// Throws `RestoreError`.
  void run() {
    choose_recipes();
    defer_fills_for_devices();
    const auto prepare = [&] {
      const nb::gil_scoped_acquire gil;
      make_objects();
      const nb::object answer =
          hooks_.attr("prepare")(nb::cpp_function([this] { return build(); }));
      if (nb::isinstance<nb::bool_>(answer)) return nb::cast<bool>(answer);
      fail({to_path(answer[0]), std::string(to_utf8(answer[1]))});
    };
    const auto commit = [&] {
      const nb::gil_scoped_acquire gil;
      nb::list overwritten;
      for (std::size_t leaf = 0; leaf < results_.size(); ++leaf) {
        if (plan_.steps[leaf].action == Action::overwrite) overwritten.append(object(leaf));
      }
      hooks_.attr("commit")(nb::cpp_function([this] { return build(); }), overwritten);
    };
    unlocked([&] { detail::carry_out(plan_, view(), options_, {prepare, commit}); });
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
    [[nodiscard]] const Tensor* target() const noexcept override {
      return &owner_->untyped_[leaf_].as_tensor();
    }
    void write(const Tensor& source, const Piece& /*piece*/) const override {
      const nb::gil_scoped_acquire gil;
      owner_->sources_[leaf_] = source;
      try {
        owner_->make(owner_->streams_, leaf_);
      } catch (const nb::python_error& error) {
        if (detail::uncast(source) == nullptr || !error.matches(owner_->hooks_.attr("cast_error")))
          throw;
        throw StructureError(ErrorCode::type_mismatch,
                             std::string(to_utf8(error.value().attr("reason"))));
      }
    }
    bool plan_reads(const Tensor& saved, detail::Prefetch& plan) const override {
      const nb::gil_scoped_acquire gil;
      const nb::handle boxes = owner_->recipes_[leaf_].boxes;
      if (!boxes.is_valid()) return false;
      for (const nb::handle box : nb::object(boxes(from_dims(saved.dims())))) {
        const std::vector<std::int64_t> offsets = to_numbers(box[0]);
        const std::vector<std::int64_t> dims = to_numbers(box[1]);
        unlocked([&] { detail::StepStore::plan_box(saved, offsets, dims, plan); });
      }
      return true;
    }

   private:
    Restoration* owner_;
    std::size_t leaf_;
  };

  [[nodiscard]] View<const Value> view() const {
    return detail::Access::make<View<const Value>>(like_.view(), untyped_.data());
  }
  [[nodiscard]] nb::handle object(std::size_t leaf) const { return like_.objects()[leaf]; }

  // Unless it is to write, the core tells arrays apart by their objects. This shows it those that
  // are one memory, as two names in a `state_dict()` may be. Returns whether there are any.
  bool tie_views() {
    const nb::dict first_leaves;
    bool found = false;
    for (std::size_t leaf = 0; leaf < untyped_.size(); ++leaf) {
      if (!untyped_[leaf].is_tensor()) continue;
      const auto first = nb::cast<std::size_t>(
          first_leaves.attr("setdefault")(hooks_.attr("identity")(object(leaf)), leaf));
      if (first == leaf) continue;
      untyped_[leaf] = untyped_[first];
      found = true;
    }
    return found;
  }

  [[nodiscard]] detail::Abilities abilities() const {
    const auto overwrites = [this](std::size_t leaf) {
      return in_place_ && untyped_[leaf].as_tensor().source() == nullptr &&
             nb::cast<bool>(hooks_.attr("is_direct")(object(leaf)));
    };
    const auto is_placeholder = [this](std::size_t leaf) {
      PyObject* const number = object(leaf).ptr();
      return PyLong_CheckExact(number) || PyFloat_CheckExact(number) ||
             PyComplex_CheckExact(number);
    };
    // The core knows a class by its name. Where two have one name, both must agree to adopt.
    std::set<const PyObject*> asked;
    std::set<std::string_view> strict;
    for (const Step& step : like_.tape().steps) {
      if (step.rule->name.empty() || !asked.insert(step.type.ptr()).second) continue;
      if (!nb::cast<bool>(hooks_.attr("adopts")(step.type))) strict.insert(step.rule->name);
    }
    const auto adopts = [strict](const Structure& node) {
      return !strict.contains(node.type_name());
    };
    return {.overwrites = overwrites, .is_placeholder = is_placeholder, .adopts = adopts};
  }

  [[nodiscard]] std::vector<Value> step_values() const {
    std::vector<Value> values;
    values.reserve(plan_.steps.size());
    for (const detail::Step& step : plan_.steps) values.push_back(step.value);
    return values;
  }

  // For a fault that no option allows.
  [[noreturn]] void fail(RestoreReport::Mismatch mismatch) {
    plan_.report.mismatched.push_back(std::move(mismatch));
    plan_.report.ok = false;
    options_.allow_mismatched = false;
    throw detail::restore_error(plan_.report, options_);
  }

  // Scalars are made here, so that one that does not fit is listed with the other faults.
  void choose_recipes() {
    const std::vector<Value> values = step_values();
    LeafMaker maker(values, loader_, options_.threads);
    for (std::size_t leaf = 0; leaf < values.size(); ++leaf) {
      try {
        choose_recipe(leaf, maker);
      } catch (const nb::python_error& error) {
        if (!error.matches(Package::get().error)) throw;
        plan_.report.mismatched.push_back(
            {view().leaf_path(leaf), std::string(to_utf8(error.value().attr("reason")))});
        plan_.report.ok = plan_.report.ok && options_.allow_mismatched;
        --plan_.report.restored;
        plan_.steps[leaf].action = Action::keep;
      }
      if (plan_.steps[leaf].action != Action::replace) results_[leaf] = nb::borrow(object(leaf));
    }
  }

  void choose_recipe(std::size_t leaf, LeafMaker& maker) {
    detail::Step& step = plan_.steps[leaf];
    const View<const Value> typed = like_.view();
    const Value& like = typed.leaves()[leaf];
    const bool is_tensor = step.value.is_tensor();
    if (in_place_ && !is_tensor && step.value == like && step.value.type() == like.type()) {
      step.action = Action::keep;  // So that its container need not change.
    }
    if (step.action == Action::keep) return;

    bool through_adapter = false;
    if (in_place_ && is_tensor && step.action == Action::replace) {
      const nb::object answer = hooks_.attr("overwrites")(object(leaf));
      if (!nb::isinstance<nb::bool_>(answer)) {
        fail({view().leaf_path(leaf), std::string(to_utf8(answer))});
      }
      through_adapter = nb::cast<bool>(answer);
    }
    const bool is_plain = like.type() == LeafType{} && step.value.type() == LeafType{};
    recipes_[leaf] = is_plain && !through_adapter && !(like.is_tensor() && converts_)
                         ? maker.recipe_of(leaf)
                         : Recipe(loader_.attr("fit")(
                               type_of(step.value), type_of(like), object(leaf), through_adapter,
                               from_utf8(step.value.type().note), in_place_));
    if (!is_tensor) {
      results_[leaf] = maker.make(leaf, recipes_[leaf]);
    } else if (step.action == Action::replace && !recipes_[leaf].dtype.is_valid()) {
      step.sink = &sinks_.emplace_back(*this, leaf);
      if (through_adapter) step.action = Action::overwrite;
      tie_cast(step);
    }
  }

  // Each leaf has a cast of its own, but those that were saved tied are to become one array.
  void tie_cast(detail::Step& step) {
    const Tensor& cast = step.value.as_tensor();
    if (step.origin->source() == nullptr || step.origin->is_same(cast)) return;
    const auto first = casts_.try_emplace({step.origin->source(), cast.dtype()}, &cast).first;
    detail::ValueAccess::repoint(step.value, first->second);
  }

  // Their tensors then reach the device as in a `load`, and not by way of host memory.
  void defer_fills_for_devices() {
    if (options_.dry_run) return;
    for (detail::Fill& fill : plan_.fills) {
      LeafMaker maker(fill.saved.leaves(), loader_, options_.threads);
      for (std::size_t leaf = 0; leaf < fill.saved.leaf_count() && !fill.stays_deferred; ++leaf) {
        fill.stays_deferred =
            fill.saved.leaves()[leaf].is_tensor() && !maker.recipe_of(leaf).dtype.is_valid();
      }
    }
  }

  void make_objects() {
    for (const detail::Fill& fill : plan_.fills) {
      fills_[fill.path] = to_python(fill.saved, {loader_, options_.threads, fill.path});
    }
    const std::vector<Value> values = step_values();
    LeafMaker maker(values, loader_, options_.threads);
    for (std::size_t leaf = 0; leaf < values.size(); ++leaf) {
      if (!results_[leaf].is_valid()) make(maker, leaf);
    }
    const auto made = [&](std::size_t leaf) {
      return plan_.steps[leaf].action == Action::replace ? nb::handle(results_[leaf])
                                                         : nb::handle();
    };
    for (auto& [leaf, array] : lay_out(values, made, loader_, like_.objects())) {
      results_[leaf] = std::move(array);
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

  // The container at the walker, with the static data and order of the saved one where it takes
  // them.
  [[nodiscard]] nb::object adopt(nb::object container, const detail::Walker& walker) const {
    const auto entry = plan_.adopted.find({walker.path(), walker.depth()});
    if (entry == plan_.adopted.end()) return container;
    const auto& [place, saved] = *entry;
    nb::list keys;
    for (std::size_t nth = 0; saved.kind() == Kind::dict && nth < saved.size(); ++nth) {
      keys.append(from_key(saved.key(saved.inserted(nth))));
    }
    const std::optional<Nest<Value>> data = saved.static_data();
    return hooks_.attr("adopt")(
        container, from_utf8(saved.type_name()),
        data ? to_python(*data, {loader_, options_.threads, place.first}) : nb::none(), keys,
        saved.is_ordered());
  }

  // New containers around the results. The walk meets them in the order of the tape's steps.
  [[nodiscard]] nb::object build() const {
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
      try {
        join(*open.back(), values);
      } catch (const nb::python_error& error) {
        add_place(error, context_, walker.path());
        throw;
      }
      if (fill.is_valid()) {
        values.add(hooks_.attr("fill")(nb::steal(values.pop()), fill));
      } else if (!plan_.adopted.empty() && !open.back()->rule->name.empty()) {
        values.add(adopt(nb::steal(values.pop()), walker));
      }
      open.pop_back();
    }
    return nb::steal(values.pop());
  }

  RestoreOptions options_;
  bool in_place_;
  nb::handle hooks_;
  nb::object loader_;
  bool converts_ = !loader_.attr("framework").is_none();
  Context context_;
  values::Converted like_;
  std::vector<Value> untyped_;
  detail::RestorePlan plan_;
  std::vector<Value> sources_;       // What each sink was given.
  std::vector<Recipe> recipes_;      // For each leaf of the template,
  std::vector<nb::object> results_;  // and its object once that is known.
  LeafMaker streams_;                // Over `sources_`.
  std::deque<ArraySink> sinks_;
  std::map<std::pair<const TensorSource*, DType>, const Tensor*> casts_;
  std::map<Path, nb::object> fills_;
};

// The report, and the message of the error if there is one.
nb::object restore_part(const Part& part, nb::handle like, nb::handle hooks, nb::handle options) {
  return detail::with_file(part.file, [&] {
    Restoration restoration(part, like, hooks, options);
    try {
      restoration.run();
      return nb::make_tuple(from_report(restoration.report()), nb::none());
    } catch (const RestoreError& error) {
      return nb::make_tuple(from_report(error.report()), from_utf8(error.reason()));
    }
  });
}

// By path: a container's keys in a list, a tensor's dtype and dims, or None for another leaf.
// `sketch` has the template's keys.
nb::dict outline_of(const Part& part, nb::handle renames, nb::handle sketch) {
  const values::Converted converted(sketch, {.limits = WalkLimits(part.options.limits)});
  const View<const Value> like = converted.view();
  const Nest<Value> saved = detail::with_file(part.file, [&] {
    return detail::select_saved(part.reader, {.renames = to_renames(renames)}, &like);
  });
  nb::dict outline;
  for (detail::Walker walker(saved); walker.next();) {
    const Structure node = walker.node();
    if (walker.event() == detail::Walker::Event::leave || node.kind() == Kind::composite) continue;
    nb::object entry = nb::none();
    if (!node.is_leaf()) {
      nb::list keys;
      for (std::size_t nth = 0; nth < node.size(); ++nth) {
        keys.append(from_key(node.key(node.inserted(nth))));
      }
      entry = keys;
    } else if (const Value& leaf = saved.leaves()[walker.first_leaf()]; leaf.is_tensor()) {
      const Tensor& tensor = leaf.as_tensor();
      entry = nb::make_tuple(from_utf8(dtype_name(tensor.dtype())), from_dims(tensor.dims()));
    }
    outline[from_path(walker.path())] = entry;
  }
  return outline;
}

}  // namespace

void bind_restore(nb::module_& module) {
  module.def("outline", outline_of, nb::arg(), nb::arg(), nb::arg().none());
  module.def("restore", restore_part, nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
}

}  // namespace nestbuf::python::checkpoint
