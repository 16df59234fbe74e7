#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "checkpoint/payloads.hpp"

namespace nestbuf::detail {

/// Turns the leaves of a validated manifest into values that live as long as `arena`.
/// What several leaves share in the file, they share in memory.
class LeafDecoder {
 public:
  /// `tensors` has one for each of `payloads`, which are all that the leaves refer to.
  LeafDecoder(const Archive& archive, PayloadIds payloads, std::span<const Tensor> tensors,
              Arena& arena);

  [[nodiscard]] Value decode(const StoredLeaf& leaf) {
    const bool is_word = leaf.kind == ValueKind::integer || leaf.kind == ValueKind::floating;
    return typed(is_word ? ValueAccess::make(leaf.kind, leaf.data, nullptr) : decode_data(leaf),
                 leaf);
  }

  /// `value`, with the type of `leaf`.
  [[nodiscard]] Value typed(const Value& value, const StoredLeaf& leaf) {
    return leaf.type == 0 ? value : value.with_type(type(leaf.type));
  }

  /// Gives their notes to decoded `values`, which are the file's leaves from `first_leaf` on.
  void add_notes(std::span<Value> values, std::size_t first_leaf);

 private:
  [[nodiscard]] Value decode_data(const StoredLeaf& leaf);
  [[nodiscard]] Value decode_text(const StoredLeaf& leaf);
  [[nodiscard]] const TensorSpec& spec(const StoredLeaf& leaf);
  [[nodiscard]] const LeafType& type(std::uint32_t number);

  const Manifest* manifest_;
  PayloadIds payloads_;
  std::span<const Tensor> tensors_;
  Arena* arena_;
  std::shared_ptr<const Arena> manifest_owner_;
  std::map<std::uint32_t, const LeafType*> types_;
  std::map<std::uint64_t, const TensorSpec*> specs_;
};

}  // namespace nestbuf::detail
