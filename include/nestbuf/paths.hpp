#pragma once

// Operations that pair each leaf with its path. All are as thread-safe as their arguments.

#include <cstddef>
#include <functional>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestbuf/descriptor.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/flatten.hpp"
#include "nestbuf/key.hpp"
#include "nestbuf/shallow.hpp"

namespace nestbuf {

/// The path of each leaf in flatten order, made on demand in memory proportional to the depth.
/// A single-pass range that keeps its structure alive. A path is valid until the next step.
class NESTBUF_API FlatPaths {
  class State;

 public:
  class NESTBUF_API Iterator {
   public:
    using value_type = Path;
    using difference_type = std::ptrdiff_t;

    [[nodiscard]] const Path& operator*() const noexcept;
    Iterator& operator++();
    void operator++(int) { ++*this; }
    [[nodiscard]] bool operator==(std::default_sentinel_t) const noexcept;

   private:
    friend class FlatPaths;
    explicit Iterator(State* state) noexcept : state_(state) {}

    State* state_;
  };

  explicit FlatPaths(const Structure& structure);
  FlatPaths(FlatPaths&&) noexcept;
  FlatPaths& operator=(FlatPaths&&) noexcept;
  ~FlatPaths();

  [[nodiscard]] Iterator begin() noexcept { return Iterator(state_.get()); }
  [[nodiscard]] static std::default_sentinel_t end() noexcept { return {}; }

 private:
  std::unique_ptr<State> state_;
};

[[nodiscard]] inline FlatPaths yield_flat_paths(const Structure& structure) {
  return FlatPaths(structure);
}

/// The steps with `separator` between them and strings as they are, as tf.nest joins them.
/// Two paths may give one text, and nothing is escaped: `format_path` has neither fault.
[[nodiscard]] NESTBUF_API std::string join_path(const Path& path, std::string_view separator = "/");

/// A path and a reference to its leaf.
template <class P, class T>
struct PathAndLeaf {
  P path;
  T& leaf;
};

/// Each leaf with its path, in flatten order. The leaves are borrowed.
template <detail::Borrowable N>
[[nodiscard]] auto flatten_with_tuple_paths(N&& nest) {
  std::vector<PathAndLeaf<Path, std::remove_reference_t<decltype(nest.value())>>> pairs;
  pairs.reserve(nest.leaf_count());
  for (const Path& path : FlatPaths(nest)) pairs.push_back({path, nest.leaves()[pairs.size()]});
  return pairs;
}

/// The same, with the text of `join_path`.
template <detail::Borrowable N>
[[nodiscard]] auto flatten_with_joined_string_paths(N&& nest, std::string_view separator = "/") {
  std::vector<PathAndLeaf<std::string, std::remove_reference_t<decltype(nest.value())>>> pairs;
  pairs.reserve(nest.leaf_count());
  for (const Path& path : FlatPaths(nest)) {
    pairs.push_back({join_path(path, separator), nest.leaves()[pairs.size()]});
  }
  return pairs;
}

/// `flatten_up_to`, as (path, view) pairs.
template <detail::Borrowable N>
[[nodiscard]] auto flatten_with_tuple_paths_up_to(const Structure& shallow, N&& input,
                                                  MatchOptions options = {}) {
  const auto views = flatten_up_to(shallow, input, options);
  std::vector<std::pair<Path, detail::ViewOf<N>>> pairs;
  pairs.reserve(views.size());
  for (const Path& path : FlatPaths(shallow)) pairs.emplace_back(path, views[pairs.size()]);
  return pairs;
}

/// `map_structure_up_to`, with a `const Path&` as the first argument of `f`.
template <class F, NestLike... Inputs>
auto map_structure_with_tuple_paths_up_to(MatchOptions options, const Structure& shallow, F&& f,
                                          Inputs&&... inputs) {
  static_assert(std::is_invocable_v<F&, const Path&, detail::ViewOf<Inputs>...>,
                "the function must take a Path, then one View of each input");
  FlatPaths paths(shallow);
  bool started = false;
  const auto call = [&](const detail::ViewOf<Inputs>&... views) -> decltype(auto) {
    if (std::exchange(started, true)) ++paths.begin();
    return std::invoke(f, *paths.begin(), views...);
  };
  return map_structure_up_to(options, shallow, call, std::forward<Inputs>(inputs)...);
}

template <class F, NestLike... Inputs>
auto map_structure_with_tuple_paths_up_to(const Structure& shallow, F&& f, Inputs&&... inputs) {
  return map_structure_with_tuple_paths_up_to(MatchOptions{}, shallow, f,
                                              std::forward<Inputs>(inputs)...);
}

namespace detail {

/// Throws `StructureError` if `input` has a container at the path of a leaf of `first`.
NESTBUF_API void expect_no_deeper(const Structure& first, const Structure& input,
                                  MatchOptions options);

/// `f(step(path), leaf of first, leaf or view of each other nest)`.
template <class Step, class F, class First, class... Rest>
auto map_with_paths(MatchOptions options, Step step, F& f, First&& first, Rest&&... rest) {
  using P = std::invoke_result_t<Step&, const Path&>;
  constexpr bool kLeaves =
      std::is_invocable_v<F&, P, decltype(first.value()), decltype(rest.value())...>;
  if constexpr (kLeaves) {
    (expect_no_deeper(first, rest, options), ...);
  } else {
    static_assert(std::is_invocable_v<F&, P, decltype(first.value()), ViewOf<Rest>...>,
                  "the function must take a path, then one leaf of each nest");
  }
  const auto call = [&](const Path& path, const ViewOf<First>& leaf,
                        const ViewOf<Rest>&... others) -> decltype(auto) {
    if constexpr (kLeaves) {
      return std::invoke(f, step(path), leaf.value(), others.value()...);
    } else {
      return std::invoke(f, step(path), leaf.value(), others...);
    }
  };
  return map_structure_with_tuple_paths_up_to(options, first, call, first,
                                              std::forward<Rest>(rest)...);
}

}  // namespace detail

/// `map_structure`, with a `const Path&` as the first argument of `f`.
///
/// As in tf.nest, later nests are matched to the first by the rules of `flatten_up_to`. They may
/// be deeper than the first if `f` names `View` parameters for them in place of leaves.
template <class F, NestLike First, NestLike... Rest>
auto map_structure_with_tuple_paths(MatchOptions options, F&& f, First&& first, Rest&&... rest) {
  return detail::map_with_paths(options, std::identity(), f, first, std::forward<Rest>(rest)...);
}

template <class F, NestLike First, NestLike... Rest>
auto map_structure_with_tuple_paths(F&& f, First&& first, Rest&&... rest) {
  return map_structure_with_tuple_paths(MatchOptions{}, f, first, std::forward<Rest>(rest)...);
}

/// The same, with the text of `join_path` as a `const std::string&`.
template <class F, NestLike First, NestLike... Rest>
auto map_structure_with_paths(MatchOptions options, F&& f, First&& first, Rest&&... rest) {
  std::string text;  // Outlives each call, as a `Value` that `f` returns may borrow from it.
  const auto join = [&](const Path& path) -> const std::string& { return text = join_path(path); };
  return detail::map_with_paths(options, join, f, first, std::forward<Rest>(rest)...);
}

template <class F, NestLike First, NestLike... Rest>
auto map_structure_with_paths(F&& f, First&& first, Rest&&... rest) {
  return map_structure_with_paths(MatchOptions{}, f, first, std::forward<Rest>(rest)...);
}

}  // namespace nestbuf
