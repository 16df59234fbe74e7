#include <algorithm>
#include <optional>

#include "checkpoint/writer.hpp"
#include "core/describe.hpp"
#include "interop/formats.hpp"
#include "interop/json.hpp"
#include "interop/open.hpp"
#include "interop/safetensors.hpp"
#include "nestbuf/interop.hpp"
#include "storage/storage.hpp"

namespace nestbuf {
namespace detail {
namespace {

FileFormat format_to_write(const std::filesystem::path& file) {
  if (const auto format = format_of_name(file)) return *format;
  throw UsageError(
      "the name does not say which format to write: end it in .nestbuf, .safetensors, "
      ".safetensors.index.json or .json, or give the command --to");
}

void export_json(const Location& file, const Document& document, Losses& losses,
                 OutputBudget budget, const ExportOptions& options) {
  check_json(document.state, {}, losses, budget);
  if (!document.metadata.empty()) losses.incur({"JSON has no place for metadata", "left out"}, {});
  const auto fill = [&](Sink& sink) {
    const Prefetch prefetch(document.state.leaves());
    Output out(sink, budget);
    write_json(document.state, out, options.progress);
    out.flush();
  };
  file.replace(fill, options.durable);
}

// Loaders such as `from_pretrained` tell whose tensors a file holds by its `format`.
Metadata with_framework(const Document& document) {
  Metadata metadata = document.metadata;
  if (std::ranges::any_of(document.state.leaves(), [](const Value& leaf) {
        return leaf.is_tensor() && leaf.type().name.starts_with("torch.");
      })) {
    metadata.emplace("format", "pt");
  }
  return metadata;
}

bool holds_just(const Location& file, std::span<const NamedTensor> tensors) {
  try {
    const Nest<Value> state = import_any(file).state;
    const Prefetch prefetch(state.leaves());
    return state.size() == tensors.size() &&
           std::ranges::all_of(tensors, [&](const NamedTensor& each) {
             const LeafTensor tensor(*each.leaf);
             return state.find(each.name) && state[each.name].value() == Value(tensor.get());
           });
  } catch (const Error&) {
    return false;
  }
}

void check_no_rival(const ModelFiles& model, bool sharded, std::span<const NamedTensor> tensors) {
  ModelFiles::Names rivals = model.rivals();
  if (sharded) rivals.merge(model.shards_without_index());
  for (const std::string& rival : rivals) {
    if (holds_just(model.place() / rival, tensors)) continue;
    throw UsageError("the folder holds " + describe(KeyView(rival)) +
                     " with other weights, which loaders could take in place of these; remove it, "
                     "or give the replace option (--replace)");
  }
}

void export_safetensors(const Location& file, bool sharded, const Document& document,
                        Losses& losses, OutputBudget budget, const ExportOptions& options) {
  Arena names;
  const std::vector<NamedTensor> tensors = dotted_names(document.state, losses, names);
  const Metadata metadata = with_framework(document);
  const ModelFiles model(file);
  std::optional<ModelFiles::Turn> turn;
  if (!options.replace) {
    // Another export's shards have no index for a moment.
    if (sharded && model.is_local()) turn.emplace(model, options.progress, 0);
    check_no_rival(model, sharded, tensors);
    turn.reset();
  }
  if (sharded) {
    export_shards(model, tensors, metadata, budget, options);
    return;
  }
  const SafetensorsLayout layout(tensors, metadata, budget);
  const auto fill = [&](Sink& sink) {
    layout.write(sink, options.progress);
    if (options.replace) turn.emplace(model, options.progress, layout.payload_size());
  };
  file.replace(fill, options.durable);
  if (options.replace) model.remove_rivals(options.durable);
}

std::vector<std::string> export_as_named(const Location& file, const Document& document,
                                         const ExportOptions& options) {
  const OutputBudget budget(options.max_output, plain_size(document));
  Losses losses(options.lossy);
  const FileFormat format = options.format ? *options.format : format_to_write(file.label());
  if (format != FileFormat::nestbuf && (options.compress || options.base)) {
    throw UsageError("only a .nestbuf file can be compressed, or be a delta");
  }
  switch (format) {
    case FileFormat::nestbuf:
      save(file, document.state,
           {document.metadata, options.durable, options.threads, options.limits, options.progress,
            options.compress, options.base});
      break;
    case FileFormat::json: export_json(file, document, losses, budget, options); break;
    case FileFormat::safetensors:
      export_safetensors(file, false, document, losses, budget, options);
      break;
    case FileFormat::safetensors_index:
      export_safetensors(file, true, document, losses, budget, options);
      break;
  }
  return losses.report();
}

}  // namespace

std::vector<std::string> export_any(const Location& file, const Document& document,
                                    const ExportOptions& options) {
  return with_file(file.label(), [&] { return export_as_named(file, document, options); });
}

}  // namespace detail

std::vector<std::string> export_file(const std::filesystem::path& file, const Document& document,
                                     const ExportOptions& options) {
  return detail::export_any(detail::Location::local(file), document, options);
}

}  // namespace nestbuf
