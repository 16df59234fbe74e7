#include "manager/attempt.hpp"

#include <algorithm>
#include <cstring>

#include "checkpoint/format.hpp"
#include "checkpoint/writer.hpp"
#include "core/describe.hpp"

namespace nestbuf::detail {
namespace {

// Passes bytes on, and keeps the last of them.
class FooterSink final : public Sink {
 public:
  explicit FooterSink(Sink& next) noexcept : next_(&next) {}

  void write(std::span<const std::byte> bytes) override {
    next_->write(bytes);
    const auto kept = std::as_writable_bytes(std::span(&footer_, 1));
    const std::size_t count = std::min(bytes.size(), kept.size());
    std::memmove(kept.data(), kept.data() + count, kept.size() - count);
    std::ranges::copy(bytes.last(count), kept.last(count).begin());
  }
  void expect(std::uint64_t size) override { next_->expect(size); }

  [[nodiscard]] const Footer& footer() const noexcept { return footer_; }

 private:
  Sink* next_;
  Footer footer_{};
};

// Returns the file's `manifest_digest`, or none if its name was taken.
std::optional<Digest> put_file(const Location& file, View<const Value> state,
                               const SaveOptions& options, Storage::Put put) {
  return with_file(file.label(), [&]() -> std::optional<Digest> {
    Digest digest;
    const auto fill = [&](Sink& sink) {
      FooterSink watched(sink);
      Writer(state, options).write(watched);
      digest = watched.footer().manifest_digest;
    };
    if (!file.storage->write(file.path, fill, put, options.durable)) return std::nullopt;
    return digest;
  });
}

}  // namespace

Attempt Attempt::begin(StepFolder folder) {
  Attempt attempt(std::move(folder), random_token());
  try {
    attempt.folder_.mark(Marker::Kind::saving, attempt.token_);
  } catch (...) {
    attempt.abandon();
    throw;
  }
  return attempt;
}

Digest Attempt::write_part(std::size_t number, View<const Value> tensors,
                           SaveOptions options) const {
  options.metadata.clear();
  const Location file = part(number);
  try {
    if (const auto digest = put_file(file, tensors, options, Storage::Put::unique)) return *digest;
  } catch (const IoError& error) {
    // A rival that has won aborts this upload.
    if (error.cause() == std::errc::no_such_file_or_directory && !file.storage->is_local()) {
      expect_marker();
    }
    throw;
  }
  throw IoError(file.label(), "create", std::make_error_code(std::errc::file_exists));
}

void Attempt::expect_parts(std::size_t count) const {
  if (count == 0) return;
  std::vector<std::string> names = folder_.location().list();
  std::ranges::sort(names);
  for (std::size_t number = 0; number < count; ++number) {
    if (std::ranges::binary_search(names, part_name(number, token_))) continue;
    expect_marker();
    with_file(part(number).label(), [] {
      throw UsageError("the coordinator does not see this part: all ranks must save to one folder");
    });
  }
}

void Attempt::commit(View<const Value> index, const SaveOptions& options) const {
  expect_marker();
  const Location file = folder_.location() / kIndexName;
  bool is_put = false;
  try {
    is_put = put_file(file, index, options, Storage::Put::exclusive).has_value();
  } catch (const IoError& error) {
    may_yet_commit_ = !file.storage->is_local() && error.cause() != std::errc::permission_denied;
    throw;
  }
  // A client that repeats a request whose answer was lost finds its own index in the way.
  if (!is_put && folder_.committed_token() != token_) throw_already_saved(folder_);
  try {
    expect_marker();
  } catch (const IoError& error) {
    throw IoError(error.file(), "confirm the step, whose index is in place", error.cause());
  }
}

void Attempt::expect_marker() const {
  if (folder_.is_marked(Marker::Kind::saving, token_)) return;
  with_file(folder_.location().label(), [] {
    throw UsageError(
        "another writer has saved this step or a later one meanwhile, or has taken "
        "over the run");
  });
}

bool Attempt::is_over() const noexcept {
  try {
    return !folder_.is_marked(Marker::Kind::saving, token_);
  } catch (...) {
    return false;
  }
}

void Attempt::abandon() const noexcept {
  if (may_yet_commit_) return;
  try {
    folder_.discard(token_, false);
  } catch (...) {
    // The attempt's own error says more, and its marker has a later save try again.
  }
}

void throw_already_saved(const StepFolder& folder) {
  UsageError error(folder.step()
                       ? "step " + std::to_string(*folder.step()) +
                             " is already saved: its folder already holds a checkpoint, which is "
                             "never overwritten"
                       : "this folder already holds a checkpoint: save to another, or delete it");
  error.set_file(folder.location().label());
  throw UsageError(error);
}

}  // namespace nestbuf::detail
