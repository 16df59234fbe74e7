#include <algorithm>
#include <cstring>
#include <utility>

#include "core/bytes.hpp"
#include "core/pair_walk.hpp"
#include "hash/aliases.hpp"
#include "hash/meaning.hpp"
#include "hash/structural.hpp"

namespace nestbuf::detail {
namespace {

// Decides whether two structures have the same sequence of leaf paths.
class PathComparison {
 public:
  bool run(const Structure& a, const Structure& b) {
    if (!visit(a, b)) return false;
    while (!pending_.empty()) {
      const auto [x, y] = pending_.back();
      pending_.pop_back();
      if (!same_children(x, y)) return false;
    }
    return true;
  }

 private:
  bool visit(Structure a, Structure b) {
    if (a.leaf_count() != b.leaf_count()) return false;
    if (a.leaf_count() == 0) return true;
    for (; a.kind() == Kind::composite || b.kind() == Kind::composite;
         a = a.child(0), b = b.child(0)) {
      a = inside_plain_composites(a);
      b = inside_plain_composites(b);
      if (sparse_shape(a) != sparse_shape(b)) return false;
      if (a.kind() != Kind::composite) break;
    }
    if (a.is_leaf() || b.is_leaf()) return a.is_leaf() == b.is_leaf();
    if (memo_.is_new(a, b)) pending_.emplace_back(a, b);
    return true;
  }

  static bool is_uniform_sequence(const Structure& structure) noexcept {
    return Access::node(structure).has(kUniform) && !Access::node(structure).is_keyed();
  }

  static bool have_same_keys(const Structure& a, const Structure& b) {
    return Access::node(a).is_keyed() && Access::node(b).is_keyed() && same_keys(a, b);
  }

  // Both have as many leaves, so they run out of children that hold one together.
  bool same_children(const Structure& a, const Structure& b) {
    if (is_uniform_sequence(a) && is_uniform_sequence(b)) return visit(a.child(0), b.child(0));
    if (have_same_keys(a, b)) {  // The usual case, which decodes no key.
      for (std::size_t i = 0; i < distinct_pairs(a, b); ++i) {
        if (!visit(a.child(i), b.child(i))) return false;
      }
      return true;
    }
    for (std::size_t i = 0, j = 0; i < a.size(); ++i) {
      if (a.child(i).leaf_count() == 0) continue;
      while (b.child(j).leaf_count() == 0) ++j;
      if (a.key(i) != b.key(j) || !visit(a.child(i), b.child(j))) return false;
      ++j;
    }
    return true;
  }

  PairMemo memo_;
  std::pmr::vector<std::pair<Structure, Structure>> pending_{memo_.memory()};
};

class LeafComparison {
 public:
  LeafComparison(std::span<const Value> a, std::span<const Value> b, LeafMode mode)
      : a_(a), b_(b), mode_(mode) {}

  bool same_values() {
    constexpr std::size_t kBlock = 128;
    for (std::size_t first = 0; first < a_.size(); first += kBlock) {
      const std::size_t count = std::min(kBlock, a_.size() - first);
      // Values with the same bytes are the same numbers, or borrow the same objects.
      if (as_text(a_.subspan(first, count)) == as_text(b_.subspan(first, count))) continue;
      for (std::size_t leaf = first; leaf < first + count; ++leaf) {
        if (!same_element_type(a_[leaf], b_[leaf]) || !same_value(leaf)) return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool same_labels(bool attributes_count) const {
    return std::ranges::equal(a_, b_, [&](const Value& x, const Value& y) {
      return ValueAccess::type(x) == ValueAccess::type(y) ||
             (x.type().name == y.type().name &&
              (!attributes_count || x.type().attributes == y.type().attributes));
    });
  }

 private:
  bool same_value(std::size_t leaf) {
    const Value& x = a_[leaf];
    const Value& y = b_[leaf];
    if (x.kind() != y.kind()) return false;
    if (ValueAccess::borrows(x) || ValueAccess::borrows(y)) return same_borrowed(leaf);
    return ValueAccess::word(x) == ValueAccess::word(y) &&
           (x.kind() != ValueKind::complex || x == y);
  }

  bool same_borrowed(std::size_t leaf) {
    constexpr std::size_t kWorthRemembering = 1024;
    const Value& x = a_[leaf];
    const Value& y = b_[leaf];
    if (x.is_tensor() && mode_ != LeafMode::content) {
      const Tensor& left = x.as_tensor();
      const Tensor& right = y.as_tensor();
      if (mode_ == LeafMode::identity) return left.is_same(right);
      return left.dtype() == right.dtype() && std::ranges::equal(left.dims(), right.dims());
    }
    const std::uint64_t size = x.is_tensor() ? x.as_tensor().byte_size() : x.scalar_bytes().size();
    return (size >= kWorthRemembering && compared_before(leaf)) || x == y;
  }

  bool compared_before(std::size_t leaf) {
    const auto matches = [&](std::uint32_t other) {
      return is_alias(a_[other], a_[leaf]) && is_alias(b_[other], b_[leaf]);
    };
    return compared_.find_or_add(alias_hash(a_[leaf], alias_hash(b_[leaf])), matches,
                                 [&] { return static_cast<std::uint32_t>(leaf); }) != leaf;
  }

  std::span<const Value> a_;
  std::span<const Value> b_;
  LeafMode mode_;
  IdIndex compared_;
};

bool structures_are_equal(const Structure& a, const Structure& b, Strictness strictness) {
  if (strictness == Strictness::paths) {
    PathComparison paths;
    return paths.run(a, b);
  }
  return same_types(a, b, strictness == Strictness::key ? DictOrder::counted : DictOrder::ignored);
}

}  // namespace

bool are_equal(View<const Value> a, View<const Value> b, Strictness strictness, LeafMode mode) {
  LeafComparison leaves(a.leaves(), b.leaves(), mode);
  return structures_are_equal(a, b, strictness) &&
         (strictness == Strictness::paths || leaves.same_labels(strictness >= Strictness::key)) &&
         leaves.same_values();
}

bool equal_words(const Structure& a, const void* a_words, const Structure& b, const void* b_words,
                 const HashOptions& options) {
  const std::size_t size = a.leaf_count() * sizeof(std::uint64_t);
  return structures_are_equal(a, b, strictness_of(options)) &&
         (size == 0 || std::memcmp(a_words, b_words, size) == 0);
}

bool equal(View<const Value> a, View<const Value> b, const HashOptions& options) {
  return are_equal(a, b, strictness_of(options), options.leaves);
}

}  // namespace nestbuf::detail
