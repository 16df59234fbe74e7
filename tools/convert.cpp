#include <array>
#include <atomic>
#include <csignal>
#include <stdexcept>

#include "checkpoint/stored_source.hpp"
#include "interop/open.hpp"
#include "nestbuf/error.hpp"
#include "progress_bar.hpp"
#include "subcommands.hpp"

namespace nestbuf::command {
namespace {

// Holds off the signals that end a process, so that an interrupted write can remove its temporary
// file. The destructor raises the one that came.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction deferring{};
    deferring.sa_handler = [](int signal) { pending = signal; };
    deferring.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      ::sigaction(kSignals[i], nullptr, &previous_[i]);
      if (previous_[i].sa_handler != SIG_IGN) ::sigaction(kSignals[i], &deferring, nullptr);
    }
  }
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (std::size_t i = 0; i < kSignals.size(); ++i)
      ::sigaction(kSignals[i], &previous_[i], nullptr);
    if (const int signal = pending.exchange(0)) static_cast<void>(std::raise(signal));
  }

  static void throw_if_pending() {
    if (pending != 0) throw std::runtime_error("interrupted");
  }

 private:
  static constexpr std::array kSignals = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU};
  static inline std::atomic<int> pending = 0;

  std::array<struct sigaction, kSignals.size()> previous_{};
};

std::vector<std::string> write_document(const ConvertArguments& arguments, const Document& document,
                                        const Console& console) {
  ExportOptions options = arguments.options;
  if (arguments.against) {
    options.base = arguments.source.open(*arguments.against, console.host).state;
    options.format = FileFormat::nestbuf;
  }
  const DeferredSignals signals;
  ProgressBar bar(console, "converting");
  options.limits = arguments.source.options.limits;
  options.max_output = arguments.source.max_output;
  options.progress = [&](std::uint64_t done, std::uint64_t total) {
    DeferredSignals::throw_if_pending();
    bar.update(done, total);
  };
  return detail::export_any(console.host.locate(arguments.out), document, options);
}

void warn_of_unused_base(const ConvertArguments& arguments, const Document& in,
                         const Console& console) {
  if (arguments.against) {
    const Document out = detail::import_any(console.host.locate(arguments.out),
                                            arguments.source.options, FileFormat::nestbuf);
    if (detail::is_delta(out.state.leaves())) return;
    complain(console,
             "warning: BASE has no tensor with the path, dtype and dims of one in NEW, so all are "
             "stored whole");
  } else if (!arguments.source.bases.empty() && !detail::is_delta(in.state.leaves())) {
    complain(console, "warning: IN is no delta, so --base was not used; `nestbuf delta` makes one");
  }
}

}  // namespace

Status execute(const ConvertArguments& arguments, const Console& console) {
  if (arguments.out == "-") throw UsageError("OUT must be a file; `nestbuf get` prints");
  const Document document = arguments.source.read(arguments.in, console, detail::Deferral::outline);
  for (const std::string& loss : write_document(arguments, document, console)) {
    complain(console, "warning: " + loss);
  }
  warn_of_unused_base(arguments, document, console);
  return Status::fine;
}

}  // namespace nestbuf::command
