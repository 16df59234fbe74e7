#include "convert.hpp"

#include <map>

#include "base.hpp"
#include "calls.hpp"
#include "checkpoint/file_kind.hpp"
#include "checkpoint/stored_source.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "interop/open.hpp"
#include "key_convert.hpp"
#include "package.hpp"
#include "restore/prefixes.hpp"
#include "storage/python_storage.hpp"

namespace nestbuf::python::checkpoint {
namespace {

const char* foreign_kind(const detail::Input& input) {
  switch (detail::file_kind(input)) {
    case detail::FileKind::zip: return "zip";
    case detail::FileKind::pickle: return "pickle";
    case detail::FileKind::npy: return "npy";
    case detail::FileKind::json: return "json";
    default: return nullptr;
  }
}

// The command tells damage from other trouble by the core's errors. Call it with the GIL.
template <class Call>
auto with_core_errors(const std::string& file, const Call& call) {
  return detail::with_file(file, [&] {
    try {
      return call();
    } catch (const nb::python_error& error) {
      const Package& package = Package::get();
      if (error.matches(PyExc_OSError) && !error.value().attr("errno").is_none()) {
        const nb::object name = error.value().attr("filename");
        const nb::object path = nb::module_::import_("os").attr("fsencode")(
            name.is_none() ? nb::bytes(file.c_str()) : name);
        throw IoError(
            nb::cast<nb::bytes>(path).c_str(), "read",
            std::error_code(nb::cast<int>(error.value().attr("errno")), std::generic_category()));
      }
      if (!error.matches(package.error)) throw;
      const std::string reason = detail::printable(to_utf8(error.value().attr("reason")));
      if (error.matches(package.wrong_format_error)) {
        throw CorruptError(ErrorCode::wrong_format, reason);
      }
      if (error.matches(package.corrupt_error)) throw CorruptError(reason);
      if (error.matches(package.unsupported_error)) {
        throw UsageError(ErrorCode::unsupported, reason);
      }
      throw UsageError(reason);
    }
  });
}

// Elements that Python fetches from `file`. It borrows `source`.
class ForeignElements final : public TensorSource {
 public:
  ForeignElements(const TensorSource& source, std::string file)
      : source_(source), file_(std::move(file)) {}

  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    const nb::gil_scoped_acquire gil;
    with_core_errors(file_, [&] { source_.read(offset, out); });
  }

 private:
  const TensorSource& source_;
  std::string file_;
};

// Has the deferred tensors throw the core's errors. Those that were tied stay so.
void translate_errors(Nest<Value>& state, const std::string& file, Arena& arena) {
  std::map<const TensorSource*, const Tensor*> translated;
  for (Value& leaf : state.leaves()) {
    if (!leaf.is_tensor() || leaf.as_tensor().source() == nullptr) continue;
    const Tensor& tensor = leaf.as_tensor();
    const Tensor*& known = translated[tensor.source()];
    if (known == nullptr) {
      known = &arena.make<Tensor>(std::make_shared<ForeignElements>(*tensor.source(), file),
                                  tensor.dtype(), tensor.dims());
    }
    leaf = Value(*known).with_type(arena.make<LeafType>(leaf.type()));
  }
}

nb::list convert_file(nb::handle source, nb::handle target, nb::handle subtree, bool lossy,
                      bool replace, bool compress, std::uint64_t max_shard_size, nb::handle base,
                      nb::handle progress) {
  const detail::Location in = to_location(source);
  const detail::Location out = to_location(target);
  ExportOptions options = {.lossy = lossy,
                           .progress = interruptible(progress),
                           .replace = replace,
                           .compress = compress};
  if (max_shard_size != 0) options.max_shard_size = max_shard_size;
  const Path path = to_path(subtree);
  const LoadOptions reading = {.base = to_base(base, {})};
  ForeignFiles foreign;
  const std::vector<std::string> losses = unlocked([&] {
    std::optional<Document> document = foreign.read(in, path);
    std::string warning;
    const auto deferral = detail::deferral_for(path, detail::Deferral::outline);
    if (!document) document = detail::import_any(in, reading, {}, deferral, &warning);
    document->state = detail::with_file(
        in.label(), [&] { return detail::select_by_prefix(document->state, path); });
    std::vector<std::string> lines = detail::export_any(out, *document, options);
    if (!warning.empty()) lines.push_back(warning);
    if (reading.base && !detail::is_delta(document->state.leaves())) {
      lines.emplace_back("the source is no delta, so the base was not used; `save` makes one");
    }
    return lines;
  });
  nb::list lines;
  for (const std::string& loss : losses) lines.append(from_utf8(loss));
  return lines;
}

}  // namespace

detail::Location locate_argument(const std::string& name) {
  const nb::gil_scoped_acquire gil;
  return with_core_errors(
      "", [&] { return to_location(Package::get().locate_argument(nb::bytes(name.c_str()))); });
}

std::optional<Document> ForeignFiles::read(const detail::Location& place, const Path& subtree) {
  if (std::error_code ignored;
      place.storage->is_local() && !std::filesystem::is_regular_file(place.path, ignored)) {
    return std::nullopt;
  }
  const auto input = place.open();
  if (!input) return std::nullopt;
  const std::string file = place.label();
  const char* const kind = foreign_kind(*input);
  if (kind == nullptr) return std::nullopt;
  const nb::gil_scoped_acquire gil;
  return with_core_errors(file, [&]() -> std::optional<Document> {
    const nb::object contents =
        Package::get().read_foreign_file(from_location(place), kind, from_path(subtree));
    if (contents.is_none()) return std::nullopt;
    const nb::object encode = contents.attr("encode");
    values::Converted& converted =
        states_.emplace_back(contents.attr("state"), values::Options{.encode = encode});
    converted.note_shared_memory();
    Document document = {.state = converted.nest(),
                         .file_size = nb::cast<std::uint64_t>(contents.attr("file_size"))};
    translate_errors(document.state, file, converted.scratch());
    for (const auto [key, value] : nb::cast<nb::dict>(contents.attr("metadata"))) {
      document.metadata.emplace(to_utf8(key), to_utf8(value));
    }
    return document;
  });
}

void bind_convert(nb::module_& module) {
  module.def("convert", convert_file, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none());
}

}  // namespace nestbuf::python::checkpoint
