// Hands a plan's tensors to the executor.

#include <map>
#include <set>
#include <utility>
#include <vector>

#include "hash/aliases.hpp"
#include "restore/executor.hpp"
#include "restore/plan.hpp"

namespace nestbuf::detail {
namespace {

Value with_type_of(const Value& model, const Tensor& tensor) {
  const LeafType* const type = ValueAccess::type(model);
  return type != nullptr ? Value(tensor).with_type(*type) : Value(tensor);
}

// Tensors that were saved tied share their new memory.
void add_new_memory(RestorePlan& plan, bool dry_run, Executor& executor) {
  std::vector<std::pair<Value*, std::size_t>> slots;  // With the template's leaf.
  std::vector<Value> origins;
  for (std::size_t leaf = 0; leaf < plan.steps.size(); ++leaf) {
    Step& step = plan.steps[leaf];
    if (step.action != Step::Action::replace || !step.value.is_tensor()) continue;
    if (step.sink != nullptr) {
      executor.create({&step.value.as_tensor(), step.origin, step.sink, leaf});
    } else {
      slots.emplace_back(&step.value, leaf);
      origins.emplace_back(*step.origin);
    }
  }
  for (Fill& fill : plan.fills) {
    for (Value& leaf : fill.saved.leaves()) {
      if (!leaf.is_tensor() || fill.stays_deferred) continue;
      slots.emplace_back(&leaf, 0);
      origins.push_back(leaf);
    }
  }
  Arena& arena = *plan.arena;
  AliasSet aliases(origins, &arena);
  std::map<std::pair<std::uint32_t, DType>, const Tensor*> made;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const auto [slot, leaf] = slots[i];
    const Tensor& source = slot->as_tensor();
    const auto [entry, is_new] = made.try_emplace({aliases.add(i), source.dtype()}, nullptr);
    if (is_new) {
      if (!dry_run) entry->second = &allocate_like(source, arena);
      const TensorSink* const sink = dry_run ? nullptr : &arena.make<MemorySink>(*entry->second);
      executor.create({&source, &origins[i].as_tensor(), sink, leaf});
    }
    if (!dry_run) *slot = with_type_of(*slot, *entry->second);
  }
}

void add_overwrites(RestorePlan& plan, View<const Value> like, Executor& executor) {
  for (std::size_t leaf = 0; leaf < plan.steps.size(); ++leaf) {
    Step& step = plan.steps[leaf];
    if (step.action != Step::Action::overwrite) continue;
    const Tensor& source = std::exchange(step.value, like.leaves()[leaf]).as_tensor();
    if (step.sink == nullptr) step.sink = &plan.arena->make<MemorySink>(step.value.as_tensor());
    executor.overwrite({&source, step.origin, step.sink, leaf});
  }
}

void add_faults(const Faults& faults, const Structure& like, RestoreReport& report) {
  std::set<Path> paths;
  for (const auto& [leaf, reason] : faults) {
    report.mismatched.push_back({*paths.insert(like.leaf_path(leaf)).first, reason});
  }
  std::erase_if(report.cast, [&](const Path& path) { return paths.contains(path); });
  report.restored -= faults.size();
  report.ok = faults.empty();
}

}  // namespace

void carry_out(RestorePlan& plan, View<const Value> like, const RestoreOptions& options,
               const Stages& stages) {
  if (!plan.report.ok) {
    if (options.dry_run) return;
    throw restore_error(plan.report, options);
  }
  Executor executor(options);
  add_new_memory(plan, options.dry_run, executor);
  add_overwrites(plan, like, executor);
  add_faults(executor.check(), like, plan.report);
  if (options.dry_run) return;
  // These faults are errors even where others are allowed.
  if (!plan.report.ok) {
    throw restore_error(plan.report, {.allow_missing = true, .allow_unexpected = true});
  }
  if (stages.prepare && !stages.prepare()) return;

  const Faults faults = executor.write(stages.commit);
  if (faults.empty()) return;
  throw UsageError("the saved state changed during the restore, which is now partly done",
                   like.leaf_path(faults.begin()->first));
}

}  // namespace nestbuf::detail
