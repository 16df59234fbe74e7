// The bytes of a schema.

#include "checkpoint/file_kind.hpp"
#include "frames.hpp"
#include "mutate.hpp"

namespace fuzz = nestbuf::fuzz;

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t room,
                                    unsigned seed) {
  return fuzz::mutate({data, room}, size, seed, nestbuf::detail::kCheckpointMagic);
}

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using nestbuf::Schema;
  const auto bytes = std::as_bytes(std::span(data, size));
  const auto schema = fuzz::attempt([&] { return Schema::from_bytes(bytes, fuzz::kLimits); });
  if (!schema) return 0;
  fuzz::require(Schema::from_bytes(schema->to_bytes()) == *schema, "a schema keeps its digest");
  if (schema->size().value_or(0) <= 1 << 20) fuzz::exercise_body(*schema, bytes);
  return 0;
}
