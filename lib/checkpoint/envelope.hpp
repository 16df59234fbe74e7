#pragma once

// The header and footer, which checkpoints and descriptors share.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "checkpoint/checker.hpp"
#include "nestbuf/arena.hpp"
#include "storage/input.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

void write_header(Sink& sink, std::string_view magic);

/// Writes the pieces of the manifest, which starts at `offset`, and the footer.
void write_manifest(Sink& sink, std::string_view magic,
                    std::span<const std::span<const std::byte>> pieces, std::uint64_t offset);

/// Checks the header and footer, copies the manifest into `arena` and checks its digest.
/// Returns a checker over that copy.
[[nodiscard]] Checker read_manifest(const Input& input, std::string_view magic, Arena& arena);

/// Where the first checkpoint ends, in an input that may have several end to end. The size of the
/// whole input if none is seen to end sooner.
[[nodiscard]] std::uint64_t first_checkpoint_size(const Input& input);

}  // namespace nestbuf::detail
