// A whole file, through each way to read one.

#include "checkpoint/file_kind.hpp"
#include "checkpoint/stored_source.hpp"
#include "exercise.hpp"
#include "mutate.hpp"
#include "nestbuf/flatten.hpp"
#include "nestbuf/hash.hpp"
#include "nestbuf/reader.hpp"
#include "pattern_base.hpp"

namespace fuzz = nestbuf::fuzz;

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  return fuzz::mutate({data, room}, size, seed, nestbuf::detail::kCheckpointMagic);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto bytes = std::as_bytes(std::span(data, size));
  nestbuf::LoadOptions options = {.threads = 1, .limits = fuzz::kLimits};
  const auto open = [&] { return nestbuf::open_bytes({bytes.begin(), bytes.end()}, options); };
  auto reader = fuzz::attempt(open);
  if (!reader) return 0;
  if (const auto saved = reader->deferred(); nestbuf::detail::is_delta(saved.leaves())) {
    options.base = fuzz::pattern_base(saved);
    reader = open();
  }

  const auto state = fuzz::attempt([&] { return reader->load(); });
  const auto verified = fuzz::attempt([&] {
    reader->verify();
    return true;
  });
  fuzz::require(state.has_value() == verified.has_value(), "load and verify agree");
  if (!state) return 0;

  fuzz::exercise(*state);
  const auto packed = nestbuf::dumps(
      *state, {.threads = 1, .limits = fuzz::kLimits, .compress = true, .base = options.base});
  fuzz::require(nestbuf::loads(packed, options) == *state, "it compresses without loss");
  const auto deferred = reader->deferred();
  fuzz::require(structural_hash(deferred) == structural_hash(*state),
                "the manifest gives the hash");
  fuzz::require(deferred == *state, "deferred tensors read alike");
  if (is_nested(*state) && state->size() > 0) {
    const std::size_t last = state->size() - 1;
    fuzz::require((*reader)[state->key(last)].load() == state->child(last), "a part reads alike");
  }
  const auto metadata = reader->metadata();
  const auto saved = nestbuf::dumps(nestbuf::Nest<>(), {.metadata = metadata});
  fuzz::require(nestbuf::open_bytes(saved).metadata() == metadata, "metadata saves again");
  return 0;
}
