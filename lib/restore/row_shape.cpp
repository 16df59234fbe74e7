#include "restore/row_shape.hpp"

#include <algorithm>
#include <utility>

#include "cache/fitter.hpp"
#include "cache/object_walk.hpp"
#include "restore/plan.hpp"

namespace nestbuf::detail {
namespace {

// Finds the members of an object, and gives up at one that may lie elsewhere in the next.
class RowSurvey final : public Guide {
  using Way = RowShape::Member::Way;

 public:
  RowSurvey(Object first, View<const Value> saved, bool may_cast, Arena& scratch)
      : first_(first), saved_(saved), scratch_(scratch), fitter_(scratch, may_cast) {
    shape.size = first.adapter->object_size;
  }

  bool visit(Object& object, std::size_t depth, KeyView key) override {
    above_.resize(depth, saved_);
    path_.resize(depth > 0 ? depth - 1 : 0);
    View<const Value> saved = saved_;
    if (depth > 0) {
      const std::optional<std::size_t> position = above_.back().find(key);
      if (!position) return true;
      saved = above_.back().child(*position);
      path_.emplace_back(key);
    }
    object.adapter = adapter_facing(*object.adapter, saved);
    holds = holds && object.adapter->writable && !object.is_referred_to &&
            offset_of(object) < shape.size &&
            (saved.is_leaf() ? add_leaf(object, saved.value()) : enter(object, saved));
    return saved.is_leaf() || !holds;
  }

  RowShape shape;
  bool holds = true;

 private:
  [[nodiscard]] std::size_t offset_of(Object object) const noexcept {
    return reinterpret_cast<std::uintptr_t>(object.address) -
           reinterpret_cast<std::uintptr_t>(first_.address);
  }

  bool enter(Object& object, View<const Value> saved) {
    if (object.adapter->rigid_size == 0 || object.adapter->form == Form::leaf ||
        saved.kind() == Kind::composite) {
      return false;
    }
    above_.push_back(saved);
    fitter_.writes.clear();
    fitter_.fit(object, saved);
    for (const Fitter::Write& write : fitter_.writes) {
      shape.members.push_back({Way::defaulted, write.original.adapter, offset_of(object)});
    }
    return true;
  }

  bool add_leaf(Object object, const Value& saved) {
    const Adapter& adapter = *object.adapter;
    const auto leaf = static_cast<std::size_t>(&saved - saved_.leaves().data());
    const auto add = [&](Way way, DType dtype = {}, std::size_t flat = 0) {
      shape.members.push_back({way, &adapter, offset_of(object), leaf, dtype, flat, path_});
      return true;
    };
    const auto place = [&](RowShape::Flat& flat, std::size_t size) {
      flat.copies.add(offset_of(object), flat.size, size);
      return std::exchange(flat.size, flat.size + size);
    };
    if (adapter.is_parsed) return add(Way::parsed);
    if (adapter.stands_for_child()) {
      const std::optional<DType> state = adapter.draft(object.address, scratch_).adapter->number;
      return state && add(Way::converted, *state);
    }
    if (adapter.number && !saved.is_tensor()) {
      return add(Way::number, *adapter.number, place(shape.numbers, adapter.rigid_size));
    }
    if (adapter.form != Form::leaf && adapter.form != Form::numbers) return false;
    const Value target = adapter.target(object.address, scratch_);
    if (target.kind() == ValueKind::string) return add(Way::text);
    if (!target.is_tensor() || !saved.is_tensor()) return false;

    // A larger one is better read straight into its place.
    constexpr std::size_t kMostBytes = 256;
    const Tensor& tensor = target.as_tensor();
    const bool is_all =
        tensor.data() == object.address && tensor.byte_size() == adapter.object_size;
    return is_all && tensor.is_contiguous() && tensor.is_writable() &&
           tensor.byte_size() <= kMostBytes && tensor.dtype() != DType::boolean &&
           std::ranges::equal(tensor.dims(), saved.as_tensor().dims()) &&
           add(Way::tensor, tensor.dtype(), place(shape.tensors, tensor.byte_size()));
  }

  Object first_;
  View<const Value> saved_;
  Arena& scratch_;
  Fitter fitter_;
  std::vector<View<const Value>> above_;
  Path path_;
};

}  // namespace

std::optional<RowShape> RowShape::of(Object first, View<const Value> saved, bool may_cast) {
  Arena scratch;
  RowSurvey survey(first, saved, may_cast, scratch);
  const Descriptor structure = lay_out(first, survey, scratch).structure;
  if (!survey.holds) return std::nullopt;
  // Leaves that take anything leave only the containers to be matched.
  const std::vector<Value> open(structure.leaf_count(), Value::unknown());
  RestoreReport report =
      plan_restore(Nest<Value>(saved), Access::make<View<const Value>>(structure, open.data()), {})
          .report;
  if (report.restored == 0 || !report.mismatched.empty()) return std::nullopt;
  survey.shape.report = std::move(report);
  return std::move(survey.shape);
}

}  // namespace nestbuf::detail
