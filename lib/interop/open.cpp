#include "interop/open.hpp"

#include <algorithm>
#include <tuple>

#include "checkpoint/archive.hpp"
#include "checkpoint/file_kind.hpp"
#include "checkpoint/streams.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "interop/checked_files.hpp"
#include "interop/formats.hpp"
#include "interop/imported_store.hpp"
#include "interop/importer.hpp"
#include "interop/json.hpp"
#include "interop/model_folder.hpp"
#include "interop/safetensors.hpp"
#include "manager/open.hpp"
#include "nestbuf/interop.hpp"
#include "storage/file_system.hpp"

namespace nestbuf {
namespace detail {
namespace {

// What a name holds. Our own format has a reader, and then the document has no state yet.
struct Contents {
  Document document;
  std::optional<Reader> reader = std::nullopt;
  std::string warning = {};
  std::optional<CheckedFiles> checked = std::nullopt;  // If the document's folder has checksums.
};

// Not with nested braces: GCC 12 destroys the inner members twice if a later initializer throws.
Contents contents_of(Reader reader, std::uint64_t file_size, std::string warning = {}) {
  Contents contents;
  contents.document.file_size = file_size;
  contents.reader = std::move(reader);
  contents.warning = std::move(warning);
  return contents;
}

// How the caller wants a file's format to be chosen, and its tensors to be deferred.
struct Choice {
  std::optional<FileFormat> given;
  // A checkpoint may have been saved under any name, so `open` expects one. The command looks at
  // files of all kinds, and expects what their names say.
  bool expects_checkpoint;
  Deferral deferral = Deferral::tensors;
};

std::optional<FileFormat> format_of_content(const Input& input) {
  switch (file_kind(input)) {
    case FileKind::nestbuf: return FileFormat::nestbuf;
    case FileKind::safetensors: return FileFormat::safetensors;
    case FileKind::json: return FileFormat::json;
    default: return std::nullopt;
  }
}

// Name and content must agree: a failed download may leave a JSON error under a model's name.
FileFormat choose_format(std::optional<FileFormat> named, const Input& input,
                         const Choice& choice) {
  if (choice.given) return *choice.given;
  const auto found = format_of_content(input);
  if (choice.expects_checkpoint && found == FileFormat::nestbuf) return *found;
  if (!named) {
    if (choice.expects_checkpoint && found != FileFormat::safetensors) return FileFormat::nestbuf;
    if (!found) throw_wrong_kind(input, "a .nestbuf, safetensors or JSON file");
    return *found;
  }
  if (found && *found != (*named == FileFormat::safetensors_index ? FileFormat::json : *named)) {
    const std::string actual(format_name(*found));
    throw CorruptError(
        ErrorCode::wrong_format,
        "this is not a " + std::string(format_name(*named)) + " file but a " + actual +
            " file; if that is meant, rename it, or give the command --from " + actual);
  }
  return *named;
}

// Changes when a local file is replaced.
std::tuple<ino_t, time_t, long> version_of(const Location& file) {
  struct stat status{};
  if (file.storage->is_local()) {
    retry([&] { return file_system().stat(file.path.c_str(), &status); });
  }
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

ShardOpener shards_in(const Location& folder) {
  return [folder](const std::string& name) { return (folder / name).open_existing(); };
}

// Plain JSON, or an index and its shards. The file is opened anew, after its version is noted.
Document read_json(const Location& file, FileFormat format, bool is_given, const Limits& limits) {
  const auto version = version_of(file);
  const auto input = file.open_existing();
  const Nest<Value> json = import_json(*input, limits);
  if (format == FileFormat::json && (is_given || !lists_shards(json))) {
    if (!is_given && lists_other_shards(json, file.name())) throw_other_shards(json);
    return {json, {}, format, input->size()};
  }
  Document document = importing(
      input->name(), [&] { return import_shards(json, shards_in(file.parent()), limits); });
  // An export gives its shards the names of the old ones, so these might be some of each.
  if (version_of(file) != version) {
    throw IoError(file.label(), "read it, as an export replaced it meanwhile",
                  std::make_error_code(std::errc::resource_unavailable_try_again));
  }
  document.file_size += input->size();
  return document;
}

// `format` is one whose files stand alone.
Contents read_input(const std::shared_ptr<const Input>& input, FileFormat format,
                    const LoadOptions& options, Deferral deferral = Deferral::tensors) {
  if (format == FileFormat::safetensors)
    return {import_safetensors(input, options.limits, deferral)};
  return contents_of(open_reader(input, options, deferral), input->size());
}

// Most files are checkpoints, and trying that first spares them the read that tells formats apart.
std::optional<Contents> try_checkpoint(const std::shared_ptr<const Input>& input,
                                       const LoadOptions& options) {
  try {
    return read_input(input, FileFormat::nestbuf, options);
  } catch (const CorruptError&) {
    if (format_of_content(*input).value_or(FileFormat::nestbuf) == FileFormat::nestbuf) throw;
    return std::nullopt;
  }
}

Contents read_file(const Location& file, const std::shared_ptr<const Input>& input,
                   const Choice& choice, const LoadOptions& options) {
  return with_file(input->name(), [&]() -> Contents {
    const auto named = format_of_name(file.label());
    if (choice.expects_checkpoint && named.value_or(FileFormat::nestbuf) == FileFormat::nestbuf) {
      if (auto contents = try_checkpoint(input, options)) return std::move(*contents);
    }
    const FileFormat format = choose_format(named, *input, choice);
    if (format == FileFormat::json || format == FileFormat::safetensors_index) {
      return {read_json(file, format, choice.given.has_value(), options.limits)};
    }
    return read_input(input, format, options, choice.deferral);
  });
}

Contents read_folder(const Location& folder, const std::vector<std::string>& names,
                     const Choice& choice, const LoadOptions& options) {
  const bool has_steps = std::ranges::any_of(names, [](const std::string& name) {
    return name == kIndexName || token_of_part(name) || parse_step_name(name);
  });
  const bool is_model = choice.given ? choice.given != FileFormat::nestbuf : !has_steps;
  const std::vector<std::string> files = is_model ? model_in(names) : std::vector<std::string>();
  if (files.size() > 1) {
    return {importing(folder.label(),
                      [&] { return join_shards(files, shards_in(folder), options.limits); })};
  }
  if (files.size() == 1) {
    const Location file = folder / files.front();
    return read_file(file, file.open_existing(), {std::nullopt, false, choice.deferral}, options);
  }
  const auto step = open_folder(folder, options);
  return contents_of(reader_of(step), step->file_size(), step->warning());
}

// The model among the files that have checksums. A file that was added later has no say.
Contents read_checked_folder(const Location& folder, const LoadOptions& options) {
  CheckedFiles files(folder, options);
  std::vector<std::string> names = files.names();
  std::erase_if(names, [](const std::string& name) { return std::ranges::count(name, '/') != 0; });
  if (model_in(names).empty()) throw UsageError("the folder holds no model: name one of its files");
  Contents contents =
      read_folder(files.checked_folder(), names, {FileFormat::safetensors, false}, options);
  contents.checked = std::move(files);
  return contents;
}

Contents read_any(const Location& place, const Choice& choice, const LoadOptions& options) {
  return with_file(place.label(), [&] {
    std::shared_ptr<const Input> input;
    bool is_folder = false;
    try {
      input = place.open();
    } catch (const IoError& error) {
      is_folder = error.cause() == std::errc::is_a_directory;
      if (!is_folder || choice.given == FileFormat::json) throw;
    }
    if (input) return read_file(place, input, choice, options);
    // A bucket has no folders, only names that start alike.
    const bool may_be_folder = is_folder || !place.storage->is_local();
    const auto names = may_be_folder ? place.list() : std::vector<std::string>();
    if (!is_folder && names.empty()) place.throw_missing();
    if (std::ranges::count(names, kChecksumsName) != 0) return read_checked_folder(place, options);
    return read_folder(place, names, choice, options);
  });
}

void tell(const std::string& text, std::string* warning) {
  if (warning != nullptr) {
    *warning = text;
  } else if (!text.empty()) {
    print_warning(text);
  }
}

Reader reader_for(Contents contents, std::string name, const LoadOptions& options) {
  if (contents.reader) return std::move(*contents.reader);
  const auto store = imported_store(std::move(contents.document), std::move(name), options);
  return reader_of(contents.checked ? contents.checked->around(store) : store);
}

}  // namespace

Reader open_any(const Location& place, const LoadOptions& options, std::string* warning) {
  Contents contents = read_any(place, {std::nullopt, true}, options);
  tell(contents.warning, warning);
  return reader_for(std::move(contents), place.label(), options);
}

Reader open_any(const std::shared_ptr<const Input>& input, const LoadOptions& options) {
  std::optional<Contents> contents = try_checkpoint(input, options);
  if (!contents) contents = read_input(input, choose_format({}, *input, {{}, true}), options);
  return reader_for(std::move(*contents), input->name(), options);
}

Document import_any(const Location& place, const LoadOptions& options,
                    std::optional<FileFormat> format, Deferral deferral, std::string* warning) {
  auto [document, reader, text, checked] = read_any(place, {format, false, deferral}, options);
  tell(text, warning);
  if (!reader) return document;
  return {reader->deferred(), reader->metadata(), document.format, document.file_size};
}

}  // namespace detail

Reader open(const std::filesystem::path& file, const LoadOptions& options) {
  return detail::open_any(detail::Location::local(file), options);
}

Reader open(std::shared_ptr<Storage> storage, std::string path, const LoadOptions& options) {
  return detail::open_any(detail::Location::in(std::move(storage), std::move(path)), options);
}

Nest<Value> load(const std::filesystem::path& file, const LoadOptions& options) {
  return open(file, options).load();
}

Nest<Value> load(std::shared_ptr<Storage> storage, std::string path, const LoadOptions& options) {
  return open(std::move(storage), std::move(path), options).load();
}

Nest<Value> load(std::istream& in, const LoadOptions& options) {
  return detail::open_any(detail::stream_input(in), options).load();
}

Document import_file(const std::filesystem::path& file, const LoadOptions& options,
                     std::optional<FileFormat> format) {
  return detail::import_any(detail::Location::local(file), options, format);
}

}  // namespace nestbuf
