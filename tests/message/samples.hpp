#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

#include "nestbuf/nestbuf.hpp"
#include "support/errors.hpp"

namespace nestbuf::test {

using Bytes = std::vector<std::byte>;
using testing::AllOf;

/// `first`, `first + 1` and so on.
inline Tensor counting(Dims dims, float first = 0) {
  Tensor tensor = Tensor::zeros(DType::float32, dims);
  std::iota(tensor.values<float>().begin(), tensor.values<float>().end(), first);
  return tensor;
}

inline Nest<> observation(int step) {
  const auto first = static_cast<float>(step);
  return dict({{"state", dict({{"pos", counting({3}, first)}, {"vel", counting({3}, -first)}})},
               {"reward", 0.5 * step},
               {"done", step % 2 == 1},
               {"info", dict({{"step", step}})}});
}

inline Nest<> sentence(const std::string& text, int tokens) {
  return dict({{"text", text}, {"tokens", counting({tokens, 2})}});
}

inline Schema sentence_schema() {
  return Schema(dict({{"text", ""}, {"tokens", TensorSpec{DType::float32, {{kUnknownDim, 2}}}}}));
}

inline bool is_identical(const Nest<>& a, const Nest<>& b) {
  return structural_equal(a, b, {.check_types = true});
}

}  // namespace nestbuf::test
