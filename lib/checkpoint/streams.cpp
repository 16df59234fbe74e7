#include "checkpoint/streams.hpp"

#include <istream>
#include <mutex>
#include <ostream>
#include <vector>

#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

// Runs `work`. A stream reports a failure by its state or by an exception, as its owner has chosen.
template <class F>
void use_stream(const std::ios& stream, const char* action, F work) {
  try {
    if (!stream.fail()) work();
    if (!stream.fail()) return;
  } catch (const std::ios::failure& failure) {
    throw IoError({}, action, failure.code());
  }
  throw IoError({}, action, std::make_error_code(std::errc::io_error));
}

// It goes through the buffer, since the stream itself would count reaching its end as a failure.
std::size_t read_stream(std::istream& in, std::span<std::byte> out, std::streamoff from = -1) {
  std::streamsize count = 0;
  use_stream(in, "read the stream", [&] {
    if (from >= 0 && !in.seekg(from)) return;
    count = in.rdbuf()->sgetn(reinterpret_cast<char*>(out.data()), std::ssize(out));
  });
  return static_cast<std::size_t>(count);
}

class SeekingInput final : public Input {
 public:
  SeekingInput(std::istream& in, std::streamoff start, std::streamoff end)
      : Input({}, static_cast<std::uint64_t>(end - start)), in_(&in), start_(start) {}
  SeekingInput(const SeekingInput&) = delete;
  SeekingInput& operator=(const SeekingInput&) = delete;
  ~SeekingInput() override { in_->rdbuf()->pubseekoff(0, std::ios::end, std::ios::in); }

 protected:
  [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                      std::span<std::byte> out) const override {
    const std::scoped_lock lock(mutex_);
    return read_stream(*in_, out, start_ + static_cast<std::streamoff>(offset));
  }

 private:
  std::istream* in_;
  std::streamoff start_;
  mutable std::mutex mutex_;
};

class OstreamSink final : public Sink {
 public:
  explicit OstreamSink(std::ostream& out) noexcept : out_(&out) {}

  void write(std::span<const std::byte> bytes) override {
    use_stream(*out_, "write to the stream", [&] {
      out_->write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
    });
  }

 private:
  std::ostream* out_;
};

}  // namespace

std::shared_ptr<const Input> stream_input(std::istream& in) {
  std::streamoff start = -1;
  std::streamoff end = -1;
  use_stream(in, "read the stream", [&] {
    start = in.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in);
    if (start >= 0) end = in.rdbuf()->pubseekoff(0, std::ios::end, std::ios::in);
  });
  if (start >= 0 && end >= start) return std::make_shared<SeekingInput>(in, start, end);
  constexpr std::size_t kStep = std::size_t{64} << 10;
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  for (std::size_t count = kStep; count > 0;) {
    const std::size_t size = bytes->size();
    bytes->resize(size + kStep);
    count = read_stream(in, std::span(*bytes).subspan(size));
    bytes->resize(size + count);
  }
  return memory_input(*bytes, bytes);
}

void write_stream(std::ostream& out, const Storage::Fill& fill) {
  OstreamSink sink(out);
  fill(sink);
  use_stream(out, "write to the stream", [&] { out.flush(); });
}

}  // namespace nestbuf::detail
