#include <algorithm>
#include <utility>

#include "core/buffer.hpp"
#include "message/batch.hpp"
#include "message/objects.hpp"
#include "message/scratch.hpp"
#include "nestbuf/message.hpp"

namespace nestbuf {

using detail::wire::Batch;
using detail::wire::Body;
using detail::wire::Draft;
using detail::wire::Layout;
using detail::wire::Scratch;

std::shared_ptr<const Layout> Schema::compile(View<const Value> example) {
  return std::make_shared<Layout>(example);
}

std::shared_ptr<const Layout> Schema::compile(detail::Object example) {
  const Scratch scratch;
  return compile(detail::wire::view_exactly(example, scratch));
}

Schema Schema::from_bytes(std::span<const std::byte> bytes, const Limits& limits) {
  return {FromLayout(), Layout::load(bytes, limits)};
}

std::vector<std::byte> Schema::to_bytes() const { return layout_->dump(); }

Digest Schema::digest() const noexcept { return layout_->digest; }

std::optional<std::size_t> Schema::size() const noexcept {
  return layout_->is_fixed() ? std::optional(layout_->fixed_end) : std::nullopt;
}

std::size_t Schema::size_of(std::span<const std::byte> buffer) {
  return detail::wire::size_in_header(buffer);
}

std::size_t Schema::write(View<const Value> value, std::span<std::byte> buffer) const {
  const Scratch scratch;
  return Draft(*layout_, value, *scratch).write(buffer);
}

std::size_t Schema::write(const detail::Object& value, std::span<std::byte> buffer) const {
  return detail::wire::encode_object(*layout_, value, buffer);
}

std::vector<std::byte> Schema::write(View<const Value> value) const {
  const Scratch scratch;
  return Draft(*layout_, value, *scratch).to_bytes();
}

std::vector<std::byte> Schema::write(detail::Object value) const {
  const Scratch scratch;
  return detail::wire::draft_of(*layout_, value, scratch).to_bytes();
}

Nest<Value> Schema::decode(std::span<const std::byte> message) const {
  detail::wire::check_header(*layout_, message);
  const std::shared_ptr memory = detail::allocate_buffer(message.size());
  const std::span copy(memory.get(), message.size());
  std::ranges::copy(message, copy.begin());
  detail::wire::check_message(*layout_, copy);
  const Scratch scratch;
  return Body(*layout_, copy, *scratch).nest(memory);
}

void Schema::read(std::span<const std::byte> message, const detail::Object& out) const {
  detail::wire::decode_object(*layout_, message, out);
}

Nest<Value> Schema::view(std::span<const std::byte> message) const {
  detail::wire::check_message(*layout_, message);
  const Scratch scratch;
  return Body(*layout_, message, *scratch).nest(nullptr);
}

Nest<Value> Schema::read_batch(Messages messages, const Nest<Value>* out) const {
  const Scratch scratch;
  const Batch batch = Batch::copy_of(*layout_, messages, *scratch);
  if (out == nullptr) return batch.nest();
  batch.write_into(*out);
  return *out;
}

Nest<Value> Schema::read_batch(std::span<const std::byte> messages, const Nest<Value>* out) const {
  Arena scratch;
  return read_batch(detail::wire::split_messages(*layout_, messages, scratch), out);
}

std::vector<std::vector<std::byte>> Schema::write_batch(View<const Value> batch) const {
  const Scratch scratch;
  std::vector<std::vector<std::byte>> messages;
  for (const Draft& draft : detail::wire::split_batch(*layout_, batch, *scratch)) {
    messages.push_back(draft.to_bytes());
  }
  return messages;
}

}  // namespace nestbuf
