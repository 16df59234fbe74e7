#pragma once

#include <filesystem>

namespace nestbuf::detail {

/// Makes a file durable, whoever wrote it. For a folder, makes its names durable, where its file
/// system can. Throws `IoError`.
void sync_path(const std::filesystem::path& path);

}  // namespace nestbuf::detail
