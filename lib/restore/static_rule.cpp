#include "restore/static_rule.hpp"

#include <algorithm>
#include <deque>
#include <utility>

#include "core/pair_walk.hpp"
#include "nestbuf/literal.hpp"
#include "nestbuf/nest.hpp"
#include "nestbuf/print.hpp"

namespace nestbuf::detail {
namespace {

using Data = View<const Value>;

// Containers that hold nothing else count too, as Optax's pairs of functions do.
bool is_function(Data data) {
  const auto is_unknown = [](const Value& value) { return value.kind() == ValueKind::unknown; };
  return data.leaf_count() > 0 && std::ranges::all_of(data.leaves(), is_unknown);
}

bool is_same_number(const Value& whole, const Value& real) {
  return whole.kind() == ValueKind::integer && real.kind() == ValueKind::floating &&
         static_cast<long double>(whole.as_int()) == real.as_float();
}

Nest<Value> static_or_null(const Structure& node) {
  return node.static_data().value_or(leaf(nullptr));
}

// By path and value, as leaves are matched: a list agrees with a tuple, and 1 with 1.0.
bool agree(Data saved, Data like) {
  std::deque<Nest<Value>> nested;  // The static data within static data.
  std::vector<std::pair<Data, Data>> pending = {{saved, like}};
  while (!pending.empty()) {
    const auto [a, b] = pending.back();
    pending.pop_back();
    if (is_function(a) || is_function(b)) continue;
    if (a.is_leaf() != b.is_leaf() || a.size() != b.size()) return false;
    if (a.is_leaf()) {
      const Value& x = a.value();
      const Value& y = b.value();
      if (x != y && !is_same_number(x, y) && !is_same_number(y, x)) return false;
      continue;
    }
    const auto is_class = [](Data data) { return data.kind() == Kind::record; };
    if (is_class(a) && is_class(b) && a.type_name() != b.type_name()) return false;
    if (!same_static_data(a, b)) {
      const Nest<Value>& first = nested.emplace_back(static_or_null(a));
      const Nest<Value>& second = nested.emplace_back(static_or_null(b));
      pending.emplace_back(first.view(), second.view());
    }
    for (std::size_t i = 0; i < a.size(); ++i) {
      const bool by_key = a.kind() != Kind::composite && b.kind() != Kind::composite;
      const std::optional<std::size_t> position = by_key ? b.find(a.key(i)) : i;
      if (!position) return false;
      pending.emplace_back(a.child(i), b.child(*position));
    }
  }
  return true;
}

StaticFault static_mismatch(std::optional<Key> field, Data saved, Data like) {
  constexpr std::size_t kShown = 100;
  const char* const what = field ? "saved the static field as " : "saved the static data ";
  return {StaticFault::Sort::mismatched, std::move(field),
          what + to_string(saved, kShown) + ", the template has " + to_string(like, kShown)};
}

std::vector<StaticFault> match_fields(Data saved, Data like) {
  std::vector<StaticFault> faults;
  for (std::size_t nth = 0; nth < like.size(); ++nth) {
    const KeyView field = like.key(like.inserted(nth));
    const Data wanted = like.child(like.inserted(nth));
    const auto position = saved.is_leaf() ? std::nullopt : saved.find(field);
    if (!position) {
      if (!is_function(wanted)) faults.push_back({StaticFault::Sort::missing, Key(field)});
    } else if (!agree(saved.child(*position), wanted)) {
      faults.push_back(static_mismatch(Key(field), saved.child(*position), wanted));
    }
  }
  for (std::size_t i = 0; i < saved.size(); ++i) {
    if ((like.is_leaf() || !like.find(saved.key(i))) && !is_function(saved.child(i))) {
      faults.push_back({StaticFault::Sort::unexpected, Key(saved.key(i))});
    }
  }
  return faults;
}

}  // namespace

std::vector<StaticFault> match_static(const Structure& saved, const Structure& like) {
  const bool both = Access::node(saved).has(kHasStatic) && Access::node(like).has(kHasStatic);
  const bool same_class = !like.type_name().empty() && saved.type_name() == like.type_name();
  if ((!both && !same_class) || same_static_data(saved, like)) return {};

  const Nest<Value> found = static_or_null(saved);
  const Nest<Value> wanted = static_or_null(like);
  const auto holds_fields = [](const Nest<Value>& data) {
    return data.is_leaf() ? data.value().is_null() : data.kind() == Kind::dict;
  };
  if (like.kind() == Kind::record && holds_fields(found) && holds_fields(wanted)) {
    return match_fields(found, wanted);
  }
  if (agree(found, wanted)) return {};
  return {static_mismatch(std::nullopt, found, wanted)};
}

}  // namespace nestbuf::detail
