#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "plan.hpp"
#include "suite.hpp"

namespace nestbuf::bench {

void enter_nestbuf();
void enter_json();
void enter_msgpack();
void enter_flexbuffers();

/// For peers with no hash of their own: one multiplication for each key, leaf and container.
[[nodiscard]] inline std::uint64_t combine(std::uint64_t hash, std::uint64_t word) {
  return (hash ^ (hash >> 32) ^ word) * 0x9E3779B97F4A7C15;
}

/// Checks that a library does each job right, then registers the jobs. Each run makes a new result
/// and destroys it. `L` has these static functions, of which `rebuild` and `serialize` are
/// optional:
///
///     build(plan)     a tree that owns its keys and can be read by key
///     rebuild(plan)   the same, for a shape that it has built before; without it, `build`
///     hash(tree)      of keys, shape and leaves
///     equal(a, b)
///     map(tree)       a new tree with 1 added to each leaf
///     serialize(tree) bytes; without it, a tree is its own bytes
///     open(bytes)     validates untrusted bytes, and returns what can be read by key
///     step(opened)    the leaf "step"
template <class L>
void enter(const std::string& library) {
  static const Plan kPlan = train_plan(0);
  static const auto kTree = L::build(kPlan);
  static const auto kTwin = L::build(kPlan);
  constexpr bool kSerializes = requires { L::serialize(kTree); };
  static const auto kBytes = [] {
    if constexpr (kSerializes) {
      return L::serialize(kTree);
    } else {
      return kTree;
    }
  }();

  static constexpr auto kRebuild = [](const Plan& plan) {
    if constexpr (requires { L::rebuild(plan); }) {
      return L::rebuild(plan);
    } else {
      return L::build(plan);
    }
  };

  const auto next = L::build(train_plan(1));
  if (!L::equal(kTree, kTwin) || L::equal(kTree, next) || !L::equal(L::map(kTree), next) ||
      L::hash(kTree) != L::hash(kTwin) || L::hash(kTree) == L::hash(next) ||
      !L::equal(kRebuild(kPlan), kTree) || !L::equal(kRebuild(train_plan(1)), next) ||
      L::step(L::open(kBytes)) != kPlan.children.back().number) {
    throw std::logic_error(library + " gives a wrong result");
  }

  const auto add = [&](const std::string& job, auto work) {
    add_timed(job + ": " + library, work);
  };
  add("hash", [] { return L::hash(kTree); });
  add("equality", [] { return L::equal(kTree, kTwin); });
  add("map", [] { return L::map(kTree); });
  if constexpr (kSerializes) add("serialize", [] { return L::serialize(kTree); });
  add("open", [] { return L::open(kBytes); });
  add("build", [] { return L::build(kPlan); });
  add("rebuild", [] { return kRebuild(kPlan); });
}

}  // namespace nestbuf::bench
