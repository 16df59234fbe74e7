#include "source.hpp"

#include "core/describe.hpp"
#include "interop/formats.hpp"
#include "logs.hpp"
#include "restore/prefixes.hpp"

namespace nestbuf::command {

std::string_view Opened::format_name() const noexcept {
  if (is_log) return "nestbuf log";
  return is_foreign ? "NumPy or PyTorch" : detail::format_name(format);
}

LoadOptions Source::with_base(const ForeignReader& read_foreign) const {
  Source whole;
  whole.options = options;
  for (const std::string& base : bases) whole.options.base = whole.open(base, read_foreign).state;
  return whole.options;
}

Opened Source::open(const std::string& file, const ForeignReader& read_foreign) const {
  const Path keys = parse_path(path);
  if (is_log(file, *this)) {
    OpenLog log(file, LogMode::read, options.limits);
    return read_record(log, keys);
  }
  const auto foreign = read_foreign && !format ? read_foreign(file, keys) : std::nullopt;
  Document document = foreign ? *foreign : import_file(file, with_base(read_foreign), format);
  document.state =
      detail::with_file(file, [&] { return detail::select_by_prefix(document.state, keys); });
  return {document, foreign.has_value()};
}

}  // namespace nestbuf::command
