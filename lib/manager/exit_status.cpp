#include "manager/exit_status.hpp"

#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace nestbuf::detail {
namespace {

// None of these has a destructor, so they last to the very end.
std::atomic<int> saves_in_flight = 0;
std::atomic<int> unreported_failures = 0;
std::mutex reason_mutex;
std::array<char, 1024> last_reason;

pid_t first_process() noexcept {
  static const pid_t kProcess = ::getpid();
  return kProcess;
}

void wait_for_saves() noexcept {
  while (!is_forked() && saves_in_flight > 0) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

[[gnu::constructor]] void note_first_process() noexcept { first_process(); }

// This runs after the program's exit handlers and static destructors, which may still close a
// manager and take its error.
[[gnu::destructor(101)]] void fail_if_a_save_was_lost() noexcept {
  wait_for_saves();
  if (is_forked() || unreported_failures == 0) return;
  static_cast<void>(std::fprintf(
      stderr, "nestbuf: ending with status 1, as a background save failed unnoticed: %s\n",
      last_reason.data()));
  static_cast<void>(std::fflush(nullptr));
  ::_exit(1);
}

}  // namespace

bool is_forked() noexcept { return ::getpid() != first_process(); }

void background_save_begins() noexcept {
  // This handler runs before the library's own static objects are destroyed.
  [[maybe_unused]] static const int kIsRegistered = std::atexit(wait_for_saves);
  ++saves_in_flight;
}

void background_save_ends() noexcept { --saves_in_flight; }

void background_save_failed(const char* reason) noexcept {
  const std::scoped_lock guard(reason_mutex);
  static_cast<void>(std::snprintf(last_reason.data(), last_reason.size(), "%s", reason));
  ++unreported_failures;
}

void failure_was_reported() noexcept { --unreported_failures; }

}  // namespace nestbuf::detail
