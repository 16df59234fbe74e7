#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "nestbuf/arena.hpp"

namespace nestbuf::detail::wire {

/// Temporary memory for one call. Each thread keeps its last small arenas for the next call, so a
/// stream of like messages allocates nothing.
class Scratch {
 public:
  Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  [[nodiscard]] Arena& operator*() const noexcept { return *arena_; }
  [[nodiscard]] Arena* operator->() const noexcept { return arena_.get(); }
  [[nodiscard]] const std::shared_ptr<Arena>& shared() const noexcept { return arena_; }

 private:
  std::shared_ptr<Arena> arena_;
};

/// Uninitialized bytes that start at a cache line, and live as long as the arena's objects.
[[nodiscard]] std::span<std::byte> reserve_bytes(Arena& arena, std::uint64_t size);

}  // namespace nestbuf::detail::wire
