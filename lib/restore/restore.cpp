#include "nestbuf/restore.hpp"

#include <algorithm>
#include <exception>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <ranges>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "cache/fitter.hpp"
#include "cache/object_walk.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "nestbuf/builder.hpp"
#include "restore/copy_budget.hpp"
#include "restore/derived_reader.hpp"
#include "restore/plan.hpp"
#include "restore/prefixes.hpp"
#include "restore/rename.hpp"
#include "restore/rows.hpp"

namespace nestbuf {
namespace detail {
namespace {

// Presents a user's object as a template. Parts that must change size to hold what is saved are
// replaced by blank stand-ins, so that the object is not touched until `commit`.
class ObjectTemplate final : public Guide {
 public:
  ObjectTemplate(Object root, View<const Value> saved, const RestoreOptions& options, bool by_rows)
      : saved_(saved),
        by_rows_(by_rows),
        may_cast_(options.cast),
        resize_(options.resize ? Resize::any : Resize::empty),
        fitter_(scratch_, options.cast, resize_),
        layout_(lay_out(root, *this, scratch_)) {
    values_ = scratch_.generate<Value>(layout_.leaves.size(), [&](std::size_t i) {
      const Object leaf = layout_.leaves[i];
      return with_path([&] { return target_of(leaf); },
                       [&] { return layout_.structure.leaf_path(i); });
    });
  }

  [[nodiscard]] View<const Value> view() const {
    return Access::make<View<const Value>>(layout_.structure, values_.data());
  }

  [[nodiscard]] Abilities abilities() {
    return {.overwrites = [](std::size_t) { return true; },
            .accepts =
                [this](std::size_t leaf, const Value& value) {
                  if (layout_.leaves[leaf].adapter->accepts(value)) return true;
                  const Path path = layout_.structure.leaf_path(leaf);
                  return value.is_tensor() ? rebuild_nest_around(path)
                                           : around(nests_, path) != nullptr;
                },
            .can_fill = [this](const Path& path) { return rebuild_nest_around(path); },
            .settles =
                [this](std::size_t leaf, const Path& path, RestorePlan& plan) {
                  const Object object = layout_.leaves[leaf];
                  if (object.adapter->type != &kTypeTag<Rows>) return false;
                  static_cast<const Rows*>(object.address)->settle(leaf, path, plan);
                  return true;
                }};
  }

  /// Only a match by path tells whether the saved values for shared memory agree.
  [[nodiscard]] bool has_shared_rows() const { return Rows::overlap(rows_, view()); }

  void explain_refusals(RestoreReport& report) const {
    for (auto& [path, reason] : report.mismatched) {
      if (const auto found = refusals_.find(path); found != refusals_.end()) reason = found->second;
    }
  }

  /// Where nothing that is saved fits a stand-in, the object keeps what it has and gains no blanks.
  void drop_unused_stand_ins(const RestorePlan& plan) {
    std::erase_if(staged_, [&](const StandIn& stand_in) {
      if (!is_unused(stand_in, plan)) return false;
      filled_.erase(stand_in.path);
      return true;
    });
  }

  /// Adds the stand-ins, and drops what lies within one.
  void report_fills(RestoreReport& report) const {
    std::erase_if(report.filled,
                  [&](const Path& path) { return around(filled_, path) != nullptr; });
    for (const auto& [path, is_filled] : filled_) {
      if (is_filled) report.filled.push_back(path);
    }
  }

  /// Makes each object that is restored through a copy of its state, such as a type with a
  /// `Conversion`. One that refuses its state is an error even where mismatches are allowed.
  void finish_drafts(RestoreReport& report, const RestoreOptions& options) {
    if (!report.ok) return;
    const RestoreOptions within = {.allow_missing = options.allow_missing,
                                   .allow_unexpected = options.allow_unexpected,
                                   .allow_mismatched = options.allow_mismatched,
                                   .cast = options.cast,
                                   .resize = options.resize,
                                   .threads = options.threads};
    const std::size_t allowed = report.mismatched.size();
    for (StandIn& stand_in : staged_) {
      if (stand_in.address == nullptr && !stand_in.original.is_copy)
        finish(stand_in, within, report);
    }
    report.ok = report.mismatched.size() == allowed;
    if (report.ok || options.dry_run) return;
    throw restore_error(report, {.allow_missing = true, .allow_unexpected = true});
  }

  void commit(const RestorePlan& plan) {
    // First, while the template's values can still be read.
    const Nest<Value> merged = rebuilt_.empty() ? Nest<Value>() : merge(plan, view());
    for (std::size_t i = 0; i < plan.steps.size(); ++i) {
      void* const address = layout_.leaves[i].address;
      const Adapter* const adapter = layout_.leaves[i].adapter;
      const Step& step = plan.steps[i];
      if (step.action != Step::Action::replace) continue;
      if (adapter->accepts(step.value)) {
        adapter->assign(address, step.value);
      } else if (const auto* const nest = around(nests_, layout_.structure.leaf_path(i));
                 nest != nullptr && !step.value.is_tensor()) {
        // Text goes into the nest, where its copies see it too.
        *static_cast<Value*>(address) = ValueKeeper(Access::arena(*nest->second)).keep(step.value);
      }
    }
    for (const auto& [original, staged] : fitter_.writes)
      original.adapter->commit(original.address, staged);
    for (const auto& [path, nest] : rebuilt_) *nest = Nest<Value>(merged.at(path));
    for (std::size_t i = staged_.size(); i-- > 0;) {  // Children before their parents.
      const StandIn& stand_in = staged_[i];
      if (stand_in.address == nullptr) continue;
      const Object original = stand_in.original;
      if (original.adapter->keeps_items)
        original.adapter->keep_items(original.address, stand_in.address);
      original.adapter->commit(original.address, stand_in.address);
    }
  }

 private:
  struct Level {
    KeyView key;
    std::optional<View<const Value>> saved;
  };

  struct StandIn {
    Object original;
    void* address;  // For an object that stands for its child, null until `finish_drafts`.
    Path path;
    const View<const Value>* saved;
  };

  // The draft in the template only serves to match. This one is restored before any other write.
  void finish(StandIn& stand_in, const RestoreOptions& options, RestoreReport& report) {
    const Object original = stand_in.original;
    const Object draft = original.adapter->draft(original.address, scratch_);
    try {
      detail::restore(Nest<Value>(*stand_in.saved), draft, options);
    } catch (const RestoreError& error) {
      for (auto [path, reason] : error.report().mismatched) {
        path.insert(path.begin(), stand_in.path.begin(), stand_in.path.end());
        report.mismatched.push_back({std::move(path), std::move(reason)});
      }
      return;
    }
    try {
      stand_in.address = original.adapter->finish(original.address, draft.address, scratch_);
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception& error) {
      report.mismatched.push_back({stand_in.path, printable(error.what())});
    }
  }

  Value target_of(Object leaf) {
    const Value target = leaf.adapter->target(leaf.address, scratch_);
    if (ValueAccess::is_borrowed_copy(target) && !leaf.adapter->is_parsed) {
      throw UsageError("this is a copy that `borrow` made: restore the object itself");
    }
    const bool has_leaf_traits = leaf.adapter->takes_lists;
    return has_leaf_traits ? marking_bools(target) : target;
  }

  [[nodiscard]] bool is_unused(const StandIn& stand_in, const RestorePlan& plan) const {
    const auto [structure, first_leaf] = locate(layout_.structure, stand_in.path);
    const auto steps = std::span(plan.steps).subspan(first_leaf, structure.leaf_count());
    if (steps.empty() && stand_in.saved->leaf_count() == 0) return false;
    const auto is_kept = [](const Step& step) { return step.action == Step::Action::keep; };
    if (!std::ranges::all_of(steps, is_kept)) return false;
    const auto nest = rebuilt_.lower_bound(stand_in.path);
    return nest == rebuilt_.end() || !leads_to(stand_in.path, nest->first);
  }

  static bool leads_to(const Path& above, const Path& path) {
    return std::ranges::mismatch(above, path).in1 == above.end();
  }

  bool visit(Object& object, std::size_t depth, KeyView key) override {
    enter(depth, key);
    const Level& level = levels_.back();
    while (level.saved && object.adapter->stands_for_child() && object.adapter->writable) {
      staged_.push_back({object, nullptr, path(), &scratch_.make<View<const Value>>(*level.saved)});
      object = object.adapter->draft(object.address, scratch_);
      object.is_copy = true;
    }
    if (level.saved) object.adapter = adapter_facing(*object.adapter, *level.saved);
    const std::size_t earlier_writes = fitter_.writes.size();
    if (level.saved && Fitter::concerns(*object.adapter)) fit(object, *level.saved);
    if (void* const stand_in =
            level.saved ? object.adapter->stage(object.address, *level.saved, resize_, scratch_)
                        : nullptr) {
      const Adapter* const items = object.adapter->as_list;
      if (level.saved->is_leaf() || items != nullptr) {
        const Adapter& holder = items != nullptr ? *items : *object.adapter;
        copies_.count(level.saved->leaves(), holder.held_bytes(stand_in, scratch_),
                      [&] { return path(); });
      }
      staged_.push_back(
          {object, stand_in, path(), &scratch_.make<View<const Value>>(*level.saved)});
      if (resize_ == Resize::any && object.adapter->keeps_items) {
        object = keeping_items(object, stand_in, scratch_);
      }
      object.address = stand_in;
      for (auto& write : std::span(fitter_.writes).subspan(earlier_writes))
        write.original.address = stand_in;
      const bool is_null = level.saved->is_leaf() && level.saved->value().is_null();
      const Path& here = staged_.back().path;
      if (!object.is_copy && around(filled_, here) == nullptr) filled_.emplace(here, !is_null);
    }
    if (Nest<Value>* const nest = object.adapter->as_nest(object.address)) {
      nests_.emplace(path(), nest);
    }
    if (Rows* const rows = by_rows_ && level.saved
                               ? Rows::match(object, *level.saved, may_cast_, scratch_)
                               : nullptr) {
      rows_.push_back(rows);
      object = {rows, rows};
    }
    // Numbers that were saved one by one, as a Python list is, are matched one by one.
    return object.adapter->form == Form::numbers && (!level.saved || level.saved->is_leaf());
  }

  // What an object refuses meets something else that cannot match it, and so counts as any other
  // mismatch does.
  void fit(Object& object, View<const Value> saved) {
    static constexpr std::tuple<> kContainer;
    static constexpr bool kLeaf = false;
    try {
      fitter_.fit(object, saved);
    } catch (const UsageError& error) {
      refusals_.emplace(path(), error.reason());
      object = saved.is_leaf() ? object_of(kContainer) : object_of(kLeaf);
    }
  }

  [[nodiscard]] bool wants_own_keys() const noexcept override { return false; }

  void enter(std::size_t depth, KeyView key) {
    levels_.resize(depth);
    if (depth == 0) {
      levels_.push_back({key, inside_composites(saved_)});
      return;
    }
    const Level parent = levels_.back();
    Level level = {key, std::nullopt};
    if (const auto position = parent.saved ? parent.saved->find(key) : std::nullopt) {
      level.saved = inside_composites(parent.saved->child(*position));
    }
    levels_.push_back(level);
  }

  [[nodiscard]] Path path() const {
    Path path;
    for (const Level& level : std::span(levels_).subspan(1)) path.emplace_back(level.key);
    return path;
  }

  // The entry at `path` or above it, among entries of which none lies within another.
  template <class T>
  static const std::pair<const Path, T>* around(const std::map<Path, T>& entries,
                                                const Path& path) {
    auto entry = entries.upper_bound(path);
    if (entry == entries.begin()) return nullptr;
    --entry;
    return leads_to(entry->first, path) ? &*entry : nullptr;
  }

  // A `Nest<Value>` can take anything, by being made anew. False if `path` is in none.
  bool rebuild_nest_around(const Path& path) {
    const auto* const entry = around(nests_, path);
    if (entry != nullptr) rebuilt_.insert(*entry);
    return entry != nullptr;
  }

  Arena scratch_;
  View<const Value> saved_;
  bool by_rows_;
  bool may_cast_;
  std::vector<const Rows*> rows_;
  Resize resize_;
  Fitter fitter_;
  std::map<Path, std::string> refusals_;
  std::vector<Level> levels_;  // From the root to the object being visited.
  std::vector<StandIn> staged_;
  CopyBudget copies_;
  std::map<Path, bool> filled_;  // The outermost stand-ins, and whether each holds anything.
  std::map<Path, Nest<Value>*> nests_;
  std::map<Path, Nest<Value>*> rebuilt_;
  ObjectLayout layout_;  // Making it fills all the above.
  std::span<const Value> values_;
};

template <class F>
auto naming_the_file(const RestoreSource& source, F work) {
  const auto* const file = std::get_if<std::filesystem::path>(&source);
  return file != nullptr ? with_file(file->string(), work) : work();
}

}  // namespace

Nest<Value> select_saved(const RestoreSource& source, const RestoreOptions& options,
                         const Structure* like) {
  const auto renamed = [&](const Nest<Value>& saved) {
    return apply_renames(saved, spell_out(options.renames, saved, like));
  };
  if (const auto* const nest = std::get_if<Nest<Value>>(&source)) {
    return renamed(select_by_prefix(*nest, options.subtree));
  }
  const auto* const file = std::get_if<std::filesystem::path>(&source);
  const Reader reader = file != nullptr ? nestbuf::open(*file) : std::get<Reader>(source);
  return renamed(reader_by_prefix(reader, options.subtree, "", {}).deferred());
}

RestoreReport restore(const RestoreSource& source, Object state, const RestoreOptions& options) {
  return naming_the_file(source, [&] {
    const Nest<Value> nothing = Builder<>().begin_dict().end().finish();
    const Descriptor keys = options.renames.empty()
                                ? Descriptor(nothing)
                                : Descriptor(ObjectTemplate(state, nothing, options, false).view());
    const Nest<Value> saved = select_saved(source, options, &keys);
    auto made = std::make_unique<ObjectTemplate>(state, saved, options, true);
    if (made->has_shared_rows())
      made = std::make_unique<ObjectTemplate>(state, saved, options, false);
    ObjectTemplate& like = *made;
    RestorePlan plan = plan_restore(saved, like.view(), options, like.abilities());
    like.explain_refusals(plan.report);
    like.drop_unused_stand_ins(plan);
    like.report_fills(plan.report);
    like.finish_drafts(plan.report, options);
    carry_out(plan, like.view(), options, {.commit = [&] { like.commit(plan); }});
    return std::move(plan.report);
  });
}

}  // namespace detail

Restored load_like(const RestoreSource& source, const Nest<Value>& like,
                   const RestoreOptions& options) {
  return detail::naming_the_file(source, [&] {
    detail::RestorePlan plan =
        detail::plan_restore(detail::select_saved(source, options, &like), like, options);
    detail::carry_out(plan, like, options);
    return Restored{options.dry_run ? like : detail::merge(plan, like), std::move(plan.report)};
  });
}

}  // namespace nestbuf
