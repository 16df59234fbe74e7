#pragma once

// The base of every delta that is fuzzed. It follows from the delta, so an input is one file.

#include <cstddef>
#include <span>

#include "nestbuf/nest.hpp"

namespace nestbuf::fuzz {

inline void fill_with_pattern(std::span<std::byte> bytes) {
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i * i / 7);
}

/// Larger tensors would only slow the fuzzer down.
inline constexpr std::size_t kLargestPattern = 1 << 16;

/// Has the pattern in place of each of the state's tensors.
inline Nest<Value> pattern_base(const Nest<Value>& state) {
  Tensor tensor;
  return detail::generate_nest<Value>(state, [&](std::size_t i) {
    const Value& leaf = state.leaves()[i];
    if (!leaf.is_tensor() || leaf.as_tensor().byte_size() > kLargestPattern) return Value();
    tensor = Tensor::zeros(leaf.as_tensor().dtype(), leaf.as_tensor().dims());
    fill_with_pattern(tensor.values<std::byte>());
    return Value(tensor);
  });
}

}  // namespace nestbuf::fuzz
