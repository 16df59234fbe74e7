#include "console.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <iostream>
#include <new>

#include "core/bytes.hpp"
#include "core/text.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::command {

detail::Location locate_locally(const std::string& name) {
  const std::size_t scheme = name.find("://");
  if (scheme != std::string::npos && scheme > 1 && name.find('/') > scheme) {
    // The rest of a URL may hold a secret.
    throw UsageError("this build of the command takes no URLs, such as " + name.substr(0, scheme) +
                     "://...; the one that comes with the Python package does: python -m nestbuf");
  }
  return detail::Location::local(name);
}

int run(int argc, const char* const* argv, const Host& host) {
  // A write past `ulimit -f` then fails as on a full disk, and does not end the process.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  return run(
      argc, argv,
      {std::cout, std::cerr, ::isatty(STDOUT_FILENO) == 1, ::isatty(STDERR_FILENO) == 1, host});
}

void complain(const Console& console, std::string_view message) {
  console.err << "nestbuf: " + detail::printable(message) + '\n' << std::flush;
}

Status guarded(const Console& console, const std::function<Status()>& work) {
  try {
    return work();
  } catch (const Error& error) {
    complain(console, error.what());
    if (error.code() == ErrorCode::corrupt) return Status::differs_or_damaged;
  } catch (const std::bad_alloc&) {
    complain(console, "out of memory");
  } catch (const std::exception& error) {
    complain(console, error.what());
  }
  return Status::trouble;
}

Status for_each_file(const Console& console, std::span<const std::string> files,
                     const std::function<Status(const std::string&)>& work) {
  Status worst = Status::fine;
  for (const std::string& file : files) {
    worst = std::max(worst, guarded(console, [&] { return work(file); }));
  }
  return worst;
}

void StandardOutput::write(std::span<const std::byte> bytes) {
  errno = EIO;  // A stream does not say why it failed, but the system call under it does.
  if (*out_ << detail::as_text(bytes) << std::flush) return;
  throw IoError("standard output", "write", {errno, std::generic_category()});
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return std::to_string(bytes) + " B";
  constexpr std::array kUnits = {" KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 * 1024; bytes /= 1024) ++unit;
  const std::uint64_t tenths = ((bytes * 10) + 512) / 1024;
  return std::to_string(tenths / 10) + '.' + std::to_string(tenths % 10) + kUnits[unit];
}

}  // namespace nestbuf::command
