// A stream, read by a receiver and as a log: as it is, and with the checks of its frames repaired.

#include <cstring>
#include <map>
#include <numeric>

#include "frames.hpp"
#include "message/stream_writer.hpp"
#include "nestbuf/literal.hpp"
#include "nestbuf/log.hpp"
#include "nestbuf/stream.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::fuzz {
namespace {

namespace wire = detail::wire;

void repair_frames(std::span<std::byte> rest) {
  std::map<std::uint32_t, std::uint64_t> keys;
  wire::StreamWriter::Position position;
  std::uint64_t& messages = position.messages;
  while (rest.size() >= wire::kHeaderSize) {
    const wire::FrameHeader header = wire::header_of(rest);
    if (header.is_start() || !position.is_started) {
      position = {.is_started = true};
      rest = rest.subspan(wire::kHeaderSize);
      continue;
    }
    if (header.size == wire::kHeaderSize && header.tag >> wire::kTagNumberBits == 0) {
      const auto kind = header.tag == 1 ? wire::Mark::end : wire::Mark::restart;
      const auto mark = wire::FrameHeader::mark(kind, position.count());
      std::memcpy(rest.data(), &mark, sizeof mark);
      position = position.restarted();
      rest = rest.subspan(wire::kHeaderSize);
      continue;
    }
    if (header.size < wire::kHeaderSize || header.size > rest.size()) return;
    const std::span frame = std::exchange(rest, rest.subspan(header.size)).first(header.size);
    const bool is_schema = header.kind() == wire::FrameKind::schema;
    reseal(frame, header.kind(), header.number(),
           is_schema ? messages : keys[header.number()] ^ messages++);
    if (!is_schema) continue;
    if (const auto layout = attempt([&] { return wire::read_schema(frame, kLimits); })) {
      keys[header.number()] = (*layout)->digest.high;
    }
  }
}

std::vector<Nest<Value>> receive_some(std::span<const std::byte> rest) {
  const auto read = [&](std::span<std::byte> out) {
    const std::size_t size = std::min(out.size(), rest.size());
    std::ranges::copy(std::exchange(rest, rest.subspan(size)).first(size), out.begin());
    return size;
  };
  Receiver receiver(read, {.max_message_bytes = 1 << 20, .max_schemas = 8, .limits = kLimits});
  std::vector<Nest<Value>> states;
  while (const auto state = attempt([&] { return receiver.receive(); }).value_or(std::nullopt)) {
    states.push_back(*state);
  }
  return states;
}

void read_both_ways(std::span<const std::byte> bytes) {
  static const test::TempDir kFolder;
  const std::filesystem::path file = kFolder / "log";
  std::filesystem::remove(file);
  test::write_file(file, detail::as_text(bytes));
  const std::vector<Nest<Value>> received = receive_some(bytes);
  auto log = attempt([&] { return Log(file, LogMode::append, kLimits); });
  if (!log) return;
  std::vector<std::uint64_t> records(log->size());
  require(records.size() >= received.size(), "a log has what a receiver gets");
  std::iota(records.begin(), records.end(), 0);
  for (const std::uint64_t record : records) {
    const auto state = attempt([&] { return (*log)[record]; });
    require(record >= received.size() || state == received[record], "both read the same");
  }
  static_cast<void>(attempt([&] { return log->batch(records); }));
  static_cast<void>(attempt([&] { return log->verify(), true; }));

  const Nest<Value> last = dict({{"last", true}});
  require(log->append(last) == records.size(), "a record gets the next number");
  require((*log)[records.size()] == last, "what is appended can be read");
}

}  // namespace
}  // namespace nestbuf::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto given = std::as_bytes(std::span(data, size));
  std::vector<std::byte> bytes(given.begin(), given.end());
  nestbuf::fuzz::read_both_ways(bytes);
  nestbuf::fuzz::repair_frames(bytes);
  nestbuf::fuzz::read_both_ways(bytes);
  return 0;
}
