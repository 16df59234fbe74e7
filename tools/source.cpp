#include "source.hpp"

#include "console.hpp"
#include "core/describe.hpp"
#include "interop/formats.hpp"
#include "interop/open.hpp"
#include "logs.hpp"
#include "restore/prefixes.hpp"

namespace nestbuf::command {

std::string_view Opened::format_name() const noexcept {
  if (is_log) return "nestbuf log";
  return is_foreign ? "NumPy or PyTorch" : detail::format_name(format);
}

std::vector<std::string> names_in(const detail::Location& place) {
  std::error_code ignored;
  const bool is_folder = place.storage->is_local()
                             ? std::filesystem::is_directory(place.path, ignored)
                             : place.open() == nullptr;
  return is_folder ? place.list() : std::vector<std::string>();
}

LoadOptions Source::with_base(const Host& host) const {
  Source whole;
  whole.options = options;
  for (const std::string& base : bases) whole.options.base = whole.open(base, host).state;
  return whole.options;
}

Opened Source::open(const std::string& file, const Host& host, detail::Deferral deferral) const {
  const Path keys = parse_path(path);
  if (is_log(file, *this)) {
    OpenLog log(file, LogMode::read, options.limits);
    return read_record(log, keys);
  }
  const detail::Location place = host.locate(file);
  const auto foreign = host.read_foreign && !format ? host.read_foreign(place, keys) : std::nullopt;
  std::string warning;
  Document document = foreign ? *foreign
                              : detail::import_any(place, with_base(host), format,
                                                   detail::deferral_for(keys, deferral), &warning);
  document.state = detail::with_file(
      place.label(), [&] { return detail::select_by_prefix(document.state, keys); });
  return {document, place.label(), foreign.has_value(), false, warning};
}

Opened Source::read(const std::string& file, const Console& console,
                    detail::Deferral deferral) const {
  Opened opened = open(file, console.host, deferral);
  if (!opened.warning.empty()) complain(console, "warning: " + opened.warning);
  return opened;
}

}  // namespace nestbuf::command
