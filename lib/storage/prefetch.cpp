#include "storage/prefetch.hpp"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "core/buffer.hpp"
#include "core/parallel.hpp"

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

 private:
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const override;
  void read_ranges(std::span<const Range> ranges) const override { plain_->read(ranges); }

  std::shared_ptr<const Input> plain_;
  mutable std::mutex mutex_;  // Guards `windows_`.
  mutable std::vector<std::shared_ptr<Prefetch::Window>> windows_;
};

using InputPlace = std::pair<const Input*, std::uint64_t>;

InputPlace start_of(const InputRange& extent) noexcept { return {extent.input, extent.offset}; }

const PrefetchableInput& as_prefetchable(const Input* input) noexcept {
  return static_cast<const PrefetchableInput&>(*input);
}

}  // namespace

class Prefetch::Window : public std::enable_shared_from_this<Window> {
 public:
  Window(std::vector<InputRange> wanted, bool next_pass) {
    std::erase_if(wanted, [&](const InputRange& extent) {
      return !places_.try_emplace(start_of(extent), extent.offset + extent.size, 0).second;
    });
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
    keeps_all_ = next_pass && requests_.back().position < ahead_ + kKeptBehind;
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

  [[nodiscard]] bool holds(std::span<const InputRange> wanted) const {
    return keeps_all_ && std::ranges::all_of(wanted, [&](const InputRange& extent) {
             return places_.contains(start_of(extent));
           });
  }

  /// Fills the start of `out`, and returns how much of it: nothing, if it is not to be had here.
  std::size_t read(const Input* input, std::uint64_t offset, std::span<std::byte> out) {
    auto place = places_.upper_bound({input, offset});
    if (place == places_.begin()) return 0;
    --place;
    const auto [end, number] = place->second;
    if (place->first.first != input || offset >= end) return 0;
    Request& request = requests_[number];
    std::unique_lock lock(mutex_);
    advance(request.position);
    fetch(number, lock);
    fetched_.wait(lock, [&] { return request.state != State::sent; });
    const std::shared_ptr<const std::byte> bytes = request.bytes;
    lock.unlock();
    if (!bytes) return 0;
    const std::size_t count = std::min<std::uint64_t>(out.size(), end - offset);
    std::copy_n(bytes.get() + (offset - request.extent.offset), count, out.begin());
    return count;
  }

 private:
  enum class State : std::uint8_t { planned, sent, over };
  struct Request {
    InputRange extent;
    std::uint64_t position;  // The bytes of all requests before it.
    State state = State::planned;
    std::shared_ptr<const std::byte> bytes = nullptr;
  };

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
      places_[start_of(extent)].second = requests_.size() - 1;
    }
  }

  void advance(std::uint64_t position) {
    if (position <= front_) return;
    front_ = position;
    while (!keeps_all_ && requests_[dropped_].position + kKeptBehind < front_) {
      requests_[dropped_++].bytes.reset();
    }
    advanced_.notify_all();
  }

  // Unless another thread has done so. The lock is let go meanwhile, and not held after an error.
  void fetch(std::size_t number, std::unique_lock<std::mutex>& lock) {
    Request& request = requests_[number];
    if (request.state != State::planned || number < dropped_) return;
    request.state = State::sent;
    lock.unlock();
    const auto finish = [&](std::shared_ptr<const std::byte> bytes) {
      lock.lock();
      if (number >= dropped_) request.bytes = std::move(bytes);
      request.state = State::over;
      fetched_.notify_all();
    };
    try {
      const auto [input, offset, size] = request.extent;
      const std::shared_ptr<std::byte> bytes = allocate_buffer(size);
      as_prefetchable(input).plain().read(offset, {bytes.get(), size});
      finish(bytes);
    } catch (...) {
      finish(nullptr);
      lock.unlock();
      throw;
    }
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

  std::map<InputPlace, std::pair<std::uint64_t, std::size_t>> places_;  // Its end, and its request.
  std::set<const Input*> inputs_;
  unsigned concurrency_ = 1;
  std::uint64_t ahead_ = 0;
  bool keeps_all_ = false;
  std::vector<std::jthread> threads_;

  std::mutex mutex_;  // Guards the rest, but for each request's extent and position.
  std::condition_variable advanced_;
  std::condition_variable fetched_;
  std::vector<Request> requests_;
  std::uint64_t front_ = 0;  // The highest position that was read.
  std::size_t dropped_ = 0;
  std::size_t next_ = 0;
};

std::size_t PrefetchableInput::read_some(std::uint64_t offset, std::span<std::byte> out) const {
  std::unique_lock lock(mutex_);
  const auto windows = windows_;
  lock.unlock();
  for (const auto& window : windows) {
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

void Prefetch::start(bool next_pass) {
  std::vector<InputRange> wanted = std::exchange(next_, {});
  std::erase_if(wanted, [](const InputRange& extent) {
    return extent.size == 0 || dynamic_cast<const PrefetchableInput*>(extent.input) == nullptr;
  });
  if (wanted.empty() || (window_ && window_->holds(wanted))) return;
  if (window_) std::exchange(window_, nullptr)->close();
  window_ = std::make_shared<Window>(std::move(wanted), next_pass);
  window_->open();
}

}  // namespace nestbuf::detail
