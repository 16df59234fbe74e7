#include "restore/rows.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <new>
#include <utility>

#include "core/buffer.hpp"
#include "restore/leaf_rule.hpp"

namespace nestbuf::detail {
namespace {

using RowWay = RowShape::Member::Way;

template <class T>
bool put_integer(std::int64_t number, void* out) noexcept {
  const auto narrow = static_cast<T>(number);
  std::memcpy(out, &narrow, sizeof narrow);
  return std::in_range<T>(number);
}

// The common case of `match_leaf`: a scalar that a member of this dtype saved. For any other it
// returns false, and `out` may hold anything.
bool put_exactly(const Value& saved, DType dtype, void* out) noexcept {
  const std::uint64_t word = ValueAccess::word(saved);
  if (saved.kind() == ValueKind::floating) {
    const auto number = std::bit_cast<double>(word);
    if (dtype == DType::float64) return std::memcpy(out, &number, sizeof number) != nullptr;
    if (dtype != DType::float32 || !(std::abs(number) <= FLT_MAX)) return false;
    const auto narrow = static_cast<float>(number);
    std::memcpy(out, &narrow, sizeof narrow);
    return narrow == number;
  }
  const auto number = static_cast<std::int64_t>(word);
  if (saved.kind() == ValueKind::boolean) {
    return dtype == DType::boolean && put_integer<std::uint8_t>(number != 0 ? 1 : 0, out);
  }
  if (saved.kind() == ValueKind::big_integer && !ValueAccess::borrows(saved)) {
    return dtype == DType::uint64 && put_integer<std::int64_t>(number, out);
  }
  if (saved.kind() != ValueKind::integer) return false;
  switch (dtype) {
    case DType::int8: return put_integer<std::int8_t>(number, out);
    case DType::int16: return put_integer<std::int16_t>(number, out);
    case DType::int32: return put_integer<std::int32_t>(number, out);
    case DType::int64: return put_integer<std::int64_t>(number, out);
    case DType::uint8: return put_integer<std::uint8_t>(number, out);
    case DType::uint16: return put_integer<std::uint16_t>(number, out);
    case DType::uint32: return put_integer<std::uint32_t>(number, out);
    case DType::uint64: return put_integer<std::uint64_t>(number, out);
    default: return false;
  }
}

// The tensors of all items, end to end.
class RowTensors final : public TensorSource {
 public:
  RowTensors(const RowShape& shape, std::span<const Value> saved, std::size_t leaves_per_item)
      : shape_(shape), saved_(saved), leaves_per_item_(leaves_per_item) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    std::size_t skip = offset % shape_.tensors.size;
    for (std::size_t item = offset / shape_.tensors.size; !out.empty(); ++item) {
      for (const RowShape::Member& member : shape_.members) {
        if (member.way != RowWay::tensor) continue;
        const Tensor& tensor = saved_[(item * leaves_per_item_) + member.leaf].as_tensor();
        const std::size_t from = std::min(skip, tensor.byte_size());
        const std::size_t size = std::min(out.size(), tensor.byte_size() - from);
        if (size > 0) tensor.read(from, out.first(size));
        skip -= from;
        out = out.subspan(size);
      }
    }
  }

 private:
  const RowShape& shape_;
  std::span<const Value> saved_;
  std::size_t leaves_per_item_;
};

bool is_uniform_list(const Structure& saved) {
  constexpr std::size_t kFewestLeaves = 64;  // For fewer, a match by path is as quick.
  const Node& node = Access::node(saved);
  return (node.kind == Kind::list || node.kind == Kind::tuple) && node.has(kUniform) &&
         !node.has(kHasStatic) && node.leaves >= kFewestLeaves;
}

}  // namespace

Rows* Rows::match(Object list, View<const Value> saved, bool may_cast, Arena& scratch) {
  const Form sort = list.adapter->form;
  if ((sort != Form::list && sort != Form::numbers) || !is_uniform_list(saved)) return nullptr;
  Children children;
  children.reserve(saved.size());
  list.adapter->children(list.address, children, scratch);
  if (children.size() != saved.size()) return nullptr;
  std::optional<RowShape> shape = RowShape::of(children.front().object, saved.child(0), may_cast);
  if (!shape) return nullptr;
  std::vector<std::byte*> items;
  items.reserve(children.size());
  for (const Child& child : children) {
    if (child.object.adapter != children.front().object.adapter) return nullptr;
    items.push_back(static_cast<std::byte*>(child.object.address));
  }
  Children().swap(children);

  Rows rows(std::move(*shape), std::move(items), saved);
  for (std::size_t item = 0; item < saved.size(); ++item) {
    try {
      if (!rows.check(item, may_cast, scratch)) return nullptr;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (const std::exception&) {  // A member refuses its value.
      return nullptr;
    }
  }
  return &scratch.make<Rows>(std::move(rows));
}

Rows::Rows(RowShape shape, std::vector<std::byte*> items, View<const Value> saved)
    : Adapter(Form::leaf, &kTypeTag<Rows>, true),
      shape_(std::move(shape)),
      items_(std::move(items)),
      list_(saved),
      saved_(saved.leaves()),
      leaves_per_item_(saved_.size() / items_.size()),
      numbers_(allocate_buffer(items_.size() * shape_.numbers.size)) {}

bool Rows::check(std::size_t item, bool may_cast, Arena& scratch) {
  for (const RowShape::Member& member : shape_.members) {
    const Value& saved = saved_for(item, member);
    void* const self = items_[item] + member.offset;
    switch (member.way) {
      case RowWay::number: {
        std::byte* const out = numbers_.get() + (item * shape_.numbers.size) + member.flat;
        if (!put_exactly(saved, member.dtype, out) && !convert(item, member, may_cast, out)) {
          return false;
        }
        break;
      }
      case RowWay::tensor:
        if (!saved.is_tensor() || saved.as_tensor().dtype() != member.dtype ||
            !std::ranges::equal(saved.as_tensor().dims(),
                                saved_for(0, member).as_tensor().dims())) {
          return false;
        }
        break;
      case RowWay::text:
        if (saved.kind() != ValueKind::string || !member.adapter->accepts(saved)) return false;
        break;
      case RowWay::converted: {
        void* const state = member.adapter->draft(self, scratch).address;
        if (!put_exactly(saved, member.dtype, state) && !convert(item, member, may_cast, state)) {
          return false;
        }
        staged_.push_back(member.adapter->finish(self, state, scratch));
        break;
      }
      case RowWay::parsed:
        staged_.push_back(member.adapter->parse(saved, may_cast, scratch));
        break;
      case RowWay::defaulted:
        staged_.push_back(member.adapter->stage(self, list_, Resize::any, scratch));
    }
  }
  return true;
}

bool Rows::convert(std::size_t item, const RowShape::Member& member, bool may_cast, void* out) {
  const Value& saved = saved_for(item, member);
  if (saved.is_tensor() || saved.kind() == ValueKind::spec) return false;
  Arena scratch;
  const Tensor like(out, member.dtype, Dims());
  const LeafMatch match = match_leaf(saved, like, may_cast, scratch);
  if (!match.fault.empty()) return false;
  match.value.as_tensor().read(0, like.values<std::byte>());
  if (match.cast) casts_.push_back({item, &member});
  return true;
}

void Rows::settle(std::size_t leaf, const Path& path, RestorePlan& plan) const {
  const auto add = [&](std::vector<Path>& paths, std::size_t item, const Path& within) {
    Path& whole = paths.emplace_back();
    whole.reserve(path.size() + 1 + within.size());
    whole.assign(path.begin(), path.end());
    whole.emplace_back(item);
    whole.insert(whole.end(), within.begin(), within.end());
  };
  RestoreReport& report = plan.report;
  for (std::size_t item = 0; item < items_.size(); ++item) {
    for (const Path& within : shape_.report.missing) add(report.missing, item, within);
    for (const Path& within : shape_.report.unexpected) add(report.unexpected, item, within);
  }
  for (const auto [item, member] : casts_) add(report.cast, item, member->path);
  report.restored += items_.size() * shape_.report.restored;

  Step& step = plan.steps[leaf] = {Step::Action::replace, nullptr};
  if (shape_.tensors.size == 0) return;
  const std::shared_ptr<const TensorSource> source =
      std::make_shared<RowTensors>(shape_, saved_, leaves_per_item_);
  step.origin =
      &plan.arena->make<Tensor>(Tensor(source, DType::uint8, {items_.size(), shape_.tensors.size}));
  step.value = *step.origin;
}

void Rows::assign(void* /*self*/, const Value& tensors) const {
  const std::byte* const elements =
      tensors.is_tensor() ? tensors.as_tensor().values<const std::byte>().data() : nullptr;
  auto staged = staged_.begin();
  for (std::size_t item = 0; item < items_.size(); ++item) {
    shape_.numbers.copies.scatter(numbers_.get() + (item * shape_.numbers.size), items_[item]);
    shape_.tensors.copies.scatter(elements + (item * shape_.tensors.size), items_[item]);
    for (const RowShape::Member& member : shape_.members) {
      if (member.way == RowWay::number || member.way == RowWay::tensor) continue;
      void* const self = items_[item] + member.offset;
      member.way == RowWay::text ? member.adapter->assign(self, saved_for(item, member))
                                 : member.adapter->commit(self, *staged++);
    }
  }
}

bool Rows::overlap(std::span<const Rows* const> all, View<const Value> like) {
  std::vector<Footprint> runs;  // Of items that lie end to end.
  for (const Rows* const rows : all) {
    for (const std::byte* const item : rows->items_) {
      const auto begin = reinterpret_cast<std::uintptr_t>(item);
      if (runs.empty() || runs.back().end != begin) runs.push_back({begin, begin});
      runs.back().end += rows->shape_.size;
    }
  }
  std::ranges::sort(runs, {}, &Footprint::begin);
  const auto clash = [](Footprint a, Footprint b) { return b.begin < a.end; };
  const auto meets_a_run = [&](const Value& leaf) {
    if (!leaf.is_tensor() || leaf.as_tensor().byte_size() == 0) return false;
    const Footprint footprint = footprint_of(leaf.as_tensor());
    const auto next = std::ranges::upper_bound(runs, footprint.begin, {}, &Footprint::end);
    return next != runs.end() && next->begin < footprint.end;
  };
  return !runs.empty() && (std::ranges::adjacent_find(runs, clash) != runs.end() ||
                           std::ranges::any_of(like.leaves(), meets_a_run));
}

}  // namespace nestbuf::detail
