#include <tuple>

#include "checkpoint/file_kind.hpp"
#include "core/describe.hpp"
#include "interop/formats.hpp"
#include "interop/importer.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"
#include "manager/open.hpp"
#include "nestbuf/interop.hpp"
#include "nestbuf/reader.hpp"
#include "storage/file_system.hpp"

namespace nestbuf {
namespace detail {
namespace {

std::optional<FileFormat> format_of_content(const Input& input) {
  switch (file_kind(input)) {
    case FileKind::nestbuf: return FileFormat::nestbuf;
    case FileKind::safetensors: return FileFormat::safetensors;
    case FileKind::json: return FileFormat::json;
    default: return std::nullopt;
  }
}

// Name and content must agree: a failed download may leave a JSON error under a model's name.
FileFormat detect_format(const std::filesystem::path& file, const Input& input) {
  const auto named = format_of_name(file);
  const auto found = format_of_content(input);
  if (!named && !found) throw_wrong_kind(input, "a .nestbuf, safetensors or JSON file");
  if (!named) return *found;
  if (found && *found != (*named == FileFormat::safetensors_index ? FileFormat::json : *named)) {
    const std::string actual(format_name(*found));
    throw CorruptError(
        ErrorCode::wrong_format,
        "this is not a " + std::string(format_name(*named)) + " file but a " + actual +
            " file; if that is meant, rename it, or give the command --from " + actual);
  }
  return *named;
}

// Changes when the file is replaced.
std::tuple<ino_t, time_t, long> version_of(const std::filesystem::path& file) {
  struct stat status{};
  retry([&] { return file_system().stat(file.c_str(), &status); });
  return {status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

[[noreturn]] void throw_other_shards(const Nest<Value>& index) {
  const auto names = shard_names(index);
  throw UsageError(
      ErrorCode::unsupported,
      "this is an index of shards that are not safetensors" +
          (names.empty() ? "" : ", such as " + describe(KeyView(*names.begin()))) +
          ", and holds no weights itself; the Python package's `nestbuf convert` reads PyTorch's "
          "shards, others must be saved as safetensors first, and --from json reads the bare "
          "index");
}

Document import_any(const std::filesystem::path& file, const LoadOptions& options,
                    std::optional<FileFormat> given) {
  const auto version = version_of(file);
  const bool may_be_step = !given || given == FileFormat::nestbuf;
  const auto input = may_be_step ? open_unless_folder(file) : open_input(file);
  if (!input) {
    const auto step = open_folder(file, options);
    return {reader_of(step).deferred(), step->metadata(), FileFormat::nestbuf, step->file_size()};
  }
  const FileFormat format = given ? *given : detect_format(file, *input);
  if (format == FileFormat::safetensors) return import_safetensors(input, options.limits);
  if (format == FileFormat::nestbuf) {
    const Reader reader = open(file, options);
    return {reader.deferred(), reader.metadata(), format, input->size()};
  }
  const Nest<Value> json = import_json(*input, options.limits);
  if (format == FileFormat::json && (given || !lists_shards(json))) {
    if (!given && lists_other_shards(json, file.filename().native())) throw_other_shards(json);
    return {json, {}, format, input->size()};
  }
  const auto open_shard = [&](const std::string& name) {
    return open_input(file.parent_path() / name);
  };
  Document document =
      importing(input->name(), [&] { return import_shards(json, open_shard, options.limits); });
  // An export gives its shards the names of the old ones, so these might be some of each.
  if (version_of(file) != version) {
    throw IoError(file, "read it, as an export replaced it meanwhile",
                  std::make_error_code(std::errc::resource_unavailable_try_again));
  }
  document.file_size += input->size();
  return document;
}

}  // namespace
}  // namespace detail

Document import_file(const std::filesystem::path& file, const LoadOptions& options,
                     std::optional<FileFormat> format) {
  return detail::with_file(file, [&] { return detail::import_any(file, options, format); });
}

}  // namespace nestbuf
