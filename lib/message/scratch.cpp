#include "message/scratch.hpp"

#include <array>
#include <utility>

#include "core/buffer.hpp"

namespace nestbuf::detail::wire {
namespace {

constexpr std::size_t kMaxKeptBytes = std::size_t{4} << 20;

// Its end is noted, since a destructor of another thread-local object may send a message.
thread_local bool spare_is_gone = false;
thread_local struct Spare {
  ~Spare() { spare_is_gone = true; }
  std::array<std::shared_ptr<Arena>, 3> arenas;  // Calls nest this deep.
  std::size_t count = 0;
} spare;

}  // namespace

Scratch::Scratch()
    : arena_(spare_is_gone || spare.count == 0 ? std::make_shared<Arena>()
                                               : std::move(spare.arenas[--spare.count])) {}

Scratch::~Scratch() {
  if (spare_is_gone || arena_.use_count() > 1 || arena_->capacity() > kMaxKeptBytes) return;
  arena_->reset();
  if (spare.count < spare.arenas.size()) spare.arenas[spare.count++] = std::move(arena_);
}

std::span<std::byte> reserve_bytes(Arena& arena, std::uint64_t size) {
  if (size > kMaxKeptBytes / 2) {
    return {arena.make<std::shared_ptr<std::byte>>(allocate_buffer(size)).get(), size};
  }
  return {static_cast<std::byte*>(arena.allocate(size, kAlignment)), size};
}

}  // namespace nestbuf::detail::wire
