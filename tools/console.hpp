#pragma once

// Results, messages and the exit status.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "command.hpp"
#include "storage/sink.hpp"

namespace nestbuf::command {

/// The exit status. Of several, the highest counts.
enum class Status : std::uint8_t { fine = 0, differs_or_damaged = 1, trouble = 2 };

/// Writes a line of printable text to standard error.
void complain(const Console& console, std::string_view message);

/// Runs `work`, and turns an exception into a message and a status.
Status guarded(const Console& console, const std::function<Status()>& work);

/// Runs `work` for each file, going on after one fails.
Status for_each_file(const Console& console, std::span<const std::string> files,
                     const std::function<Status(const std::string&)>& work);

/// Standard output. Throws `IoError` if it fails, as on a full disk.
class StandardOutput final : public detail::Sink {
 public:
  explicit StandardOutput(const Console& console) noexcept : out_(&console.out) {}

  void write(std::span<const std::byte> bytes) override;
  void print(std::string_view text) { write(std::as_bytes(std::span(text))); }

 private:
  std::ostream* out_;
};

/// "12 B", "1.5 MiB".
[[nodiscard]] std::string format_size(std::uint64_t bytes);

}  // namespace nestbuf::command
