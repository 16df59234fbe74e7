#include "nestbuf/manager.hpp"

#include <unistd.h>

#include <cstdio>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "checkpoint/writer.hpp"
#include "core/describe.hpp"
#include "manager/access.hpp"
#include "manager/exit_status.hpp"
#include "manager/open.hpp"
#include "manager/run_writer.hpp"
#include "manager/snapshot.hpp"
#include "storage/file_system.hpp"

namespace nestbuf {

class CheckpointManager::State {
 public:
  State(detail::Location folder, const ManagerOptions& options)
      : run_(std::move(folder), options) {}

  [[nodiscard]] bool is_inherited() const noexcept { return process_ != ::getpid(); }
  [[nodiscard]] bool is_saving() const noexcept { return is_saving_; }
  [[nodiscard]] detail::Run& run() noexcept { return run_; }

  /// The run, once the background save is over.
  [[nodiscard]] detail::Run& settled_run() {
    const Turn turn(*this);
    return run_;
  }

  /// The same, but throws that save's error.
  detail::Run& wait() {
    const Turn turn(*this);
    throw_failure();
    return run_;
  }

  template <class F>
  void write(F change) {
    const Turn turn(*this);
    throw_failure();
    writer_.lock();
    change(writer_);
  }

  void reserve(std::size_t state, std::size_t shards) {
    const Turn turn(*this);
    if (!copies()) return;
    reserver_ = {};
    buffer_.grow(state);
    shard_buffer_.grow(shards);
    const auto touch = [this](const std::stop_token& stop) {
      buffer_.touch(stop);
      shard_buffer_.touch(stop);
    };
    try {
      reserver_ = std::jthread(touch);
    } catch (const std::exception&) {
      touch({});  // There is no thread to be had.
    }
  }

  void save(std::uint64_t step, View<const Value> state, const StepOptions& given,
            std::optional<detail::JointSave> joint) {
    const Turn turn(*this);
    throw_failure();
    const detail::StepFolder folder = run_.step_folder(step);
    const ManagerOptions& options = run_.options();
    detail::StepJob job = {state,
                           given.metric,
                           {given.metadata, options.durable, options.threads, options.limits,
                            given.progress, options.compress}};
    // What cannot be saved is refused now, in the words of `nestbuf::save`.
    detail::with_file(folder.location().label(),
                      [&] { const detail::Writer trial(state, job.options); });
    const auto make_way = [&] {
      writer_.lock();
      writer_.make_way(step, given.progress);
    };
    if (!joint) make_way();
    const bool in_background = copies();
    Nest<Value> copy;
    if (in_background) {
      reserver_ = {};
      job.state = copy = buffer_.copy(state, job.options);
      if (joint) joint->shards = shard_buffer_.copy(joint->shards, job.options);
      job.options.progress = {};
    }
    const auto lead = [&] {
      make_way();
      return detail::Attempt::begin(folder).token();
    };
    const detail::Token token = joint ? joint->begin(job, lead) : 0;
    const auto write = [this, folder, job, joint, token, copy] {
      const auto attempt = joint ? detail::Attempt(folder, token) : detail::Attempt::begin(folder);
      const auto commit = [&](detail::StepJob whole) { writer_.commit(attempt, std::move(whole)); };
      joint ? joint->finish(attempt, job, commit) : commit(job);
    };
    in_background ? start(write) : write();
  }

  void close() {
    const Turn turn(*this);
    release();
    throw_failure();
  }

  /// For the destructor. A failure stays unreported, since the program cannot act on it.
  void abandon() {
    if (thread_.joinable()) thread_.join();
    release();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  // Makes the caller the one user of the state, and ends the background save.
  class Turn {
   public:
    explicit Turn(State& state) : state_(&state) {
      if (state.holder_ == std::this_thread::get_id()) {
        throw UsageError("the manager was called from within one of its own calls");
      }
      lock_ = std::unique_lock(state.mutex_);
      if (state.thread_.joinable()) state.thread_.join();
      state.holder_ = std::this_thread::get_id();
    }
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { state_->holder_ = std::thread::id(); }

   private:
    State* state_;
    std::unique_lock<std::mutex> lock_;
  };

  [[nodiscard]] bool copies() const noexcept {
    return run_.options().background && !detail::is_forked();
  }

  void start(std::function<void()> write) {
    // What `write` holds is let go before the save counts as over. That can take a lock of the
    // caller's, such as Python's GIL, which the caller may hold once it has seen the save end.
    const auto work = [this, task = std::make_shared<std::function<void()>>(std::move(write))] {
      try {
        std::exchange(*task, nullptr)();
      } catch (const std::exception& error) {
        fail(error.what());
      } catch (...) {
        fail("the storage threw an exception of unknown type");
      }
      is_saving_ = false;
      detail::background_save_ends();
    };
    is_saving_ = true;
    detail::background_save_begins();
    try {
      thread_ = std::thread(work);
    } catch (const std::exception&) {
      work();  // There is no thread to be had.
    }
  }

  void fail(const char* reason) noexcept {
    failure_ = std::current_exception();
    detail::background_save_failed(reason);
  }

  void throw_failure() {
    if (!failure_) return;
    detail::failure_was_reported();
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void release() noexcept {
    reserver_ = {};
    buffer_ = {};
    shard_buffer_ = {};
    writer_.unlock();
  }

  pid_t process_ = ::getpid();
  detail::Run run_;
  std::atomic<bool> is_saving_ = false;
  std::atomic<std::thread::id> holder_;  // Of the mutex.

  // Guards the rest. The thread does not take it: its holder joins the thread first.
  std::mutex mutex_;
  detail::RunWriter writer_{run_};
  std::thread thread_;
  std::exception_ptr failure_;
  detail::SnapshotBuffer buffer_;
  detail::SnapshotBuffer shard_buffer_;
  std::jthread reserver_;  // Touches the two buffers, and is stopped before any other use of them.
};

CheckpointManager::CheckpointManager(const std::filesystem::path& folder,
                                     const ManagerOptions& options)
    : CheckpointManager(detail::local_storage(), detail::absolute_name(folder), options) {}

CheckpointManager::CheckpointManager(std::shared_ptr<detail::Storage> storage, std::string folder,
                                     const ManagerOptions& options)
    : state_(new State({std::move(storage), std::move(folder)}, options)) {}

CheckpointManager::~CheckpointManager() {
  if (state_.load()->is_inherited()) return;
  const std::unique_ptr<State> state(state_);
  try {
    state->abandon();
  } catch (const std::exception& error) {
    static_cast<void>(
        std::fprintf(stderr, "nestbuf: a background save failed: %s\n", error.what()));
  } catch (...) {
    // The end of the process tells of it.
  }
  for (const std::string& warning : state->run().take_warnings()) detail::print_warning(warning);
}

// A forked child has the parent's mutexes, locked or not, but none of its threads. So it abandons
// what it inherited, and cannot even destroy it.
CheckpointManager::State& CheckpointManager::state() const {
  State* current = state_;
  if (!current->is_inherited()) return *current;
  auto fresh = std::make_unique<State>(current->run().folder(), current->run().options());
  return state_.compare_exchange_strong(current, fresh.get()) ? *fresh.release() : *current;
}

void CheckpointManager::lock() {
  state().write([](detail::RunWriter&) {});
}

void CheckpointManager::reserve(View<const Value> state) {
  this->state().reserve(detail::snapshot_size(state), 0);
}

void detail::ManagerAccess::reserve(CheckpointManager& manager, View<const Value> state,
                                    View<const Value> shards) {
  manager.state().reserve(snapshot_size(state), snapshot_size(shards));
}

void CheckpointManager::save(std::uint64_t step, View<const Value> state,
                             const StepOptions& options) {
  this->state().save(step, state, options, std::nullopt);
}

void detail::ManagerAccess::save(CheckpointManager& manager, std::uint64_t step,
                                 View<const Value> state, const StepOptions& options,
                                 const JointSave& joint) {
  manager.state().save(step, state, options, joint);
}

void CheckpointManager::rewind(std::uint64_t step) {
  state().write([&](detail::RunWriter& writer) { writer.rewind(step); });
}

void CheckpointManager::delete_step(std::uint64_t step) {
  state().write([&](detail::RunWriter& writer) { writer.delete_step(step); });
}

bool CheckpointManager::is_saving() const { return state().is_saving(); }
void CheckpointManager::wait() { state().wait(); }
void CheckpointManager::close() { state().close(); }

std::vector<std::uint64_t> CheckpointManager::steps() const {
  return detail::committed_steps(state().settled_run().folder());
}

std::optional<std::uint64_t> CheckpointManager::best_step() const {
  return state().settled_run().best_step();
}

std::vector<StepInfo> CheckpointManager::history() const { return state().settled_run().history(); }

void CheckpointManager::read(std::optional<std::uint64_t> step,
                             const std::function<void(const SavedStep<Reader>&)>& use,
                             const Progress& progress) const {
  detail::Run& run = state().wait();
  const auto offer = [&](std::uint64_t number, const auto& store) {
    use({number, detail::reader_of(store), store->index().metric, store->metadata()});
    if (std::string warning = store->warning(); !warning.empty()) run.warn(std::move(warning));
  };
  step ? offer(*step, run.open(*step, progress)) : run.use_newest_intact(progress, offer);
}

std::optional<SavedStep<Nest<Value>>> CheckpointManager::load(std::optional<std::uint64_t> step,
                                                              const Progress& progress) const {
  std::optional<SavedStep<Nest<Value>>> found;
  const auto use = [&](const SavedStep<Reader>& saved) {
    found = {saved.step, saved.state.load(), saved.metric, saved.metadata};
  };
  read(step, use, progress);
  return found;
}

std::optional<SavedStep<Reader>> CheckpointManager::open_latest(const Progress& progress) const {
  std::optional<SavedStep<Reader>> found;
  const auto use = [&](const SavedStep<Reader>& saved) {
    saved.state.verify();
    found = saved;
  };
  read(std::nullopt, use, progress);
  return found;
}

std::filesystem::path CheckpointManager::step_folder(std::uint64_t step) const {
  return state().run().step_folder(step).location().path;
}

std::vector<std::string> CheckpointManager::take_warnings() {
  return state().run().take_warnings();
}

}  // namespace nestbuf
