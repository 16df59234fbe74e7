// Compiled with different instruction sets, and NESTBUF_KERNEL set to the name of the result.
// All else here has internal linkage, and no template of the standard library is used, so that the
// linker cannot mix the versions. The loops are plain enough for the compiler to vectorize.

#include "codec/kernel.hpp"

#include <cstring>

// NOLINTBEGIN(*-c-arrays)
namespace nestbuf::detail {
namespace {

template <class T>
constexpr unsigned kTopBit = (8 * sizeof(T)) - 1;

template <class T>
T load(const std::byte* words, std::size_t index) {
  T word;
  std::memcpy(&word, words + (index * sizeof(T)), sizeof(T));
  return word;
}

template <class T>
void store(std::byte* words, std::size_t index, T word) {
  std::memcpy(words + (index * sizeof(T)), &word, sizeof(T));
}

// Differences of 0, -1, 1, -2 and so on become 0, 1, 2, 3.
template <class T>
T subtract(T word, T base) {
  const auto difference = static_cast<T>(word - base);
  return static_cast<T>((difference << 1U) ^ (T{0} - (difference >> kTopBit<T>)));
}

template <class T>
T add(T folded, T base) {
  return static_cast<T>(base + static_cast<T>((folded >> 1U) ^ (T{0} - (folded & T{1}))));
}

template <class Function>
auto with_word_type(std::size_t width, Function function) {
  if (width == 1) return function(std::uint8_t{});
  if (width == 2) return function(std::uint16_t{});
  return width == 4 ? function(std::uint32_t{}) : function(std::uint64_t{});
}

template <class T, class Get>
void split_each(std::size_t count, std::byte* const* planes, Get get) {
  std::byte* to[sizeof(T)];  // A copy, which the stores below cannot alias.
  for (std::size_t p = 0; p < sizeof(T); ++p) to[p] = planes[p];
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    const T word = get(i);
#pragma GCC unroll 8
    for (std::size_t p = 0; p < sizeof(T); ++p) to[p][i] = static_cast<std::byte>(word >> (8 * p));
  }
}

template <class T, class Undo>
void merge_each(const std::byte* const* planes, std::byte* words, std::size_t count, Undo undo) {
  const std::byte* from[sizeof(T)];
  for (std::size_t p = 0; p < sizeof(T); ++p) from[p] = planes[p];
#pragma omp simd
  for (std::size_t i = 0; i < count; ++i) {
    T word = 0;
#pragma GCC unroll 8
    for (std::size_t p = 0; p < sizeof(T); ++p) {
      word |= static_cast<T>(static_cast<T>(from[p][i]) << (8 * p));
    }
    store<T>(words, i, undo(word, i));
  }
}

void split(Words words, Transform transform, std::byte* const* planes) {
  with_word_type(words.width, [=]<class T>(T) {
    if (transform == Transform::none) {
      split_each<T>(words.count, planes, [=](std::size_t i) { return load<T>(words.data, i); });
    } else if (transform == Transform::rotate) {
      split_each<T>(words.count, planes, [=](std::size_t i) {
        const T word = load<T>(words.data, i);
        return static_cast<T>((word << 1U) | (word >> kTopBit<T>));
      });
    } else {
      split_each<T>(words.count, planes, [=](std::size_t i) {
        return subtract(load<T>(words.data, i), load<T>(words.base, i));
      });
    }
  });
}

void merge(const std::byte* const* planes, Transform transform, std::byte* words, std::size_t count,
           std::size_t width) {
  with_word_type(width, [=]<class T>(T) {
    if (transform == Transform::none) {
      merge_each<T>(planes, words, count, [](T word, std::size_t) { return word; });
    } else if (transform == Transform::rotate) {
      merge_each<T>(planes, words, count, [](T word, std::size_t) {
        return static_cast<T>((word >> 1U) | (word << kTopBit<T>));
      });
    } else {
      merge_each<T>(planes, words, count,
                    [=](T word, std::size_t i) { return add(word, load<T>(words, i)); });
    }
  });
}

constexpr std::size_t kGroup = 64;

// One bit for each of up to `kGroup` words from `first` on, set if it differs from the base.
template <class T>
std::uint64_t changed_bits(const Words& words, std::size_t first, std::size_t count) {
  std::byte flags[kGroup] = {};
  for (std::size_t i = 0; i < count; ++i) {
    flags[i] =
        static_cast<std::byte>(load<T>(words.data, first + i) != load<T>(words.base, first + i));
  }
  std::uint64_t bits = 0;
  for (std::size_t i = 0; i < kGroup / 8; ++i) {
    // The product gathers the low bits of eight bytes in its top byte.
    bits |= (load<std::uint64_t>(flags, i) * 0x0102040810204080U >> 56U) << (8 * i);
  }
  return bits;
}

ChangeCounts find_changes(Words words, std::byte* gaps, std::byte* values) {
  return with_word_type(words.width, [=]<class T>(T) {
    const Words local = words;  // No store can alias this copy, so it stays in registers.
    ChangeCounts counts = {0, 0};
    std::size_t next = 0;
    for (std::size_t first = 0; first < local.count; first += kGroup) {
      const std::size_t rest = local.count - first;
      std::uint64_t bits = rest >= kGroup ? changed_bits<T>(local, first, kGroup)
                                          : changed_bits<T>(local, first, rest);
      for (; bits != 0; bits &= bits - 1) {
        const std::size_t i = first + static_cast<std::size_t>(__builtin_ctzll(bits));
        for (; i - next >= kLongGap; next += kLongGap) gaps[counts.gaps++] = std::byte{kLongGap};
        gaps[counts.gaps++] = static_cast<std::byte>(i - next);
        store(values, counts.values++, subtract(load<T>(local.data, i), load<T>(local.base, i)));
        next = i + 1;
      }
    }
    return counts;
  });
}

void apply_changes(const std::byte* gaps, std::size_t gap_count, const std::byte* values,
                   std::byte* words, std::size_t width) {
  with_word_type(width, [=]<class T>(T) {
    std::size_t next = 0;
    std::size_t value = 0;
    for (std::size_t i = 0; i < gap_count; ++i) {
      const auto gap = static_cast<std::size_t>(gaps[i]);
      next += gap;
      if (gap == kLongGap) continue;
      store(words, next, add(load<T>(values, value++), load<T>(words, next)));
      ++next;
    }
  });
}

void count_missed(const std::byte* bytes, std::size_t size, std::uint8_t low, std::uint8_t high,
                  std::uint32_t* counts) {
  constexpr std::size_t kStep = 256;
  const auto count_each = [=](std::size_t first, std::size_t end) {
    for (std::size_t i = first; i < end; ++i) {
      if (counts[load<std::uint8_t>(bytes, i)] == 0) counts[load<std::uint8_t>(bytes, i)] = 1;
    }
  };
  std::size_t first = 0;
  for (; first + kStep <= size; first += kStep) {
    std::uint8_t farthest = 0;
    for (std::size_t i = 0; i < kStep; ++i) {
      const auto distance = static_cast<std::uint8_t>(load<std::uint8_t>(bytes, first + i) - low);
      farthest = distance > farthest ? distance : farthest;
    }
    if (farthest > high - low) count_each(first, first + kStep);
  }
  count_each(first, size);
}

// The last byte is coded first, into the lowest bits, and a set bit ends the stream.
std::size_t write_codes(const std::byte* bytes, std::size_t size, const PairCodes& codes,
                        std::byte* out, std::size_t room) {
  constexpr std::size_t kMargin = 32;  // More than eight codes and one store take.
  if (room < 2 * kMargin) return 0;
  const std::byte* const last = out + room - (2 * kMargin);
  const std::uint32_t* const pairs = codes.pairs;
  std::byte* next = out;
  std::uint64_t pending = 0;
  unsigned used = 0;
  const auto put = [&](std::uint64_t bits, unsigned length) {  // At most 56 bits.
    pending |= bits << used;
    used += length;
    store(next, 0, pending);
    next += used / 8;
    pending >>= used & ~7U;
    used %= 8;
  };
  for (; size % 8 != 0; --size) {
    const std::uint32_t code = codes.singles[load<std::uint8_t>(bytes, size - 1)];
    put(code >> 8U, code & 0xFFU);
  }
  for (; size > 0; size -= 8) {
    if (next > last) return 0;
    const std::byte* const eight = bytes + size - 8;
    const std::uint64_t a = pairs[load<std::uint16_t>(eight, 3)];
    const std::uint64_t b = pairs[load<std::uint16_t>(eight, 2)];
    const std::uint64_t c = pairs[load<std::uint16_t>(eight, 1)];
    const std::uint64_t d = pairs[load<std::uint16_t>(eight, 0)];
    const std::uint64_t lower = a >> 8U | (b >> 8U) << (a % 64);
    const std::uint64_t upper = c >> 8U | (d >> 8U) << (c % 64);
    const auto length = static_cast<std::uint8_t>(a + b + c + d);
    if (length <= 56) [[likely]] {
      put(lower | upper << ((a + b) % 64), length);
    } else {
      put(lower, static_cast<std::uint8_t>(a + b));
      put(upper, static_cast<std::uint8_t>(c + d));
    }
  }
  put(1, 8 - used);
  return static_cast<std::size_t>(next - out);
}

}  // namespace

constinit const CodecKernel NESTBUF_KERNEL = {split,         merge,        find_changes,
                                              apply_changes, count_missed, write_codes};

}  // namespace nestbuf::detail
// NOLINTEND(*-c-arrays)
