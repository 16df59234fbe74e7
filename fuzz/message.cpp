// A message, as it is and with its checks repaired.

#include "every_field.hpp"
#include "frames.hpp"

namespace fuzz = nestbuf::fuzz;

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const auto bytes = std::as_bytes(std::span(data, size));
  const nestbuf::Schema& schema = fuzz::every_field_schema();
  static_cast<void>(fuzz::attempt([&] { return schema.decode(bytes); }));
  static_cast<void>(fuzz::attempt([&] { return schema.decode_batch(bytes); }));
  fuzz::exercise_body(schema, bytes.subspan(std::min(size, nestbuf::detail::wire::kHeaderSize)));
  return 0;
}
