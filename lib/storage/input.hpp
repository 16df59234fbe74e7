#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "nestbuf/storage.hpp"

namespace nestbuf::detail {

using nestbuf::Input;
using nestbuf::memory_input;

/// Throws `IoError`, also for what is not a regular file.
[[nodiscard]] std::shared_ptr<const Input> open_input(const std::filesystem::path& file);

/// The bytes from `offset` on, which is in bounds, without a copy. Null unless the input is in
/// memory: a file is never mapped for this, since cutting it off would then kill the process.
[[nodiscard]] std::shared_ptr<const std::byte> window_of(const Input& input, std::uint64_t offset);

/// A hint that these bytes will be read soon. Only a file takes it.
void read_ahead(const Input& input, std::uint64_t offset, std::uint64_t size);

/// `memory_input`, for memory that passes for its own mapping: `Reader::mapped` gives views of it.
[[nodiscard]] std::shared_ptr<const Input> shared_input(std::span<std::byte> bytes,
                                                        std::shared_ptr<const void> owner);

/// A new copy-on-write mapping of the whole. Null if there is no file. Throws `IoError`.
[[nodiscard]] std::shared_ptr<std::byte> mapping_of(const Input& input);

/// Appends a range, or lengthens the last one if this goes on from it in the input and in memory.
inline void add_range(std::vector<Input::Range>& ranges, const Input::Range& next) {
  if (!ranges.empty()) {
    auto& [offset, out] = ranges.back();
    if (offset + out.size() == next.offset && out.data() + out.size() == next.out.data()) {
      out = {out.data(), out.size() + next.out.size()};
      return;
    }
  }
  ranges.push_back(next);
}

}  // namespace nestbuf::detail
