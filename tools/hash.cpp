#include "core/text.hpp"
#include "hashing.hpp"
#include "subcommands.hpp"

namespace nestbuf::command {

Status execute(const HashArguments& arguments, const Console& console) {
  return for_each_file(console, arguments.files, [&](const std::string& file) {
    const Opened document = arguments.source.read(file, console);
    const Digest digest = arguments.trust_checksums && document.has_checksums()
                              ? hash_by_checksums(document.state, arguments.options)
                              : hash_by_reading(document.state, arguments.options, console);
    StandardOutput(console).print(digest.hex() + "  " + detail::printable(document.name) + '\n');
    return Status::fine;
  });
}

}  // namespace nestbuf::command
