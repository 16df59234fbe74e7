#include "storage/prefetch.hpp"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "storage/spill_file.hpp"

namespace nestbuf::detail {
namespace {

constexpr std::uint64_t kMiB = std::uint64_t{1} << 20;
// So much of a plan at a time is put in the order of the files, so that neighbours share a request.
constexpr std::uint64_t kSortedSpan = 24 * kMiB;
// A request may bridge gaps, of this many bytes more than it has bytes that are wanted.
constexpr std::uint64_t kFreeGap = 64 << 10;
// Enough for a sorted span with its gaps, and for readers on threads that lag.
constexpr std::uint64_t kKeptBehind = 64 * kMiB;
constexpr std::uint64_t kLargestRequest = 8 * kMiB;
// Fewer bytes are as soon copied.
constexpr std::uint64_t kLeastLanding = 64 << 10;

class PrefetchableInput final : public Input {
 public:
  explicit PrefetchableInput(std::shared_ptr<const Input> plain)
      : Input(plain->name(), plain->size()), plain_(std::move(plain)) {}

  [[nodiscard]] std::size_t batch_size() const noexcept override { return plain_->batch_size(); }
  [[nodiscard]] unsigned concurrency() const noexcept override { return plain_->concurrency(); }
  [[nodiscard]] const Input& plain() const noexcept { return *plain_; }

  void attach(const std::shared_ptr<Prefetch::Window>& window) const {
    const std::scoped_lock lock(mutex_);
    windows_.push_back(window);
  }
  void detach(const Prefetch::Window* window) const {
    const std::scoped_lock lock(mutex_);
    std::erase_if(windows_, [&](const auto& each) { return each.get() == window; });
  }
  [[nodiscard]] std::vector<std::shared_ptr<Prefetch::Window>> windows() const {
    const std::scoped_lock lock(mutex_);
    return windows_;
  }

 private:
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const override;
  void read_ranges(std::span<const Range> ranges) const override { plain_->read(ranges); }

  std::shared_ptr<const Input> plain_;
  mutable std::mutex mutex_;  // Guards `windows_`.
  mutable std::vector<std::shared_ptr<Prefetch::Window>> windows_;
};

using InputPlace = std::pair<const Input*, std::uint64_t>;

InputPlace start_of(const InputRange& extent) noexcept { return {extent.input, extent.offset}; }

std::shared_ptr<std::byte> allocate_sparse(std::size_t size) {
  return {static_cast<std::byte*>(::operator new(size)), [](void* p) { ::operator delete(p); }};
}

const PrefetchableInput& as_prefetchable(const Input* input) noexcept {
  return static_cast<const PrefetchableInput&>(*input);
}

}  // namespace

class Prefetch::Window : public std::enable_shared_from_this<Window> {
 public:
  Window(std::vector<InputRange> wanted, Keep keep) {
    add_places(wanted);
    std::uint64_t total = 0;
    for (const InputRange& extent : wanted) total += extent.size;
    const Input& input = *wanted.front().input;
    concurrency_ = std::max(input.concurrency(), 1U);
    const std::uint64_t largest = std::min<std::uint64_t>(input.batch_size(), kLargestRequest);
    ahead_ = (concurrency_ > 1 ? concurrency_ : 2) * largest;
    const std::uint64_t request_size = std::min(std::max(total / concurrency_, kMiB), largest);
    for (std::span<InputRange> rest = wanted; !rest.empty();) {
      std::size_t count = 0;
      for (std::uint64_t size = 0; count < rest.size() && size < kSortedSpan; ++count) {
        size += rest[count].size;
      }
      add_requests(rest.first(count), request_size);
      rest = rest.subspan(count);
    }
    std::uint64_t buffered = requests_.back().position;
    for (const Request& request : std::span(requests_).first(requests_.size() - 1)) {
      for (const Input::Range& landing : request.landings) buffered -= landing.out.size();
    }
    keeps_in_memory_ = keep != Keep::no && buffered < ahead_ + kKeptBehind;
    if (keep == Keep::all && !keeps_in_memory_) spill_.emplace(total);
  }

  void open() {
    for (const Input* input : inputs_) as_prefetchable(input).attach(shared_from_this());
    if (requests_.size() == 1 || !starts_workers()) return;
    try {
      while (threads_.size() < std::min<std::size_t>(concurrency_, requests_.size())) {
        threads_.emplace_back([this] { work(); });
      }
    } catch (const std::system_error&) {
      // Readers make the requests that no thread has.
    }
  }

  void close() {
    for (const Input* input : inputs_) as_prefetchable(input).detach(this);
    stop();
    threads_.clear();
  }

  [[nodiscard]] bool keeps_all() const noexcept {
    return keeps_in_memory_ || (spill_ && spill_->is_open());
  }

  /// Whether a read of this by the thread that made the plan is going to be served here.
  [[nodiscard]] bool serves(const InputRange& extent) {
    const Place* const place = place_of(extent.input, extent.offset);
    if (place == nullptr || place->landing != nullptr || extent.offset + extent.size > place->end) {
      return false;
    }
    const std::scoped_lock lock(mutex_);
    return owner_ == std::this_thread::get_id() && (keeps_all() || place->request >= dropped_);
  }

  /// Fills the start of `out`, and returns how much of it: nothing, if it is not to be had here.
  std::size_t read(const Input* input, std::uint64_t offset, std::span<std::byte> out) {
    const Place* const place = place_of(input, offset);
    if (place == nullptr) return 0;
    const bool lands = place->landing != nullptr;
    if (lands && out.data() != place->landing + (offset - place->start)) return 0;
    Request& request = requests_[place->request];
    std::unique_lock lock(mutex_);
    advance(request.position);
    fetch(place->request, lock);
    fetched_.wait(lock, [&] { return request.state != State::sent; });
    if (request.state != State::done) return 0;
    const auto [bytes, spilled_at] = request.kept;
    lock.unlock();
    out = out.first(std::min<std::uint64_t>(out.size(), place->end - offset));
    const std::uint64_t skip = offset - request.extent.offset;
    if (lands) return out.size();
    if (!bytes) return spill_ && spilled_at ? spill_->read(*spilled_at + skip, out) : 0;
    std::copy_n(bytes.get() + skip, out.size(), out.begin());
    return out.size();
  }

 private:
  enum class State : std::uint8_t { planned, sent, done, failed };
  struct Kept {
    std::shared_ptr<const std::byte> bytes;
    std::optional<std::uint64_t> spilled_at;
  };
  struct Request {
    InputRange extent;
    std::uint64_t position;                   // The bytes of all requests before it.
    std::vector<Input::Range> landings = {};  // Its buffer has holes for these.
    State state = State::planned;
    Kept kept = {};
  };
  // A range that is wanted.
  struct Place {
    std::uint64_t start;
    std::uint64_t end;
    std::byte* landing;
    std::size_t request = 0;
  };

  // Erases the repeats. Bytes that are wanted twice go to a buffer.
  void add_places(std::vector<InputRange>& wanted) {
    std::erase_if(wanted, [&](const InputRange& extent) {
      const auto [found, is_new] = places_.try_emplace(
          start_of(extent), Place{extent.offset, extent.offset + extent.size, extent.landing});
      if (!is_new) found->second.landing = nullptr;
      return !is_new;
    });
    std::pair<const InputPlace, Place>* furthest = nullptr;
    for (auto& next : places_) {
      const bool follows = furthest != nullptr && furthest->first.first == next.first.first;
      if (follows && next.second.start < furthest->second.end) {
        next.second.landing = furthest->second.landing = nullptr;
      }
      if (!follows || next.second.end > furthest->second.end) furthest = &next;
    }
  }

  [[nodiscard]] const Place* place_of(const Input* input, std::uint64_t offset) const {
    auto found = places_.upper_bound({input, offset});
    if (found == places_.begin()) return nullptr;
    --found;
    return found->first.first == input && offset < found->second.end ? &found->second : nullptr;
  }

  void add_requests(std::span<InputRange> extents, std::uint64_t request_size) {
    std::ranges::sort(extents, {}, start_of);
    std::uint64_t useful = 0;  // Of the last request. None, if that is of an earlier span.
    for (const InputRange& extent : extents) {
      InputRange* const last = useful > 0 ? &requests_.back().extent : nullptr;
      const std::uint64_t joined = last != nullptr ? extent.offset + extent.size - last->offset : 0;
      useful += extent.size;
      if (last != nullptr && last->input == extent.input &&
          joined <= std::min(request_size, (2 * useful) + kFreeGap)) {
        last->size = std::max(last->size, joined);
      } else {
        const Request* const before = requests_.empty() ? nullptr : &requests_.back();
        requests_.push_back(
            {extent, before != nullptr ? before->position + before->extent.size : 0});
        inputs_.insert(extent.input);
        useful = extent.size;
      }
      Place& place = places_.at(start_of(extent));
      place.request = requests_.size() - 1;
      if (place.landing == nullptr) continue;
      add_range(requests_.back().landings, {extent.offset, {place.landing, extent.size}});
    }
  }

  void advance(std::uint64_t position) {
    if (position <= front_) return;
    front_ = position;
    while (!keeps_in_memory_ && requests_[dropped_].position + kKeptBehind < front_) {
      requests_[dropped_++].kept.bytes.reset();
    }
    advanced_.notify_all();
  }

  // Unless another thread has done so. The lock is let go meanwhile, and not held after an error.
  void fetch(std::size_t number, std::unique_lock<std::mutex>& lock) {
    Request& request = requests_[number];
    if (request.state != State::planned || number < dropped_) return;
    request.state = State::sent;
    lock.unlock();
    const auto finish = [&](State state, Kept kept) {
      lock.lock();
      if (number < dropped_) kept.bytes.reset();
      request.kept = std::move(kept);
      request.state = state;
      fetched_.notify_all();
    };
    try {
      finish(State::done, receive(request));
    } catch (...) {
      finish(State::failed, {});
      lock.unlock();
      throw;
    }
  }

  [[nodiscard]] Kept receive(const Request& request) {
    const InputRange& extent = request.extent;
    const Input& input = as_prefetchable(extent.input).plain();
    std::uint64_t unlanded = extent.size;
    for (const Input::Range& landing : request.landings) unlanded -= landing.out.size();
    if (unlanded == 0) {
      input.read(request.landings);
      return {};
    }
    // Huge pages would fill the holes.
    const std::shared_ptr<std::byte> bytes =
        request.landings.empty() ? allocate_buffer(extent.size) : allocate_sparse(extent.size);
    std::vector<Input::Range> ranges;
    std::uint64_t at = extent.offset;
    const auto buffer_up_to = [&](std::uint64_t end) {
      if (at < end) ranges.push_back({at, {bytes.get() + (at - extent.offset), end - at}});
    };
    for (const Input::Range& landing : request.landings) {
      buffer_up_to(landing.offset);
      ranges.push_back(landing);
      at = landing.offset + landing.out.size();
    }
    buffer_up_to(extent.offset + extent.size);
    input.read(ranges);
    return {bytes, spill_ ? spill_->append({bytes.get(), extent.size}) : std::nullopt};
  }

  void work() noexcept {
    try {
      std::unique_lock lock(mutex_);
      const auto is_over = [&] { return next_ == requests_.size(); };
      while (true) {
        advanced_.wait(lock,
                       [&] { return is_over() || requests_[next_].position < front_ + ahead_; });
        if (is_over()) return;
        fetch(next_++, lock);
      }
    } catch (...) {
      stop();  // The reader asks again, and gets an error of its own.
    }
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    next_ = requests_.size();
    advanced_.notify_all();
  }

  std::map<InputPlace, Place> places_;
  std::set<const Input*> inputs_;
  unsigned concurrency_ = 1;
  std::uint64_t ahead_ = 0;
  bool keeps_in_memory_ = false;
  std::optional<SpillFile> spill_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::vector<std::jthread> threads_;

  std::mutex mutex_;  // Guards the rest, but for what a request has from the plan.
  std::condition_variable advanced_;
  std::condition_variable fetched_;
  std::vector<Request> requests_;
  std::uint64_t front_ = 0;  // The highest position that was read.
  std::size_t dropped_ = 0;
  std::size_t next_ = 0;
};

std::size_t PrefetchableInput::read_some(std::uint64_t offset, std::span<std::byte> out) const {
  for (const auto& window : windows()) {
    if (const std::size_t count = window->read(this, offset, out)) return count;
  }
  plain_->read(offset, out);
  return out.size();
}

std::shared_ptr<const Input> prefetchable(std::shared_ptr<const Input> input) {
  if (!input || !is_remote(*input)) return input;
  return std::make_shared<PrefetchableInput>(std::move(input));
}

const LocatedSource* remote_source(const Tensor& tensor) {
  const auto* const source = dynamic_cast<const LocatedSource*>(tensor.source());
  return source != nullptr && source->is_remote() ? source : nullptr;
}

Prefetch::Prefetch() = default;

Prefetch::Prefetch(std::span<const Value> leaves) : Prefetch() {
  for (const Value& leaf : leaves) {
    if (leaf.is_tensor()) add(leaf.as_tensor());
  }
  start();
}

Prefetch::~Prefetch() {
  if (window_) window_->close();
}

void Prefetch::add(const Tensor& tensor, std::uint64_t offset, std::uint64_t size) {
  const LocatedSource* const source = remote_source(tensor);
  if (source == nullptr) return;
  for (std::uint64_t done = 0; done < size; done += kMiB) {
    source->locate(offset + done, std::min(kMiB, size - done), next_);
  }
}

void Prefetch::add(const Tensor& tensor, std::byte* out) {
  const LocatedSource* const source = remote_source(tensor);
  if (source == nullptr) return;
  const bool is_verbatim = source->is_verbatim();
  for (std::uint64_t done = 0; done < tensor.byte_size(); done += kMiB) {
    const std::uint64_t size = std::min(kMiB, tensor.byte_size() - done);
    const std::size_t before = next_.size();
    source->locate(done, size, next_);
    if (is_verbatim && size >= kLeastLanding && next_.size() == before + 1 &&
        next_.back().size == size) {
      next_.back().landing = out + done;
    }
  }
}

void Prefetch::start(Keep keep) {
  std::vector<InputRange> wanted = std::exchange(next_, {});
  std::erase_if(wanted, [](const InputRange& extent) {
    return extent.size == 0 || dynamic_cast<const PrefetchableInput*>(extent.input) == nullptr;
  });
  const auto is_kept = [&](const InputRange& extent) { return window_->serves(extent); };
  if (wanted.empty() || (window_ && window_->keeps_all() && std::ranges::all_of(wanted, is_kept))) {
    return;
  }
  if (window_) std::exchange(window_, nullptr)->close();
  std::erase_if(wanted, [](const InputRange& extent) {
    return std::ranges::any_of(as_prefetchable(extent.input).windows(),
                               [&](const auto& other) { return other->serves(extent); });
  });
  if (wanted.empty()) return;
  window_ = std::make_shared<Window>(std::move(wanted), keep);
  window_->open();
}

}  // namespace nestbuf::detail
