#pragma once

// The rules of docs/format.md, for arrays that are known only to lie in the manifest, aligned.
// Each pass is linear and not recursive. After them, no accessor can go out of bounds.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "checkpoint/checker.hpp"
#include "checkpoint/format.hpp"
#include "nestbuf/limits.hpp"

namespace nestbuf::detail {

/// Validates texts, and remembers what each has been checked as, since many items may share one.
class TextChecker {
 public:
  TextChecker(const Texts& texts, const Checker& check);

  /// The text that `item` refers to.
  [[nodiscard]] std::string_view get(std::uint64_t id, const void* item) const {
    check_(id < texts_.ends.size(), item, "a text's number is out of range");
    return texts_[id];
  }
  void check_name(std::uint64_t id, const void* item);
  void check_key(std::uint64_t id, const void* item);
  void check_scalar(ValueKind kind, std::uint64_t id, const void* item);

 private:
  bool is_new(std::uint64_t id, unsigned role);

  Texts texts_;
  Checker check_;
  std::vector<std::uint16_t> roles_;  // For each text, a bit for each role.
};

/// Throws `LimitError` too.
void validate_table(const Table& table, const Limits& limits, const Checker& check);

/// Returns the size in bytes of a tensor of each shape that a payload has. Throws `LimitError` too.
[[nodiscard]] std::vector<std::uint64_t> validate_manifest(const Manifest& manifest,
                                                           std::size_t leaf_count,
                                                           const Limits& limits,
                                                           const Checker& check);

}  // namespace nestbuf::detail
