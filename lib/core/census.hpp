#pragma once

// Objects that share their parts can stand for a huge tree: `x = [x, x]`, sixty times, is sixty
// lists and 2^60 leaves. A walk that only counted would use gigabytes before it reached a limit. So
// a walk that has grown long takes a census now and then, which enters each distinct container
// once.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

namespace nestbuf::detail {

/// The sums saturate.
struct TreeSize {
  std::uint64_t leaves = 0;
  std::uint64_t containers = 0;

  void add(const TreeSize& part) noexcept {
    constexpr std::uint64_t kSaturated = std::uint64_t{1} << 62;
    leaves = std::min(leaves + part.leaves, kSaturated);
    containers = std::min(containers + part.containers, kSaturated);
  }
};

/// A walk takes its first census after this many containers, and one more each time that their
/// number has grown by this factor.
inline constexpr std::size_t kFirstCensus = std::size_t{1} << 16;
inline constexpr std::size_t kCensusGrowth = 4;

/// A lower bound on the size of the tree at `root`, for a small share of the cost of a walk that
/// has entered `walked` containers.
///
/// `identify(item)` gives a key that only the same object has. `split(item, children, room)` is
/// false for a leaf. For a container it appends the children, or none if they are more than `room`.
template <class Item, class Identify, class Split>
[[nodiscard]] TreeSize take_census(Item root, std::size_t walked, Identify identify, Split split) {
  struct Known {
    Item item;           // Held, so that no other object takes its identity.
    TreeSize size = {};  // Zero while it is open, which is what a cycle adds.
  };
  struct Open {
    Known* known;
    std::size_t first_child;
    TreeSize size;
  };
  std::size_t room = walked / 32;
  std::map<decltype(identify(root)), Known> known;
  std::vector<Item> pending = {std::move(root)};
  std::vector<Open> open = {{nullptr, 0, {}}};
  while (!pending.empty() || open.size() > 1) {
    if (pending.size() == open.back().first_child) {
      const Open done = open.back();
      open.pop_back();
      done.known->size = done.size;
      open.back().size.add(done.size);
      continue;
    }
    const Item item = std::move(pending.back());
    pending.pop_back();
    const std::size_t first = pending.size();
    if (const auto found = known.find(identify(item)); found != known.end()) {
      open.back().size.add(found->second.size);
    } else if (split(item, pending, room)) {
      if (pending.size() - first > room) pending.resize(first);
      room -= pending.size() - first;
      open.push_back({&known.emplace(identify(item), Known{item}).first->second, first, {0, 1}});
    } else {
      open.back().size.add({1, 0});
    }
  }
  return open.back().size;
}

}  // namespace nestbuf::detail
