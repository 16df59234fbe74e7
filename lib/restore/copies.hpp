#pragma once

// A list of copies between the members of an object and flat bytes, compiled once for a type.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace nestbuf::detail {

/// `memcpy`, without a call for the few bytes that most leaves have. Null is fine for no bytes.
inline void copy_bytes(std::byte* out, const std::byte* in, std::size_t size) noexcept {
  // The first bytes and the last, which may overlap.
  const auto copy_ends = [&]<std::size_t kSize>() {
    std::memcpy(out, in, kSize);
    std::memcpy(out + size - kSize, in + size - kSize, kSize);
  };
  if (size > 16) {
    std::memcpy(out, in, size);
  } else if (size >= 8) {
    copy_ends.operator()<8>();
  } else if (size >= 4) {
    copy_ends.operator()<4>();
  } else if (size >= 2) {
    copy_ends.operator()<2>();
  } else if (size == 1) {
    *out = *in;
  }
}

/// `memcpy` for bytes in the processor's cache. For more than 2 KiB the C library may use
/// `rep movsb`, which is a third slower when the two addresses are not aligned alike.
[[gnu::noinline]] inline void copy_in_pieces(std::byte* out, const std::byte* in,
                                             std::size_t size) noexcept {
  constexpr std::size_t kMaxCached = std::size_t{256} << 10;
  const std::size_t piece = size > kMaxCached ? size : 2048;
  for (std::size_t done = 0; done < size; done += piece) {
    std::size_t count = std::min(piece, size - done);
    asm("" : "+r"(count));  // With a known bound, the compiler would use `rep movs` itself.
    std::memcpy(out + done, in + done, count);
  }
}

/// Short copies are cut into moves of 8, 4 and 1 bytes. Those of one size run in one loop, which
/// has no call and no branch on a size.
class CopyList {
 public:
  /// `member` is an offset in the object, and `flat` one in the flat bytes.
  void add(std::size_t member, std::size_t flat, std::size_t size) {
    constexpr std::size_t kMaxShort = 64;
    if (size > kMaxShort) {
      runs_.push_back({{member, flat}, size});
      return;
    }
    for (std::size_t done = 0; done < size;) {
      const std::size_t step = size - done >= 8 ? 8 : (size - done >= 4 ? 4 : 1);
      (step == 8 ? words_ : (step == 4 ? halves_ : bytes_)).push_back({member + done, flat + done});
      done += step;
    }
  }
  /// For a `bool`, which must never be given another byte than 0 or 1.
  void add_bool(std::size_t member, std::size_t flat) { bools_.push_back({member, flat}); }

  [[gnu::always_inline]] void gather(const std::byte* object, std::byte* flat) const noexcept {
    for (const Move move : bools_) flat[move.flat] = object[move.member];
    for_each([=](Move move, std::size_t size) {
      std::memcpy(flat + move.flat, object + move.member, size);
    });
    for (const auto& [move, size] : runs_) {
      copy_in_pieces(flat + move.flat, object + move.member, size);
    }
  }

  [[gnu::always_inline]] void scatter(const std::byte* flat, std::byte* object) const noexcept {
    for (const Move move : bools_) object[move.member] = std::byte{flat[move.flat] != std::byte{0}};
    for_each([=](Move move, std::size_t size) {
      std::memcpy(object + move.member, flat + move.flat, size);
    });
    for (const auto& [move, size] : runs_) {
      copy_in_pieces(object + move.member, flat + move.flat, size);
    }
  }

 private:
  struct Move {
    std::size_t member;
    std::size_t flat;
  };
  struct Run {
    Move start;
    std::size_t size;
  };

  template <class F>
  [[gnu::always_inline]] void for_each(F copy) const noexcept {
    for (const Move move : bytes_) copy(move, 1);
    for (const Move move : halves_) copy(move, 4);
    for (const Move move : words_) copy(move, 8);
  }

  std::vector<Move> bools_;
  std::vector<Move> bytes_;
  std::vector<Move> halves_;
  std::vector<Move> words_;
  std::vector<Run> runs_;
};

}  // namespace nestbuf::detail
