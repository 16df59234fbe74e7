#pragma once

// What the targets for schemas, messages and streams share.

#include <cstddef>
#include <span>
#include <vector>

#include "message/frame.hpp"
#include "nestbuf/hash.hpp"
#include "nestbuf/message.hpp"
#include "target.hpp"

namespace nestbuf::fuzz {

/// Makes the checks of a frame right, so that what it holds reaches the parser.
inline void reseal(std::span<std::byte> frame, detail::wire::FrameKind kind, std::uint64_t number,
                   std::uint64_t key) {
  detail::wire::seal(frame, detail::wire::FrameHeader::make(frame.size(), kind, number), key);
}

/// Reads `body` as that of a message of this schema. What is accepted must survive every way there
/// and back.
inline void exercise_body(const Schema& schema, std::span<const std::byte> body) {
  std::vector<std::byte> message(detail::wire::kHeaderSize + body.size());
  std::ranges::copy(body, message.data() + detail::wire::kHeaderSize);
  message.resize(schema.size().value_or(detail::wire::padded(message.size())));
  reseal(message, detail::wire::FrameKind::lone_message, schema.digest().low, schema.digest().high);
  const auto state = attempt([&] { return schema.decode(message); });
  if (!state) return;
  require(schema.view(message) == *state, "a view is what a copy is");
  const std::vector<std::byte> again = schema.encode(*state);
  require(schema.decode(again) == *state, "what is decoded encodes again");
  Nest<Value> out;
  static_cast<void>(attempt([&] { return schema.decode(again, out), true; }));
  const auto rows = attempt([&] {  // A batch has one dim more, and may have no column at all.
    return schema.encode_batch(schema.decode_batch(std::vector{again, again}));
  });
  require(!rows || *rows == std::vector{again, again}, "a batch goes back to its messages");
}

}  // namespace nestbuf::fuzz
