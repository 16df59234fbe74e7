#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "nestbuf/detail/adapters.hpp"
#include "nestbuf/detail/export.hpp"
#include "nestbuf/detail/unshare.hpp"
#include "nestbuf/hash.hpp"

namespace nestbuf {

struct MemoizeOptions {
  /// The most results to keep; the least recently used goes first.
  std::size_t max_size = 128;
  /// What a `Tensor`, or a class of yours with `LeafTraits`, counts by. Scalars and standard
  /// containers of numbers always count by value. By identity, a key keeps its tensors alive, so
  /// each needs an owner.
  LeafMode leaves = LeafMode::content;
  /// Let dicts with the same items in another order share a result.
  bool ignore_dict_order = false;
  /// For `explain_miss`: none, or one for each parameter.
  std::vector<std::string> arg_names = {};
  /// The most threads that hash large tensors; 0 for one per core.
  unsigned threads = 0;
};

struct CacheInfo {
  std::uint64_t hits = 0;    ///< Waiting for another thread's result is a hit.
  std::uint64_t misses = 0;  ///< Calls of the function, failed ones too.
  std::size_t size = 0;      ///< Results held.

  friend bool operator==(const CacheInfo&, const CacheInfo&) = default;
};

namespace detail {

/// The half of `Memoized` that does not depend on types.
class NESTBUF_API FunctionCache {
 public:
  using Result = std::shared_ptr<const void>;
  /// Given the address of the arguments.
  using Compute = std::function<Result(const void*)>;

  FunctionCache(Compute compute, std::size_t arity, MemoizeOptions options);

  [[nodiscard]] Result get(Object args) const;
  [[nodiscard]] CacheInfo info() const;
  [[nodiscard]] std::string explain_miss() const;
  void clear() const;

 private:
  class State;

  std::shared_ptr<State> state_;
};

template <class F>
concept HasOneSignature = requires(F function) { std::function(std::move(function)); };

template <class F>
struct SignatureOf {};
template <class Signature>
struct SignatureOf<std::function<Signature>> {
  using Type = Signature;
};

}  // namespace detail

template <class Signature>
class Memoized;

/// A function with a cache of its results. Parameters are nests, views or your own types.
///
/// Thread-safe, if the function is: it runs with no lock held, once for a key however many threads
/// ask, and may call this cache again. What it throws passes through and is not kept; a thread that
/// was waiting then tries for itself. A key is a snapshot, which later changes to the arguments
/// cannot alter. So is a result: the cache copies its tensors and nests, which may view the
/// arguments. Copies of this object share the cache.
///
/// A call throws `UsageError`, with the path, for an argument that makes no faithful key, and
/// instead of deadlocking if a result depends on itself.
template <class R, class... Params>
class Memoized<R(Params...)> {
  static_assert(!std::is_void_v<R>, "nestbuf: a function that returns nothing cannot be cached");
  static_assert((std::is_convertible_v<const std::remove_cvref_t<Params>&, Params> && ...),
                "nestbuf: a cached function must take its arguments by value or const reference");
  using Args = std::tuple<const std::remove_cvref_t<Params>&...>;

 public:
  using Result = std::remove_cvref_t<R>;

  /// Throws `UsageError` for a wrong number of `arg_names`.
  template <class F>
  Memoized(F function, MemoizeOptions options)
      : cache_(
            [held = std::make_shared<F>(std::move(function))](const void* args) {
              auto result =
                  std::make_shared<Result>(std::apply(*held, *static_cast<const Args*>(args)));
              detail::TensorCopier copier;
              detail::unshare<false>(*result, copier);
              return result;
            },
            sizeof...(Params), std::move(options)) {}

  /// A copy of the result, with tensors and nests of its own, so that changing it changes no later
  /// hit. What a pointer leads to is shared, and any other class is copied by its constructor.
  Result operator()(const std::remove_cvref_t<Params>&... args) const {
    Result result = *share(args...);
    detail::TensorCopier copier;
    detail::unshare<true>(result, copier);
    return result;
  }

  /// The result itself, which outlives its eviction. Do not write to its tensors. A hit allocates
  /// nothing, once the calling thread has made one call with arguments as large; docs/cache-keys.md
  /// lists the exceptions.
  [[nodiscard]] std::shared_ptr<const Result> share(
      const std::remove_cvref_t<Params>&... args) const {
    const Args tied(args...);
    return std::static_pointer_cast<const Result>(cache_.get(detail::object_of(tied)));
  }

  [[nodiscard]] CacheInfo info() const { return cache_.info(); }

  /// How the arguments of the latest miss differed from those of the result that was used last
  /// before it, as in `x/1: dims [8,3], was [4,3]`. Empty if there has been no miss.
  [[nodiscard]] std::string explain_miss() const { return cache_.explain_miss(); }

  /// Forgets the results, those still being computed too, and the counts.
  void clear() { cache_.clear(); }

 private:
  detail::FunctionCache cache_;
};

/// Name the signature of a generic or overloaded function: `memoize<float(int)>(f)`.
template <class Signature = void, class F>
[[nodiscard]] auto memoize(F function, MemoizeOptions options = {}) {
  if constexpr (!std::is_void_v<Signature>) {
    return Memoized<Signature>(std::move(function), std::move(options));
  } else if constexpr (detail::HasOneSignature<F>) {
    using Found = typename detail::SignatureOf<decltype(std::function(std::declval<F>()))>::Type;
    return Memoized<Found>(std::move(function), std::move(options));
  } else {
    static_assert(
        detail::HasOneSignature<F>,
        "nestbuf: name the signature of a generic function, as in memoize<float(int)>(f)");
  }
}

}  // namespace nestbuf
