#include "core/bytes.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "interop/elements.hpp"
#include "interop/json.hpp"
#include "logs.hpp"
#include "progress_bar.hpp"
#include "storage/prefetch.hpp"
#include "subcommands.hpp"

namespace nestbuf::command {
namespace {

void write_raw(const Value& value, bool to_terminal, detail::Output& out,
               const Progress& progress) {
  if (to_terminal) {
    if (value.kind() != ValueKind::string) {
      throw UsageError("--raw does not write binary data to a terminal: redirect the output");
    }
    out << detail::printable(value.as_string()) << '\n';
  } else if (value.is_tensor()) {
    std::uint64_t done = 0;
    detail::for_each_block(value.as_tensor(), [&](std::span<const std::byte> block) {
      out << detail::as_text(block);
      progress(done += block.size(), value.as_tensor().byte_size());
    });
  } else if (value.is_null() || value.kind() > ValueKind::tensor) {
    throw UsageError(std::string(detail::describe(value.kind())) + " has no bytes");
  } else {
    out << value.scalar_bytes();
  }
}

// One JSON array, written a record at a time.
Status write_all_records(const GetArguments& arguments, const Console& console) {
  OpenLog log(arguments.file, LogMode::read, arguments.source.options.limits);
  const OpenLog::Summary summary = log.summary();
  const detail::OutputBudget budget(arguments.source.max_output, summary.bytes);
  StandardOutput sink(console);
  detail::Output out(sink, budget);
  out << "[\n";
  for (std::uint64_t record = 0; record < summary.records; ++record) {
    const Nest<Value> state = log.read(record).nest();
    detail::Losses losses(true);
    detail::with_file(arguments.file, [&] { detail::check_json(state, {record}, losses, budget); });
    if (record > 0) out << ",\n";
    detail::write_json(state, out);
  }
  out << "]\n";
  out.flush();
  return Status::fine;
}

}  // namespace

Status execute(const GetArguments& arguments, const Console& console) {
  if (arguments.source.path.empty() && !arguments.raw && is_log(arguments.file, arguments.source)) {
    return write_all_records(arguments, console);
  }
  const Opened document = arguments.source.read(arguments.file, console);
  const Path path = parse_path(arguments.source.path);
  const detail::OutputBudget budget = arguments.source.budget(document);
  StandardOutput sink(console);
  detail::Output out(sink, budget);
  ProgressBar bar(console, "reading");
  const Progress progress = [&](std::uint64_t done, std::uint64_t total) {
    if (!console.out_is_terminal) bar.update(done, total);
  };
  const detail::Prefetch prefetch(document.state.leaves());
  detail::with_file(document.name, [&] {
    if (arguments.raw) {
      detail::with_path(
          [&] { write_raw(document.state.value(), console.out_is_terminal, out, progress); },
          [&] { return Path(path); });
    } else {
      detail::Losses losses(true);
      detail::check_json(document.state, path, losses, budget);
      detail::write_json(document.state, out, progress);
    }
  });
  out.flush();
  return Status::fine;
}

}  // namespace nestbuf::command
