#include <pthread.h>

#include <iterator>
#include <list>
#include <mutex>
#include <new>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "cache/cache_key.hpp"
#include "cache/differences.hpp"
#include "cache/object_walk.hpp"
#include "cache/pending.hpp"
#include "core/text.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/memoize.hpp"

namespace nestbuf::detail {
namespace {

// Takes the thread's arena for a while. A call made meanwhile finds none, and makes its own.
class ScratchLease {
 public:
  ScratchLease() : arena_(idle() ? std::move(idle()) : std::make_shared<Arena>()) {}
  ScratchLease(const ScratchLease&) = delete;
  ScratchLease& operator=(const ScratchLease&) = delete;
  ~ScratchLease() {
    constexpr std::size_t kMaxKept = std::size_t{64} << 20;
    if (arena_->capacity() > kMaxKept) return;
    arena_->reset();
    idle() = std::move(arena_);
  }

  [[nodiscard]] const std::shared_ptr<Arena>& arena() const noexcept { return arena_; }

 private:
  static std::shared_ptr<Arena>& idle() noexcept {
    thread_local std::shared_ptr<Arena> arena;
    return arena;
  }

  std::shared_ptr<Arena> arena_;
};

}  // namespace

// Users' code never runs under the mutex, and that includes the destructors of results and keys.
class FunctionCache::State {
 public:
  State(Compute compute, MemoizeOptions options)
      : compute_(std::move(compute)), options_(std::move(options)) {
    const std::scoped_lock lock(all().mutex);
    all().states.insert(this);
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    const std::scoped_lock lock(all().mutex);
    all().states.erase(this);
  }

  Result get(Object args) {
    Claim claim(*this);
    if (Result result = find_or_claim(args, claim)) return result;
    claim.result = compute_(args.address);
    store(claim);
    return claim.result;
  }

  CacheInfo info() const {
    const std::scoped_lock lock(mutex_);
    return {hits_, misses_, recent_.size()};
  }

  std::string explain_miss() const {
    const std::scoped_lock lock(mutex_);
    return last_miss_;
  }

  void clear() {
    Entries dropped;
    const std::scoped_lock lock(mutex_);
    dropped.swap(recent_);
    index_.clear();
    pending_.clear();
    hits_ = misses_ = 0;
    last_miss_.clear();
  }

 private:
  struct Entry {
    std::shared_ptr<const CacheKey> key;
    Result result;
  };
  using Entries = std::list<Entry>;

  // Every cache of the process. A fork holds all their locks, and the child gives up on results
  // that other threads were computing, as it does not have those threads.
  struct All {
    All() {
      const int error =
          ::pthread_atfork(before_fork, [] { after_fork(false); }, [] { after_fork(true); });
      if (error != 0) throw std::bad_alloc();
    }

    std::mutex mutex;
    std::unordered_set<State*> states;
  };

  static All& all() {
    static All& everything = *new All;  // Never destroyed, as a cache may be static too.
    return everything;
  }

  static void before_fork() {
    all().mutex.lock();
    for (State* const state : all().states) state->mutex_.lock();
    Pending::before_fork();
  }

  static void after_fork(bool in_child) {
    Pending::after_fork(in_child);
    for (State* const state : all().states) {
      if (in_child) {
        std::erase_if(state->pending_, [](auto& entry) { return !entry.second->survives_fork(); });
      }
      state->mutex_.unlock();
    }
    all().mutex.unlock();
  }

  // The duty to compute a key. However it ends, those who wait for it are woken.
  struct Claim {
    explicit Claim(State& its_state) noexcept : state(its_state) {}
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim() {
      if (!pending) return;
      {
        const std::scoped_lock lock(state.mutex_);
        state.withdraw(*this);
      }
      pending->finish(std::move(result));
    }

    State& state;
    Digest digest = {};
    std::shared_ptr<Pending> pending;
    std::shared_ptr<const CacheKey> key;
    Result result;
  };

  // Null if the caller must compute. The arena is given back before then, for nested calls to use.
  Result find_or_claim(Object args, Claim& claim) {
    const ScratchLease scratch;
    const KeyProbe probe = probe_of(args, scratch.arena());
    std::unique_lock lock(mutex_);
    while (true) {
      if (const auto held = index_.find(probe.digest); held != index_.end()) {
        ++hits_;
        recent_.splice(recent_.begin(), recent_, held->second);
        return held->second->result;
      }
      const auto awaited = pending_.find(probe.digest);
      if (awaited == pending_.end()) break;
      Result result = wait_unlocked(awaited->second, lock);
      if (!result) continue;
      ++hits_;
      return result;
    }
    claim.digest = probe.digest;
    claim.pending = std::make_shared<Pending>();
    pending_.emplace(probe.digest, claim.pending);
    ++misses_;
    const auto last_used = recent_.empty() ? nullptr : recent_.front().key;
    lock.unlock();

    claim.key = std::make_shared<const CacheKey>(probe);
    note_miss(last_used ? claim.key->explain(*last_used, options_.arg_names)
                        : "the cache was empty");
    return nullptr;
  }

  KeyProbe probe_of(Object args, const std::shared_ptr<Arena>& scratch) const {
    // By content, one tensor is much cheaper than many scalars, and just as exact.
    const Numbers numbers = options_.leaves == LeafMode::content ? Numbers::tensor : Numbers::list;
    try {
      return {view_object(args, numbers, scratch),
              {options_.leaves, options_.ignore_dict_order, options_.threads},
              *scratch};
    } catch (Error& error) {
      if (error.path()) error.set_path(name_argument(*error.path(), options_.arg_names));
      throw;
    }
  }

  static Result wait_unlocked(std::shared_ptr<const Pending> pending,
                              std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    Result result = pending->wait();
    pending.reset();
    lock.lock();
    return result;
  }

  void note_miss(std::string explanation) {
    const std::scoped_lock lock(mutex_);
    last_miss_ = std::move(explanation);
  }

  // False if `clear` came first. The caller holds the mutex.
  bool withdraw(const Claim& claim) noexcept {
    const auto found = pending_.find(claim.digest);
    if (found == pending_.end() || found->second != claim.pending) return false;
    pending_.erase(found);
    return true;
  }

  void store(const Claim& claim) {
    Entries spare = {{claim.key, claim.result}};  // Ends up with what is dropped.
    const std::scoped_lock lock(mutex_);
    if (!withdraw(claim)) return;
    index_.emplace(claim.digest, spare.begin());
    recent_.splice(recent_.begin(), spare);
    if (recent_.size() <= options_.max_size) return;
    index_.erase(recent_.back().key->digest());
    spare.splice(spare.begin(), recent_, std::prev(recent_.end()));
  }

  const Compute compute_;
  const MemoizeOptions options_;

  mutable std::mutex mutex_;  // Guards all that follows.
  Entries recent_;            // The most recently used comes first.
  std::unordered_map<Digest, Entries::iterator> index_;
  std::unordered_map<Digest, std::shared_ptr<Pending>> pending_;
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
  std::string last_miss_;
};

FunctionCache::FunctionCache(Compute compute, std::size_t arity, MemoizeOptions options) {
  if (!options.arg_names.empty() && options.arg_names.size() != arity) {
    throw UsageError("got " + count_of(options.arg_names.size(), "name", "names") + " for " +
                     count_of(arity, "parameter", "parameters"));
  }
  state_ = std::make_shared<State>(std::move(compute), std::move(options));
}

FunctionCache::Result FunctionCache::get(Object args) const { return state_->get(args); }
CacheInfo FunctionCache::info() const { return state_->info(); }
std::string FunctionCache::explain_miss() const { return state_->explain_miss(); }
void FunctionCache::clear() const { state_->clear(); }

}  // namespace nestbuf::detail
