#include "codec/huffman_code.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <queue>
#include <utility>

#include "codec/kernel.hpp"

namespace nestbuf::detail {
namespace {

constexpr unsigned kLongestCode = 11;

using ByteCounts = std::array<std::uint32_t, 256>;

// Counts a sixteenth of the plane, and then gives a count to each byte that this missed.
ByteCounts estimate_counts(std::span<const std::byte> plane) {
  ByteCounts counts{};
  for (std::size_t at = 0; at + 32 <= plane.size(); at += 520) {
    for (const std::byte byte : plane.subspan(at, 32)) ++counts[static_cast<std::size_t>(byte)];
  }
  auto low = static_cast<std::size_t>(std::ranges::max_element(counts) - counts.begin());
  std::size_t high = low;
  while (low > 0 && counts[low - 1] != 0) --low;
  while (high < 255 && counts[high + 1] != 0) ++high;
  best_codec_kernel().count_missed(plane.data(), plane.size(), static_cast<std::uint8_t>(low),
                                   static_cast<std::uint8_t>(high), counts.data());
  return counts;
}

// Huffman's algorithm, with no count below `least`. Returns the longest length.
unsigned set_lengths(std::span<HuffmanCode::Symbol> symbols, const ByteCounts& counts,
                     std::uint32_t least) {
  using Tree = std::pair<std::uint64_t, std::uint64_t>;  // A count, and a bit for each symbol.
  std::priority_queue<Tree, std::vector<Tree>, std::greater<>> trees;
  for (std::size_t i = 0; i < symbols.size(); ++i) {
    symbols[i].length = 0;
    trees.emplace(std::max(counts[symbols[i].byte], least), std::uint64_t{1} << i);
  }
  while (trees.size() > 1) {
    const Tree first = trees.top();
    trees.pop();
    const Tree both = {first.first + trees.top().first, first.second | trees.top().second};
    trees.pop();
    trees.push(both);
    for (std::uint64_t rest = both.second; rest != 0; rest &= rest - 1) {
      ++symbols[static_cast<std::size_t>(std::countr_zero(rest))].length;
    }
  }
  return std::ranges::max(symbols, {}, &HuffmanCode::Symbol::length).length;
}

struct BitWriter {
  std::vector<std::byte> bytes;
  unsigned used = 0;

  void put(unsigned value, unsigned count) {
    for (unsigned i = 0; i < count; ++i, ++used) {
      if (used % 8 == 0) bytes.emplace_back();
      bytes.back() |= static_cast<std::byte>((value >> i & 1U) << (used % 8));
    }
  }
};

// Weights are coded with FSE, by a fixed table of 32 states: 21 for the weight 0, and one for each
// other. These bytes declare that table.
constexpr std::array<std::uint8_t, 5> kWeightTable = {0x60, 0x25, 0x49, 0x92, 0x74};

struct WeightState {
  unsigned weight;
  unsigned bit_count;  // The next state is `first_next` plus this many bits of the stream.
  unsigned first_next;
};

constexpr auto kWeightStates = [] {
  std::array<WeightState, 32> states{};
  for (unsigned i = 21; i < 32; ++i) states[i * 23 % 32].weight = i - 20;
  unsigned zeros = 21;
  for (WeightState& state : states) {
    const unsigned rank = state.weight == 0 ? zeros++ : 1;
    state.bit_count = 5 + static_cast<unsigned>(std::countl_zero(rank)) - 31;
    state.first_next = (rank << state.bit_count) - 32;
  }
  return states;
}();

// A decoder reads the stream from its end, with two states that take turns.
std::vector<std::byte> describe_weights(std::span<const unsigned> weights) {
  BitWriter out;
  out.put(0, 8);  // For the size.
  for (const std::uint8_t byte : kWeightTable) out.put(byte, 8);
  std::array<unsigned, 2> states{};
  for (std::size_t i = weights.size(); i-- > 0;) {
    const bool is_last = i + 2 >= weights.size();
    unsigned& next = states[i % 2];
    // The first state of a weight reads at least one bit, and running out of bits marks the end.
    const auto* state = std::ranges::find_if(kWeightStates, [&](const WeightState& s) {
      return s.weight == weights[i] && (is_last || (next - s.first_next) >> s.bit_count == 0);
    });
    if (!is_last) out.put(next - state->first_next, state->bit_count);
    next = static_cast<unsigned>(state - kWeightStates.data());
  }
  out.put(states[1], 5);
  out.put(states[0], 5);
  out.put(1, 1);
  out.bytes[0] = static_cast<std::byte>(out.bytes.size() - 1);
  return out.bytes;
}

}  // namespace

std::optional<HuffmanCode> huffman_code(std::span<const std::byte> plane) {
  const ByteCounts counts = estimate_counts(plane);
  HuffmanCode code;
  for (std::size_t byte = 0; byte < counts.size(); ++byte) {
    if (counts[byte] != 0) code.symbols.push_back({static_cast<std::uint8_t>(byte), 0, 0});
  }
  if (code.symbols.size() < 3 || code.symbols.size() > 64) return std::nullopt;

  // Raising the rarest counts shortens the longest codes.
  std::uint32_t least = (std::accumulate(counts.begin(), counts.end(), 0U) >> 12U) + 1;
  unsigned longest = set_lengths(code.symbols, counts, least);
  while (longest > kLongestCode) longest = set_lengths(code.symbols, counts, least *= 2);

  std::vector<unsigned> weights(code.symbols.back().byte + 1U);
  std::uint32_t bits = 0;
  for (unsigned length = longest; length > 0; --length, bits /= 2) {
    for (HuffmanCode::Symbol& symbol : code.symbols) {
      if (symbol.length != length) continue;
      symbol.bits = bits++;
      weights[symbol.byte] = longest + 1 - length;
    }
  }
  weights.pop_back();  // The others imply it.
  code.description = describe_weights(weights);
  return code;
}

}  // namespace nestbuf::detail
