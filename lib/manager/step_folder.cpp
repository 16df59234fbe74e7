#include "manager/step_folder.hpp"

#include <algorithm>
#include <chrono>
#include <set>

#include "checkpoint/format.hpp"
#include "core/parallel.hpp"
#include "hash/chunks.hpp"
#include "manager/index.hpp"
#include "nestbuf/error.hpp"
#include "storage/leftovers.hpp"

namespace nestbuf::detail {
namespace {

// In a bucket each removal is a request, and a step may have thousands of parts.
constexpr std::size_t kRemovalsPerThread = 4;
constexpr std::size_t kMostRemovers = 16;

// The token of a `deleting` marker that stands for no attempt, but for a claim.
constexpr Token kClaimToken = UINT64_MAX;
constexpr std::int64_t kClaimSeconds = 300;

struct Claim {
  std::int64_t time = 0;  // In seconds since 1970.
  Token token = 0;
};

bool has_name(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::set<Token> tokens_among(const std::vector<std::string>& names) {
  std::set<Token> tokens;
  for (const std::string& name : names) {
    if (const auto token = token_of_part(name)) tokens.insert(*token);
  }
  return tokens;
}

void copy_bytes(const Input& input, Sink& sink) {
  sink.expect(input.size());
  std::vector<std::byte> buffer;
  for (std::uint64_t done = 0; done < input.size(); done += buffer.size()) {
    buffer.resize(std::min<std::uint64_t>(8 * kChunkSize, input.size() - done));
    input.read(done, buffer);
    sink.write(buffer);
  }
}

}  // namespace

StepFolder::StepFolder(Location folder, bool durable, const Limits& limits)
    : folder_(std::move(folder)),
      step_(parse_step_name(folder_.name())),
      durable_(durable),
      limits_(limits) {}

StepState StepFolder::state() const {
  for (std::vector<std::string> names = folder_.list();;) {
    if (has_name(names, kIndexName)) return StepState::committed;
    if (has_name(names, kDcpMetadataName)) return StepState::foreign;
    std::set<Token> unexplained = tokens_among(names);
    bool is_saving = false;
    for (const Marker& found : markers()) {
      if (found.is_of_attempt()) unexplained.erase(found.token);
      is_saving = is_saving || found.kind == Marker::Kind::saving;
    }
    if (unexplained.empty()) return is_saving ? StepState::saving : StepState::absent;
    // A save or a deletion may have ended between the two listings, and taken its marker along.
    if (const auto before = std::exchange(names, folder_.list());
        std::ranges::is_permutation(before, names)) {
      return StepState::orphaned;
    }
  }
}

bool StepFolder::has_index() const { return has_name(folder_.list(), kIndexName); }

std::optional<Token> StepFolder::committed_token() const {
  const auto index = (folder_ / kIndexName).open();
  return index ? std::optional(read_index(index, limits_).token) : std::nullopt;
}

Token StepFolder::identity() const {
  const auto index = (folder_ / kIndexName).open();
  return index && index->size() >= sizeof(Footer) ? manifest_digest(*index).low : 0;
}

StepFolder::Version StepFolder::version() const {
  if (const Token known = identity(); known != 0) return {known, {}};
  std::set<Token> tokens = tokens_among(folder_.list());
  std::erase_if(tokens, [&](Token token) { return is_marked(Marker::Kind::saving, token); });
  return {0, tokens};
}

bool StepFolder::is_bypassed() const {
  return is_marked(Marker::Kind::bypassed, 0) || is_marked(Marker::Kind::bypassed, identity());
}

bool StepFolder::is_suspect() const { return is_marked(Marker::Kind::passed, 0) || is_bypassed(); }

Location StepFolder::marker(Marker::Kind kind, Token token) const {
  return marker_folder() / Marker{kind, step_, token}.name();
}

void StepFolder::mark(Marker::Kind kind, Token token) const {
  folder_.storage->write(marker(kind, token).path, [](Sink&) {}, Storage::Put::unique, durable_);
}

bool StepFolder::claim() const {
  const Location file = marker(Marker::Kind::deleting, kClaimToken);
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  const Claim own = {std::chrono::floor<std::chrono::seconds>(now).count(), random_token()};
  const auto put = [&] {
    const auto fill = [&](Sink& sink) { sink.write(std::as_bytes(std::span(&own, 1))); };
    return file.storage->write(file.path, fill, Storage::Put::exclusive, durable_);
  };
  if (put()) return true;
  const auto input = file.open();
  if (!input) return put();
  Claim found;
  if (input->size() == sizeof(Claim)) input->read(0, std::as_writable_bytes(std::span(&found, 1)));
  if (found.token == own.token) return true;  // The client has repeated its request.
  if (found.time > own.time - kClaimSeconds && found.time < own.time + kClaimSeconds) return false;
  file.remove();
  return put();
}

void StepFolder::release() const { unmark(Marker::Kind::deleting, kClaimToken); }

void StepFolder::unmark(Marker::Kind kind, Token token) const { marker(kind, token).remove(); }

bool StepFolder::is_marked(Marker::Kind kind, Token token) const {
  return marker(kind, token).open() != nullptr;
}

std::vector<Marker> StepFolder::markers() const {
  std::vector<Marker> found = markers_among(marker_folder().list());
  std::erase_if(found, [&](const Marker& each) { return each.step != step_; });
  return found;
}

void StepFolder::discard(Token token, bool drafts) const {
  mark(Marker::Kind::deleting, token);
  folder_.storage->abort_uploads(
      folder_.path, [&](const std::string& name) { return token_of_part(name) == token; });
  clear(token, drafts);
}

void StepFolder::clear(Token token, bool drafts) const {
  unmark(Marker::Kind::saving, token);
  const bool is_committed = committed_token() == token;
  std::vector<std::string> names = folder_.list();
  std::erase_if(names, [&](const std::string& name) {
    return token_of_part(name) == token ? is_committed : !drafts || !is_temporary_name(name);
  });
  const std::size_t workers =
      folder_.storage->is_local() ? 1 : std::min(names.size() / kRemovalsPerThread, kMostRemovers);
  parallel_for(names.size(), static_cast<unsigned>(workers),
               [&](std::size_t nth, unsigned /*worker*/) { (folder_ / names[nth]).remove(); });
  if (durable_) folder_.storage->sync(folder_.path);
  if (step_) (folder_ / "").remove();
  unmark(Marker::Kind::deleting, token);
}

void StepFolder::remove() const {
  if (folder_.storage->is_link(folder_.path)) {
    folder_.remove();
    if (durable_) folder_.storage->sync(marker_folder().path);
    return;
  }
  const std::vector<std::string> names = folder_.list();
  std::set<Token> tokens = tokens_among(names);
  // One token alone is the index's. Its marker may be a leftover, but never a live rival's.
  if (tokens.size() > 1 || !has_name(names, kIndexName)) {
    std::erase_if(tokens, [&](Token token) { return is_marked(Marker::Kind::saving, token); });
  }
  if (tokens.empty()) tokens.insert(0);  // So that the folder too is removed after a crash.
  for (const Token token : tokens) mark(Marker::Kind::deleting, token);
  if (has_name(names, kIndexName)) {
    (folder_ / kIndexName).remove();
    if (durable_) folder_.storage->sync(folder_.path);
  }
  for (const Token token : tokens) clear(token, false);
}

void StepFolder::copy_to(const Location& folder) const {
  for (const std::string& name : folder_.list()) {
    if (name != kIndexName && !token_of_part(name)) continue;
    const Location from = folder_ / name;
    const Location to = folder / name;
    try {
      folder_.storage->share(from.path, to.path, durable_);
    } catch (const IoError&) {
      to.remove();
      const auto input = from.open();
      if (!input) continue;
      const auto fill = [&](Sink& sink) { copy_bytes(*input, sink); };
      folder_.storage->write(to.path, fill, Storage::Put::unique, durable_);
    }
  }
}

}  // namespace nestbuf::detail
