#pragma once

// A step that several processes write: each a part, and then one of them the index.

#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "manager/folder_input.hpp"
#include "manager/index.hpp"
#include "storage/sink.hpp"

namespace nestbuf::detail {

/// Stores a nest as a file of the step, whole or not at all. Returns its `manifest_digest`.
using PutFile =
    std::function<Digest(const std::string& name, View<const Value>, const SaveOptions&)>;

/// Into a folder on disk, which it creates.
[[nodiscard]] PutFile put_into(const std::filesystem::path& folder);

/// Writes a `.nestbuf` file, and returns its `manifest_digest`.
[[nodiscard]] Digest write_stream(Sink& sink, View<const Value> state, const SaveOptions& options);

/// Throws `UsageError` if parts written to this folder would spoil a step, or be hidden by one.
void expect_no_step(const FolderInput& folder);

/// The newest step of a run that has an index. Adds to `warnings` a line for each newer step, which
/// a sharded save that died leaves behind, and for each checkpoint that is not named as a step.
[[nodiscard]] std::optional<std::uint64_t> newest_committed(const FolderInput& run,
                                                            std::vector<std::string>& warnings);

/// Throws `UsageError` unless the folder has these parts, as one that all ranks share does.
void expect_parts(const FolderInput& folder, std::span<const Digest> parts);

/// Completes a step whose parts are written.
///
/// At its `sharded` leaves `state` has specs of the tensors in the parts, and `index` has their
/// `parts`, `ties` and `slices`, the last in any order. Tensors in `state` itself go into one more
/// part. Throws `UsageError`, and writes no index, if the slices do not make up the tensors.
void commit_step(const PutFile& put, View<const Value> state, std::span<const std::size_t> sharded,
                 StepIndex index, SaveOptions options);

}  // namespace nestbuf::detail
