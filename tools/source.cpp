#include "source.hpp"

#include "core/describe.hpp"
#include "interop/formats.hpp"

namespace nestbuf::command {

std::string_view Opened::format_name() const noexcept {
  return is_foreign ? "NumPy or PyTorch" : detail::format_name(format);
}

Opened Source::open(const std::string& file, const ForeignReader& read_foreign) const {
  const Path keys = parse_path(path);
  const auto foreign = read_foreign && !format ? read_foreign(file, keys) : std::nullopt;
  Document document = foreign ? *foreign : import_file(file, options, format);
  document.state = detail::with_file(file, [&] { return document.state.subtree(keys); });
  return {document, foreign.has_value()};
}

}  // namespace nestbuf::command
