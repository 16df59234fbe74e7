#include "interop/comparison.hpp"

#include <algorithm>
#include <memory_resource>
#include <utility>

#include "core/describe.hpp"
#include "core/pair_walk.hpp"
#include "hash/chunks.hpp"
#include "hash/meaning.hpp"
#include "restore/static_rule.hpp"
#include "storage/prefetch.hpp"

namespace nestbuf::detail {
namespace {

std::uint64_t bytes_in(const Value& value) {
  return value.is_tensor() ? value.as_tensor().byte_size() : value.scalar_bytes().size();
}

// None unless both have a digest at hand, as the tensors of a `.nestbuf` file do.
std::optional<bool> equal_by_digest(const Value& a, const Value& b) {
  if (!a.is_tensor() || !b.is_tensor()) return std::nullopt;
  const Tensor& left = a.as_tensor();
  const Tensor& right = b.as_tensor();
  if (left.dtype() != right.dtype() || !std::ranges::equal(left.dims(), right.dims())) return false;
  if (left.source() == nullptr || right.source() == nullptr) return std::nullopt;
  const auto one = left.source()->digest();
  const auto other = right.source()->digest();
  return one && other ? std::optional(*one == *other) : std::nullopt;
}

// Whether the children that both have come in one order: the flatten order, which only records can
// upset, or the insertion order.
bool in_same_order(const Structure& a, const Structure& b, bool by_insertion, bool empty_counts) {
  std::vector<std::size_t> ranks(b.size());
  for (std::size_t nth = 0; nth < b.size(); ++nth)
    ranks[by_insertion ? b.inserted(nth) : nth] = nth;
  std::size_t least = 0;
  for (std::size_t nth = 0; nth < a.size(); ++nth) {
    const std::size_t position = by_insertion ? a.inserted(nth) : nth;
    const auto match = b.find(a.key(position));
    if (!match || (!empty_counts && a.child(position).leaf_count() == 0)) continue;
    if (ranks[*match] < std::exchange(least, ranks[*match])) return false;
  }
  return true;
}

constexpr std::string_view kOtherStatic = "other static data";

// Static data counts without `check_types` too, by the rule of a restore. A dict's attributes may
// describe its keys, as a state dict's `_metadata` does, so they count only where the keys agree.
bool has_other_static(const Structure& a, const Structure& b) {
  if (!Access::node(a).has(kHasStatic) && !Access::node(b).has(kHasStatic)) return false;
  if (a.kind() == Kind::dict && b.kind() == Kind::dict) {
    const bool both = Access::node(a).has(kHasStatic) && Access::node(b).has(kHasStatic);
    if (!both || !same_keys(a, b)) return false;
  }
  return !match_static(a, b).empty();
}

// How two containers differ, apart from their children. Empty if they do not.
std::string_view container_remark(const Structure& a, const Structure& b, bool check_types) {
  if (check_types) {
    if (a.kind() != b.kind() || a.is_ordered() != b.is_ordered() ||
        a.type_name() != b.type_name()) {
      return "another type";
    }
    if (!same_static_data(a, b)) return kOtherStatic;
  } else if (has_other_static(a, b)) {
    return kOtherStatic;
  }
  const bool by_insertion = check_types && a.is_ordered();
  const bool order_counts = by_insertion || a.kind() == Kind::record || b.kind() == Kind::record;
  return order_counts && !in_same_order(a, b, by_insertion, check_types) ? "keys in another order"
                                                                         : "";
}

}  // namespace

Comparison::Comparison(View<const Value> a, View<const Value> b, bool check_types,
                       OutputBudget budget, Progress progress)
    : a_(a),
      b_(b),
      check_types_(check_types),
      budget_(budget),
      progress_(std::move(progress)),
      aliases_of_a_(a.leaves(), std::pmr::new_delete_resource()),
      aliases_of_b_(b.leaves(), std::pmr::new_delete_resource()) {
  for (const Value& leaf : a.leaves()) total_ += bytes_in(leaf);
}

void Comparison::for_each_difference(const std::function<void(const Difference&)>& use) {
  use_ = &use;
  path_.clear();
  stack_.clear();
  const auto walk = [&] {
    visit(a_, b_);
    while (!stack_.empty()) visit_next_child();
  };
  with_path(walk, [&] { return Path(path_.begin(), path_.end()); });
}

void Comparison::visit(View<const Value> a, View<const Value> b) {
  while (a.kind() == Kind::composite || b.kind() == Kind::composite) {
    if (!check_types_) {
      for (; a.kind() == b.kind() && a.kind() == Kind::composite; a = a.child(0), b = b.child(0)) {
        if (!sparse_shape(a).empty() || !sparse_shape(b).empty()) break;
        if (has_other_static(a, b)) (*use_)({path_, a, b, {}, kOtherStatic});
      }
      a = inside_plain_composites(a);
      b = inside_plain_composites(b);
    }
    std::string_view remark = check_types_ ? container_remark(a, b, true) : "";
    if (remark.empty() && sparse_shape(a) != sparse_shape(b)) remark = "another sparse shape";
    if (!remark.empty()) (*use_)({path_, a, b, {}, remark});
    if (a.kind() == Kind::composite) a = a.child(0);
    if (b.kind() == Kind::composite) b = b.child(0);
  }
  if (a.is_leaf() && b.is_leaf()) {
    compare_leaves(a, b);
  } else if (a.is_leaf() || b.is_leaf()) {
    (*use_)({path_, a, b});
  } else {
    const std::string_view remark = container_remark(a, b, check_types_);
    if (!remark.empty()) (*use_)({path_, a, b, {}, remark});
    stack_.push_back({a, b, 0, path_.size()});
  }
}

void Comparison::visit_next_child() {
  const auto [a, b, visited, depth] = stack_.back();
  if (stack_.back().visited++ == a.size() + b.size()) {
    stack_.pop_back();
    return;
  }
  path_.resize(depth);
  if (visited < a.size()) {
    const std::size_t position = a.inserted(visited);
    if (const auto match = b.find(path_.emplace_back(a.key(position)))) {
      visit(a.child(position), b.child(*match));
    } else {
      report_unmatched(a.child(position), std::nullopt);
    }
  } else {
    const std::size_t position = b.inserted(visited - a.size());
    if (!a.find(path_.emplace_back(b.key(position)))) {
      report_unmatched(std::nullopt, b.child(position));
    }
  }
}

void Comparison::report_unmatched(std::optional<View<const Value>> a,
                                  std::optional<View<const Value>> b) {
  if (check_types_ || (a ? a : b)->leaf_count() > 0) (*use_)({path_, a, b});
}

void Comparison::compare_leaves(View<const Value> a, View<const Value> b) {
  if (!same_element_type(a.value(), b.value())) {
    (*use_)({path_, a, b, {}, "another unit or dtype"});
    return;
  }
  const auto [equal, change] = remembered_verdict(a.value(), b.value());
  if (!equal) {
    (*use_)({path_, a, b, change});
  } else if (check_types_ && a.value().type().name != b.value().type().name) {
    (*use_)({path_, a, b, {}, "another type"});
  } else if (user_attributes(a.value()) != user_attributes(b.value())) {
    (*use_)({path_, a, b, {}, kOtherStatic});
  }
}

Comparison::Verdict Comparison::remembered_verdict(const Value& a, const Value& b) {
  const auto is_costly = [](const Value& value) {
    return bytes_in(value) >= (value.is_tensor() ? 1 : SharedText::kMinSize);
  };
  if (!is_costly(a) || !is_costly(b)) return {a == b, change_between(a, b, {})};
  const std::uint64_t left = aliases_of_a_.add(static_cast<std::size_t>(&a - a_.leaves().data()));
  const std::uint64_t right = aliases_of_b_.add(static_cast<std::size_t>(&b - b_.leaves().data()));
  const std::uint64_t pair = left << 32 | right;
  const auto known = verdicts_.find(pair);
  return (known != verdicts_.end() ? known : verdicts_.emplace(pair, judge(a, b)).first)->second;
}

Comparison::Verdict Comparison::judge(const Value& a, const Value& b) {
  const std::uint64_t end = done_ + bytes_in(a);
  const Advance advance = [&](std::uint64_t bytes) {
    done_ += bytes;
    if (progress_) progress_(done_, total_);
  };
  const std::optional<bool> by_digest = equal_by_digest(a, b);
  if (by_digest != true) budget_.spend(std::min(bytes_in(a), bytes_in(b)));
  Prefetch prefetch;
  const auto will_read_both = [&] {
    if (!a.is_tensor() || !b.is_tensor() || bytes_in(a) != bytes_in(b)) return;
    for (std::uint64_t at = 0; at < bytes_in(a); at += kChunkSize) {
      const std::uint64_t size = std::min<std::uint64_t>(kChunkSize, bytes_in(a) - at);
      prefetch.add(a.as_tensor(), at, size);
      prefetch.add(b.as_tensor(), at, size);
    }
    prefetch.start(Prefetch::Keep::if_few);
  };
  if (!by_digest) will_read_both();
  Verdict verdict = {by_digest ? *by_digest : a == b, std::nullopt};
  if (!verdict.equal) {
    will_read_both();
    verdict.change = change_between(a, b, advance);
  }
  advance(end - done_);
  return verdict;
}

}  // namespace nestbuf::detail
