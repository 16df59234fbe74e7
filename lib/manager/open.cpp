// `open` and `load` are here, a layer above the file format, because they take folders too.

#include "manager/open.hpp"

#include <algorithm>

#include "manager/folder.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf {
namespace detail {

std::shared_ptr<const Input> open_unless_folder(const std::filesystem::path& path) {
  try {
    return open_input(path);
  } catch (const IoError& error) {
    if (error.cause() != std::errc::is_a_directory) throw;
    return nullptr;
  }
}

std::shared_ptr<const StepStore> open_folder(const FolderInput& folder, const LoadOptions& options,
                                             OpenParts when) {
  const auto marks_step = [](const std::string& name) {
    return name == kIndexName || (name.starts_with("part-") && name.ends_with(".nestbuf"));
  };
  std::vector<std::string> names = folder.list("");
  for (auto steps = steps_among(names); !steps.empty(); steps = steps_among(names)) {
    const std::string newest = step_name(steps.back());
    try {
      return std::make_shared<const StepStore>(folder.subfolder(newest), options, when);
    } catch (const Error&) {
      names = folder.list("");
      if (std::ranges::count(names, newest) > 0) throw;  // Otherwise the writer has deleted it.
    }
  }
  if (std::ranges::none_of(names, marks_step)) {
    if (std::ranges::count(names, kDcpMetadataName) > 0) {
      CorruptError error(ErrorCode::wrong_format,
                         "this is a checkpoint in PyTorch's own format: read it with "
                         "torch.distributed.checkpoint.FileSystemReader");
      error.set_file(folder.name.native());
      throw CorruptError(error);
    }
    throw IoError(
        folder.name.native(),
        "read a folder with no index.nestbuf and no step named like step-00000100 (any save to "
        "it is incomplete)",
        std::make_error_code(names.empty() && !(folder.is_local && is_present(folder.name))
                                 ? std::errc::no_such_file_or_directory
                                 : std::errc::is_a_directory));
  }
  return std::make_shared<const StepStore>(folder, options, when);
}

std::shared_ptr<const StepStore> open_folder(const std::filesystem::path& folder,
                                             const LoadOptions& options) {
  return open_folder(FolderInput::local(folder), options);
}

}  // namespace detail

Reader open(const std::filesystem::path& file, const LoadOptions& options) {
  auto input = detail::open_unless_folder(file);
  if (input) return detail::open_reader(std::move(input), options);
  return detail::reader_of(detail::open_folder(file, options));
}

Nest<Value> load(const std::filesystem::path& file, const LoadOptions& options) {
  return open(file, options).load();
}

}  // namespace nestbuf
