#include "logs.hpp"

#include <filesystem>

#include "checkpoint/file_kind.hpp"
#include "core/describe.hpp"
#include "core/text.hpp"
#include "nestbuf/builder.hpp"
#include "nestbuf/literal.hpp"
#include "progress_bar.hpp"

namespace nestbuf::command {
namespace {

Opened log_document(const OpenLog& log, const Nest<Value>& state, std::uint64_t file_size) {
  Opened document{{.state = state, .file_size = file_size}};
  document.name = log.name();
  document.is_log = true;
  return document;
}

Status complain_of(const std::vector<CorruptError>& faults, const Console& console) {
  constexpr std::size_t kMaxNamed = 20;
  for (const CorruptError& fault : std::span(faults).first(std::min(faults.size(), kMaxNamed))) {
    complain(console, fault.what());
  }
  if (faults.size() > kMaxNamed) complain(console, faults.front().file() + ": and more damage");
  return faults.empty() ? Status::fine : Status::differs_or_damaged;
}

}  // namespace

bool is_log(const std::string& file, const Source& source) {
  if (std::error_code ignored; source.format || !std::filesystem::is_regular_file(file, ignored)) {
    return false;
  }
  using detail::FileKind;
  const FileKind kind = detail::file_kind(*detail::open_input(file));
  return kind == FileKind::log ||
         ((kind == FileKind::unknown || kind == FileKind::empty) && file.ends_with(".nestlog"));
}

Opened read_record(OpenLog& log, const Path& path) {
  return detail::with_file(log.name(), [&] {
    if (path.empty() || path.front().view().kind() != KeyKind::integer ||
        path.front().view().as_int() < 0) {
      throw UsageError("a path into a log starts with the number of a record, as 0/reward does");
    }
    const auto record = log.read(static_cast<std::uint64_t>(path.front().view().as_int()));
    const Nest<Value> state = record.nest();
    return log_document(log, state.subtree({path.begin() + 1, path.end()}),
                        std::filesystem::file_size(log.name()));
  });
}

Opened describe_log(OpenLog& log, const Console& console, Status& status) {
  const OpenLog::Summary summary = log.summary();
  Builder<> schemas;
  schemas.begin_list();
  for (const auto& [layout, records] : summary.schemas) {
    schemas.add(dict({{"records", records}, {"signature", layout->specs()}}));
  }
  status = complain_of(summary.damage, console);
  return log_document(log,
                      dict({{"records", summary.records}, {"schemas", schemas.end().finish()}}),
                      summary.bytes);
}

Status verify_log(OpenLog& log, const Console& console) {
  const std::vector<CorruptError> faults = [&] {
    ProgressBar bar(console, "verifying");
    return log.find_damage([&](std::uint64_t done, std::uint64_t all) { bar.update(done, all); });
  }();
  if (!faults.empty()) return complain_of(faults, console);
  const OpenLog::Summary summary = log.summary();
  std::string line = detail::printable(log.name()) + ": OK, " +
                     detail::count_of(summary.records, "record", "records") + ", " +
                     format_size(summary.bytes);
  if (summary.unfinished_bytes > 0) {
    line += " (the last " + format_size(summary.unfinished_bytes) + " are being written)";
  }
  StandardOutput(console).print(line + '\n');
  return Status::fine;
}

}  // namespace nestbuf::command
