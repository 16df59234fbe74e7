#include "core/describe.hpp"
#include "interop/formats.hpp"
#include "interop/json.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/interop.hpp"
#include "storage/atomic_file.hpp"

namespace nestbuf {
namespace detail {
namespace {

FileFormat format_to_write(const std::filesystem::path& file) {
  if (const auto format = format_of_name(file)) return *format;
  throw UsageError(
      "the name does not say which format to write: end it in .nestbuf, .safetensors, "
      ".safetensors.index.json or .json, or give the command --to");
}

void export_json(const std::filesystem::path& file, const Document& document, Losses& losses,
                 OutputBudget budget, const ExportOptions& options) {
  check_json(document.state, {}, losses, budget);
  if (!document.metadata.empty()) losses.incur({"JSON has no place for metadata", "left out"}, {});
  AtomicFile target(file, options.durable);
  Output out(target, budget);
  write_json(document.state, out, options.progress);
  out.flush();
  target.commit();
}

void export_safetensors(const std::filesystem::path& file, std::span<const NamedTensor> tensors,
                        const Metadata& metadata, OutputBudget budget,
                        const ExportOptions& options) {
  const SafetensorsLayout layout(tensors, metadata, budget);
  AtomicFile target(file, options.durable);
  layout.write(target, options.progress);
  target.commit();
}

std::vector<std::string> export_any(const std::filesystem::path& file, const Document& document,
                                    const ExportOptions& options) {
  const OutputBudget budget(options.max_output, document.file_size);
  Losses losses(options.lossy);
  switch (options.format ? *options.format : format_to_write(file)) {
    case FileFormat::nestbuf:
      nestbuf::save(
          file, document.state,
          {document.metadata, options.durable, options.threads, options.limits, options.progress});
      break;
    case FileFormat::json: export_json(file, document, losses, budget, options); break;
    case FileFormat::safetensors:
      export_safetensors(file, dotted_names(document.state, losses), document.metadata, budget,
                         options);
      break;
    case FileFormat::safetensors_index:
      export_shards(file, dotted_names(document.state, losses), document.metadata, budget, options);
      break;
  }
  return losses.report();
}

}  // namespace
}  // namespace detail

std::vector<std::string> export_file(const std::filesystem::path& file, const Document& document,
                                     const ExportOptions& options) {
  return detail::with_file(file, [&] { return detail::export_any(file, document, options); });
}

}  // namespace nestbuf
