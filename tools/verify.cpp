#include "core/text.hpp"
#include "hashing.hpp"
#include "interop/checked_files.hpp"
#include "interop/elements.hpp"
#include "interop/open.hpp"
#include "interop/ties.hpp"
#include "logs.hpp"
#include "manager/open.hpp"
#include "nestbuf/error.hpp"
#include "nestbuf/reader.hpp"
#include "progress_bar.hpp"
#include "storage/prefetch.hpp"
#include "subcommands.hpp"

namespace nestbuf::command {
namespace {

// `Reader::verify` stops at the first fault. This tells what else is lost, and returns whether any
// tensor is.
bool name_damaged_tensors(const std::string& file, const Nest<Value>& state,
                          const Console& console) {
  constexpr std::size_t kMaxNamed = 20;
  const detail::Prefetch prefetch(state.leaves());
  const auto ties = detail::find_ties(state.leaves());
  std::size_t tensors = 0;
  std::size_t damaged = 0;
  for (std::size_t i = 0; i < ties.size(); ++i) {
    if (!state.leaves()[i].is_tensor() || ties[i] != i) continue;
    ++tensors;
    try {
      detail::for_each_block(state.leaves()[i].as_tensor(), [](std::span<const std::byte>) {});
    } catch (const CorruptError& error) {
      if (++damaged <= kMaxNamed) complain(console, error.what());
    } catch (const UsageError&) {
      return false;  // A delta without its base.
    }
  }
  if (damaged > 0) {
    complain(console, file + ": damaged: " + std::to_string(damaged) + " of " +
                          detail::count_of(tensors, "tensor", "tensors"));
  }
  return damaged > 0;
}

void verify_checksums(const detail::Location& file, LoadOptions options, const Console& console) {
  ProgressBar bar(console, "verifying");
  options.progress = [&](std::uint64_t done, std::uint64_t total) { bar.update(done, total); };
  std::string unsaid;  // The values of all ranks are verified.
  detail::open_any(file, options, &unsaid).verify();
}

// Names every file that is damaged or missing.
Status verify_folder(const detail::Location& folder, const Source& source, const Console& console) {
  const detail::CheckedFiles files(folder, source.options);
  const std::vector<std::string> names = files.names();
  const Status status = for_each_file(console, names, [&](const std::string& name) {
    ProgressBar bar(console, "verifying");
    files.verify(name, [&](std::uint64_t done, std::uint64_t total) { bar.update(done, total); });
    return Status::fine;
  });
  if (status != Status::fine) return status;
  StandardOutput(console).print(detail::printable(folder.label()) + ": OK, " +
                                detail::count_of(names.size(), "file", "files") + ", " +
                                format_size(files.total_size()) + "\n");
  return status;
}

Status verify_file(const std::string& file, const Source& source, const Console& console) {
  const detail::Location place = console.host.locate(file);
  if (std::ranges::count(names_in(place), detail::kChecksumsName) != 0) {
    return verify_folder(place, source, console);
  }
  if (is_log(file, source)) {
    OpenLog log(file, LogMode::read, source.options.limits);
    return verify_log(log, console);
  }
  const Opened document = source.open(file, console.host);
  const bool has_checksums = document.has_checksums();
  try {
    if (has_checksums) {
      verify_checksums(place, source.with_base(console.host), console);
    } else {
      static_cast<void>(hash_by_reading(document.state, {}, console));  // Can it all be read?
    }
  } catch (const CorruptError&) {
    if (!name_damaged_tensors(document.name, document.state, console)) throw;
    return Status::differs_or_damaged;
  }
  StandardOutput(console).print(
      detail::printable(document.name) + ": OK, " +
      detail::count_of(document.state.leaf_count(), "leaf", "leaves") + ", " +
      format_size(document.file_size) +
      (has_checksums ? "\n"
                     : " (structure only: the format has no checksums, so a changed element "
                       "would go unnoticed)\n"));
  return Status::fine;
}

// The folder of each step, if this is a run's.
std::vector<std::string> steps_or_self(const std::string& file, const Host& host) {
  std::vector<std::string> files;
  const detail::Location run = host.locate(file);
  for (const std::uint64_t step : detail::steps_among(names_in(run))) {
    const detail::StepFolder folder(run / detail::step_name(step));
    const detail::StepState state = folder.state();
    if (state != detail::StepState::absent && state != detail::StepState::saving) {
      files.push_back(folder.location().path);
    }
  }
  return files.empty() ? std::vector{file} : files;
}

}  // namespace

Status execute(const VerifyArguments& arguments, const Console& console) {
  return for_each_file(console, arguments.files, [&](const std::string& file) {
    return for_each_file(console, steps_or_self(file, console.host), [&](const std::string& each) {
      try {
        return verify_file(each, arguments.source, console);
      } catch (const Error&) {
        if (each == file ||
            detail::StepFolder(console.host.locate(each)).state() != detail::StepState::absent)
          throw;
        return Status::fine;  // The run's writer has deleted the step.
      }
    });
  });
}

}  // namespace nestbuf::command
