#include "restore/plan.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "core/describe.hpp"
#include "core/pair_walk.hpp"
#include "core/walker.hpp"
#include "hash/aliases.hpp"
#include "nest/mismatch.hpp"
#include "nestbuf/builder.hpp"
#include "restore/leaf_rule.hpp"
#include "restore/rename.hpp"
#include "restore/static_rule.hpp"

namespace nestbuf::detail {
namespace {

// Tuples and records have a fixed length, so an empty one is not waiting for anything.
bool can_take_a_container(const Walker& walker, View<const Value> like) {
  const Structure node = walker.node();
  if (node.is_leaf()) return is_open(like.leaves()[walker.first_leaf()]);
  return node.size() == 0 && (node.kind() == Kind::list || node.kind() == Kind::dict);
}

bool has_static(const Structure& node) { return Access::node(node).has(kHasStatic); }

bool in_other_order(const Structure& saved, const Structure& like) {
  if (!saved.is_ordered() || !like.is_ordered()) return false;
  for (std::size_t nth = 0; nth < std::min(saved.size(), like.size()); ++nth) {
    if (saved.key(saved.inserted(nth)) != like.key(like.inserted(nth))) return true;
  }
  return false;
}

class Matcher {
 public:
  Matcher(RestorePlan& plan, View<const Value> like, bool may_cast, const Abilities& abilities)
      : plan_(plan),
        report_(plan.report),
        like_(like),
        may_cast_(may_cast),
        abilities_(abilities),
        walker_(like, Walker::Order::insertion) {}

  void run() {
    while (walker_.next()) {
      if (walker_.event() == Walker::Event::leave) continue;
      above_.resize(walker_.depth(), {like_});
      const std::optional<View<const Value>> saved = find_saved();
      if (!saved) {
        unsaved_.push_back(
            {report_.missing.size(), walker_.first_leaf(), walker_.node().leaf_count()});
        report_.missing.push_back(walker_.path());
      }
      if (!saved || !visit(*saved)) walker_.skip();
    }
    if (!unsaved_.empty()) follow_ties();
  }

 private:
  // A container that the walk is in.
  struct Level {
    View<const Value> saved;
    bool has_other_static = false;
  };

  // A part of the template for which nothing is saved.
  struct Unsaved {
    std::size_t entry;  // Among the report's missing paths.
    std::size_t first_leaf;
    std::size_t leaf_count;
  };

  // Safetensors hold a tied tensor under only one of its names. So a part is not missing if the
  // template ties each of its leaves to a tensor that is restored. A leaf that is tied to a
  // mismatched tensor is mismatched too.
  void follow_ties() {
    AliasSet tensors(like_.leaves(), std::pmr::new_delete_resource());
    std::map<std::size_t, Step> restored;  // By number in `tensors`.
    for (std::size_t leaf = 0; leaf < like_.leaf_count(); ++leaf) {
      const Step& step = plan_.steps[leaf];
      if (step.origin != nullptr && like_.leaves()[leaf].is_tensor()) {
        restored.emplace(tensors.add(leaf), step);
      }
    }
    std::map<std::size_t, std::size_t> mismatched;  // From such a number to the report's entry.
    for (const auto& [leaf, entry] : misfits_) mismatched.emplace(tensors.add(leaf), entry);
    const auto is_tied = [&](std::size_t leaf) {
      if (!like_.leaves()[leaf].is_tensor()) return false;
      const auto twin = restored.find(tensors.add(leaf));
      return twin != restored.end() && (twin->second.action == Step::Action::overwrite ||
                                        abilities_.accepts(leaf, twin->second.value));
    };
    std::vector<bool> is_found(report_.missing.size());
    for (const auto [entry, first, count] : unsaved_) {
      std::size_t tied = 0;
      while (tied < count && is_tied(first + tied)) ++tied;
      if (count == 1 && tied == 0 && like_.leaves()[first].is_tensor()) {
        if (const auto twin = mismatched.find(tensors.add(first)); twin != mismatched.end()) {
          report_.mismatched.push_back(
              {report_.missing[entry], report_.mismatched[twin->second].reason});
          is_found[entry] = true;
        }
      }
      if (count == 0 || tied < count) continue;
      for (std::size_t leaf = first; leaf < first + count; ++leaf) {
        const Step& twin = restored.at(tensors.add(leaf));
        if (twin.action == Step::Action::replace) plan_.steps[leaf] = twin;
      }
      report_.restored += count;
      is_found[entry] = true;
    }
    std::vector<Path> all = std::exchange(report_.missing, {});
    for (std::size_t entry = 0; entry < all.size(); ++entry) {
      if (!is_found[entry]) report_.missing.push_back(std::move(all[entry]));
    }
  }

  [[nodiscard]] std::optional<View<const Value>> find_saved() const {
    if (above_.empty()) return std::as_const(plan_.saved).view();
    const View<const Value>& parent = above_.back().saved;
    if (walker_.parent().kind() == Kind::composite) return parent;
    const std::optional<std::size_t> position = parent.find(walker_.key());
    if (!position) return std::nullopt;
    return parent.child(*position);
  }

  // Returns whether to go on into the children.
  bool visit(View<const Value> saved) {
    const Structure node = walker_.node();
    if (node.kind() == Kind::composite) return visit_composite(saved);
    if (lacks_on_purpose(saved)) {
      refuse("the template has none, and its static data differs from the saved");
      return false;
    }
    if (node.is_leaf() && !saved.is_leaf() && abilities_.settles &&
        abilities_.settles(walker_.first_leaf(), walker_.path(), plan_)) {
      return false;
    }
    const bool has_more = node.is_leaf() ? !saved.is_leaf() : inside_composites(saved).size() > 0;
    if (has_more && can_take_a_container(walker_, like_) && abilities_.can_fill(walker_.path())) {
      plan_.fills.push_back({walker_.path(), Nest<Value>(saved)});
      report_.filled.push_back(walker_.path());
      report_.restored += saved.leaf_count();
      return false;
    }
    saved = inside_composites(saved);
    if (node.is_leaf() != saved.is_leaf()) {
      refuse("saved " + (saved.is_leaf() ? describe_leaf(saved.value()) : describe(saved)) +
             ", the template has " + describe(node));
      return false;
    }
    node.is_leaf() ? visit_leaf(saved.value()) : visit_container(saved);
    return true;
  }

  // A layer that was made with `use_bias=False` must not grow a bias.
  [[nodiscard]] bool lacks_on_purpose(View<const Value> saved) const {
    return !above_.empty() && above_.back().has_other_static && walker_.node().is_leaf() &&
           like_.leaves()[walker_.first_leaf()].is_null() &&
           !(saved.is_leaf() && saved.value().is_null());
  }

  bool visit_composite(View<const Value> saved) {
    if (saved.kind() == Kind::composite) {
      const Structure node = walker_.node();
      const bool same_type = saved.type_name() == node.type_name();
      if (same_type && abilities_.adopts(node)) {
        adopt(saved);
      } else if (!same_type || !match_static(saved, node).empty()) {
        const auto difference = composite_difference(saved, node);
        refuse("saved " + difference.value_or("") + " in the template");
        return false;
      }
      saved = saved.child(0);
    }
    above_.push_back({saved});
    return true;
  }

  void visit_container(View<const Value> saved) {
    for (std::size_t nth = 0; nth < saved.size(); ++nth) {
      const KeyView key = saved.key(saved.inserted(nth));
      if (!walker_.node().find(key))
        report_.unexpected.emplace_back(walker_.path()).emplace_back(key);
    }
    above_.push_back({saved});
    const Structure node = walker_.node();
    if (!has_static(saved) && !has_static(node) && !node.is_ordered()) return;
    abilities_.adopts(node) ? adopt(saved) : compare_static(saved);
  }

  void adopt(const Structure& saved) {
    const Structure node = walker_.node();
    if (same_static_data(saved, node) && !in_other_order(saved, node)) return;
    plan_.adopted.emplace(ContainerPlace(walker_.path(), walker_.depth()), saved);
  }

  void compare_static(const Structure& saved) {
    for (StaticFault& fault : match_static(saved, walker_.node())) {
      Path path = walker_.path();
      if (fault.field) path.push_back(std::move(*fault.field));
      if (fault.sort == StaticFault::Sort::mismatched) {
        report_.mismatched.push_back({std::move(path), std::move(fault.reason)});
        above_.back().has_other_static = true;
      } else {
        const bool is_missing = fault.sort == StaticFault::Sort::missing;
        (is_missing ? report_.missing : report_.unexpected).push_back(std::move(path));
      }
    }
  }

  void visit_leaf(const Value& saved) {
    const std::size_t leaf = walker_.first_leaf();
    const Value& like = like_.leaves()[leaf];
    LeafMatch match = match_leaf(saved, like, may_cast_, *plan_.arena);
    if (!match.fault.empty() && is_number(saved) && is_number(like) &&
        abilities_.is_placeholder(leaf)) {
      match = {saved};
    }
    if (!match.fault.empty()) {
      if (like.is_tensor()) misfits_.emplace_back(leaf, report_.mismatched.size());
      refuse(std::move(match.fault));
      return;
    }

    Step step = {Step::Action::replace, match.value};
    if (match.value.is_tensor())
      step.origin = &(saved.is_tensor() ? saved : match.value).as_tensor();
    if (like.is_tensor() && abilities_.overwrites(leaf)) {
      step.action = Step::Action::overwrite;
      const Tensor& tensor = like.as_tensor();
      if (!tensor.is_writable() && tensor.size() > 0) {
        refuse("the template is read-only");
        return;
      }
    } else if ((match.value.is_tensor() || match.value != like) &&
               !abilities_.accepts(leaf, match.value)) {
      refuse("saved " + describe_leaf(saved) + ", which the template cannot take" +
             (is_open(like) ? "" : " in place of " + describe_leaf(like)));
      return;
    }
    plan_.steps[leaf] = step;
    ++report_.restored;
    if (match.cast) report_.cast.push_back(walker_.path());
    if (is_open(like) && !is_open(saved)) report_.filled.push_back(walker_.path());
  }

  void refuse(std::string reason) {
    report_.mismatched.push_back({walker_.path(), std::move(reason)});
  }

  RestorePlan& plan_;
  RestoreReport& report_;
  View<const Value> like_;
  bool may_cast_;
  const Abilities& abilities_;
  Walker walker_;
  std::vector<Level> above_;
  std::vector<Unsaved> unsaved_;
  // The template's tensors that the saved values do not fit: the leaf, and the report's entry.
  std::vector<std::pair<std::size_t, std::size_t>> misfits_;
};

}  // namespace

RestorePlan plan_restore(const Nest<Value>& saved, View<const Value> like,
                         const RestoreOptions& options, const Abilities& abilities) {
  RestorePlan plan = {.saved = saved};
  plan.steps.reserve(like.leaf_count());
  for (const Value& leaf : like.leaves()) plan.steps.push_back({Step::Action::keep, leaf});
  Matcher(plan, like, options.cast, abilities).run();
  RestoreReport& report = plan.report;
  report.ok = (options.allow_missing || report.missing.empty()) &&
              (options.allow_unexpected || report.unexpected.empty()) &&
              (options.allow_mismatched || report.mismatched.empty());
  return plan;
}

Nest<Value> merge(const RestorePlan& plan, View<const Value> like) {
  if (plan.fills.empty()) {
    return generate_nest<Value>(like, [&](std::size_t leaf) { return plan.steps[leaf].value; });
  }
  Builder<> builder({}, {.max_depth = SIZE_MAX});  // Both parts have met their own limits.
  auto fill = plan.fills.begin();
  for (Walker walker(like, Walker::Order::insertion); walker.next();) {
    if (walker.event() == Walker::Event::leave) {
      builder.end();
      continue;
    }
    if (walker.depth() > 0 && Access::node(walker.parent()).is_keyed()) builder.key(walker.key());
    if (fill != plan.fills.end() && can_take_a_container(walker, like) &&
        fill->path == walker.path()) {
      builder.add(fill++->saved);
      if (walker.event() == Walker::Event::enter) walker.next();  // Passes over its end.
    } else if (walker.event() == Walker::Event::enter) {
      builder.begin_like(walker.node());
    } else {
      builder.add(plan.steps[walker.first_leaf()].value);
    }
  }
  return builder.finish();
}

}  // namespace nestbuf::detail
