#pragma once

// A Huffman code for a plane, in the form that Zstandard's literals take (RFC 8878, section 4.2).

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace nestbuf::detail {

struct HuffmanCode {
  struct Symbol {
    std::uint8_t byte;
    unsigned length;
    std::uint32_t bits;
  };
  std::vector<Symbol> symbols;  ///< By rising byte.
  std::vector<std::byte> description;
};

/// A code for every byte that `plane` has, if those are at least 3 and at most 64.
[[nodiscard]] std::optional<HuffmanCode> huffman_code(std::span<const std::byte> plane);

}  // namespace nestbuf::detail
