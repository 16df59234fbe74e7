#pragma once

// The parts that the `index` target reads, and indexes over them.

#include <algorithm>
#include <vector>

#include "manager/index.hpp"
#include "nestbuf/builder.hpp"
#include "nestbuf/literal.hpp"
#include "support/random.hpp"

namespace nestbuf::fuzz {

using Numbers = std::vector<std::int64_t>;

inline constexpr std::size_t kStepParts = 4;

/// All of up to 3 dims from 1 to 3, so that a changed slice often finds a tensor, and an empty one.
inline const std::vector<Numbers>& part_shapes() {
  static const std::vector<Numbers> kShapes = [] {
    std::vector<Numbers> shapes(1);
    for (std::size_t i = 0; shapes[i].size() < 3; ++i) {
      for (std::int64_t dim = 1; dim <= 3; ++dim) {
        shapes.push_back(shapes[i]);
        shapes.back().push_back(dim);
      }
    }
    shapes.push_back({0, 2});
    return shapes;
  }();
  return kShapes;
}

/// Each holds a tensor of every shape, then the first of them again, and then a leaf that is none.
inline const std::vector<std::vector<std::byte>>& step_parts() {
  static const auto kParts = [] {
    std::vector<std::vector<std::byte>> parts;
    for (std::int16_t next = 0; parts.size() < kStepParts;) {
      Builder<> part;
      part.begin_list();
      std::vector<Tensor> tensors;
      for (const Numbers& dims : part_shapes()) {
        tensors.push_back(Tensor::zeros(DType::int16, dims));
        for (std::int16_t& element : tensors.back().values<std::int16_t>()) element = next++;
        part.add(tensors.back());
      }
      parts.push_back(dumps(part.add(tensors.front()).add(7).end().finish()));
    }
    return parts;
  }();
  return kParts;
}

/// The index of a valid step, with a sharded tensor beside whatever of `rest` is no tensor.
inline std::vector<std::byte> random_index(test::Random& random, const Nest<Value>& rest,
                                           const Metadata& metadata) {
  const std::vector<Numbers>& shapes = part_shapes();
  const Numbers& whole = shapes[random.below(shapes.size())];
  struct Cut {
    Numbers offsets;
    Numbers dims;
  };
  std::vector<Cut> cuts = {{Numbers(whole.size()), whole}};
  for (std::size_t tries = 1; tries < kStepParts && !whole.empty() && whole[0] > 0; ++tries) {
    Cut& cut = cuts[random.below(cuts.size())];
    const std::size_t axis = random.below(whole.size());
    if (cut.dims[axis] == 1) continue;
    Cut piece = cut;
    piece.offsets[axis] += --cut.dims[axis];
    piece.dims[axis] = 1;
    cuts.push_back(piece);
  }
  detail::StepIndex index;
  for (std::size_t part = 0; part < cuts.size(); ++part) {
    const auto shape = std::ranges::find(shapes, cuts[part].dims) - shapes.begin();
    index.add_slice(
        {0, part, static_cast<std::size_t>(shape), cuts[part].offsets, cuts[part].dims});
  }
  index.add_whole(2, 1, 0, {});
  if (random.below(2) == 0) index.ties.emplace(1, 0);
  for (const auto& part : step_parts()) {
    index.parts.push_back(detail::manifest_digest(*detail::memory_input(part)));
  }
  const TensorSpec spec = {DType::int16, whole};
  index.state = dict({{"a", spec},
                      {"b", spec},
                      {"c", TensorSpec{DType::int16, Numbers()}},
                      {"d", detail::without_tensors(rest)}});
  index.token = random.below(2) * 0xABC;
  index.metadata = metadata;
  SaveOptions options;
  const Nest<Value> root = detail::index_file(index, options);
  return detail::dumps(root, options);
}

}  // namespace nestbuf::fuzz
