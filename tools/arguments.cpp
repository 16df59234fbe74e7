// The command line and its help.

#include <CLI/CLI.hpp>
#include <functional>
#include <map>
#include <memory>

#include "interop/formats.hpp"
#include "subcommands.hpp"

namespace nestbuf::command {
namespace {

using Action = std::function<Status(const Console&)>;

// Returns the arguments for the subcommand's flags to fill in. If it is chosen, it sets `action`.
template <class Arguments>
Arguments& arguments_of(CLI::App& command, Action& action) {
  const auto arguments = std::make_shared<Arguments>();
  command.callback([arguments, &action] {
    action = [arguments](const Console& console) { return execute(*arguments, console); };
  });
  return *arguments;
}

template <class Target, class Choice>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& target,
                        const std::map<std::string, Choice>& choices, const std::string& help) {
  const auto choose = [&target, choices](const std::string& name) { target = choices.at(name); };
  return command.add_option_function<std::string>(flag, choose, help)
      ->check(CLI::IsMember(choices).description(""));
}

CLI::Option* add_format(CLI::App& command, const std::string& flag,
                        std::optional<FileFormat>& target, const std::string& help) {
  std::map<std::string, FileFormat> formats;
  for (const FileFormat format : {FileFormat::nestbuf, FileFormat::json, FileFormat::safetensors,
                                  FileFormat::safetensors_index}) {
    formats.emplace(detail::format_name(format), format);
  }
  return add_choice(command, flag, target, formats, help)->type_name("FORMAT");
}

// Unchecked, "-1" would wrap around and "010" would be octal.
std::string count_fault(const std::string& text) {
  const bool decimal = !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  return decimal && (text == "0" || text.front() != '0') ? ""
                                                         : text + " is not a plain whole number";
}

template <class Count>
CLI::Option* add_count(CLI::App& command, const std::string& flag, Count& target,
                       const std::string& help) {
  return command.add_option(flag, target, help)->type_name("N")->check(count_fault);
}

template <class Size>
CLI::Option* add_size(CLI::App& command, const std::string& flag, Size& target,
                      const std::string& help) {
  return command
      .add_option_function<std::uint64_t>(
          flag, [&target](std::uint64_t size) { target = size; }, help)
      ->type_name("SIZE")
      ->check(count_fault)
      ->transform(CLI::AsSizeValue(true).description(""));
}

void add_source(CLI::App& command, Source& source) {
  add_format(command, "--from", source.format,
             "Read as nestbuf, safetensors, safetensors-index or json");
  command
      .add_option("--base", source.bases,
                  "Read a delta against this; repeat it for a chain, oldest first")
      ->type_name("FILE")
      ->allow_extra_args(false);
  Limits& limits = source.options.limits;
  const auto add_limit = [&](const std::string& flag, auto& limit, const std::string& help) {
    add_count(command, flag, limit, help + " (" + std::to_string(limit) + ")")->group("Limits");
  };
  add_limit("--max-depth", limits.max_depth, "Containers within containers");
  add_limit("--max-leaves", limits.max_leaves, "Leaves in a file");
  add_limit("--max-nodes", limits.max_nodes, "Nodes, beyond 4 per byte of the manifest");
  add_size(command, "--max-expansion", limits.max_expansion,
           "Bytes of compressed tensors, beyond 256 per stored byte (4GiB)")
      ->group("Limits");
}

void add_max_output(CLI::App& command, Source& source) {
  add_size(command, "--max-output", source.max_output,
           "Bytes to write (256MiB plus 64 times the input)")
      ->group("Limits");
}

template <class Files>
void add_file(CLI::App& command, const std::string& name, Files& target, const std::string& help) {
  command.add_option(name, target, help)->required()->type_name("");
}

constexpr const char* kAnyFile = "A .nestbuf, safetensors (or index) or JSON file; a step or run";
constexpr const char* kCheckTypes = "Also count container and leaf types, and empty containers";
constexpr const char* kTrust = "Take stored checksums for the tensors: fast, but blind to damage";

void add_convert(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("convert", "Convert between .nestbuf, safetensors and JSON");
  auto& arguments = arguments_of<ConvertArguments>(command, action);
  add_file(command, "IN", arguments.in, kAnyFile);
  add_file(command, "OUT", arguments.out, "The file to replace; its ending gives the format");
  command.add_option("--subtree", arguments.source.path, "Convert only this part")
      ->type_name("PATH");
  command.add_flag("--lossy", arguments.options.lossy, "Approximate or drop what OUT cannot hold");
  command.add_flag("--compress", arguments.options.compress,
                   "Compress a .nestbuf OUT, without loss");
  command.add_flag("--replace", arguments.options.replace,
                   "Remove the same model's single file beside an index, or the reverse");
  add_size(command, "--max-shard-size", arguments.options.max_shard_size,
           "Bytes of tensors in each shard of an index (5GB)");
  add_format(command, "--to", arguments.options.format,
             "Write this format, where OUT's ending does not tell");
  add_source(command, arguments.source);
  add_max_output(command, arguments.source);
  command.footer(R"(What OUT cannot hold is refused with its path, and OUT stays as it was.
In safetensors, nested keys become dotted names.
The Python package's command also reads .npz, .npy and PyTorch files.

Examples:
  nestbuf convert model.safetensors model.nestbuf
  nestbuf convert model.safetensors.index.json model.nestbuf
  nestbuf convert run.nestbuf weights.safetensors --subtree params
  nestbuf convert model.nestbuf model.safetensors.index.json --max-shard-size 2GB)");
}

void add_delta(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("delta", "Write NEW as its differences to BASE");
  auto& arguments = arguments_of<ConvertArguments>(command, action);
  add_file(command, "BASE", arguments.against, kAnyFile);
  add_file(command, "NEW", arguments.in, "Another, in any of these formats");
  add_file(command, "OUT", arguments.out, "The .nestbuf file to replace");
  command.add_option("--subtree", arguments.source.path, "Take only this part of both")
      ->type_name("PATH");
  add_source(command, arguments.source);
  command.footer(
      R"(Tensors that BASE lacks are stored whole. To apply a delta, convert it with --base.

Examples:
  nestbuf delta old.safetensors new.safetensors update.nestbuf
  nestbuf convert update.nestbuf new.safetensors --base old.safetensors)");
}

void add_ls(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("ls", "List a file as a tree, with dtypes, dims and sizes");
  auto& arguments = arguments_of<LsArguments>(command, action);
  add_file(command, "FILE", arguments.file, kAnyFile);
  command
      .add_option("PATH", arguments.source.path, "List only this part, or prefix of dotted names")
      ->type_name("")
      ->each([&arguments](const std::string&) { arguments.has_path = true; });
  command.add_flag("--json", arguments.json, "Print JSON, with an entry for each leaf");
  command.add_flag("--stats", arguments.stats, "Add min, max, mean, and NaN and Inf counts");
  command.add_flag("-a,--all", arguments.all, "Show the items of long lists of scalars too");
  add_count(command, "-d,--depth", arguments.depth, "Go at most this many levels down");
  add_source(command, arguments.source);
  add_max_output(command, arguments.source);
  command.footer(R"(No tensor is read without --stats.
A run's folder gives a table of its steps. With a PATH, even '', it gives the newest step.

Examples:
  nestbuf ls runs/a
  nestbuf ls model.safetensors
  nestbuf ls run.nestbuf --depth 2 --stats
  nestbuf ls run.nestbuf params/layers/0 --json)");
}

void add_get(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("get", "Print one value or subtree as JSON");
  auto& arguments = arguments_of<GetArguments>(command, action);
  add_file(command, "FILE", arguments.file, kAnyFile);
  add_file(command, "PATH", arguments.source.path, "Keys joined by '/', or '' for everything");
  command.add_flag("--raw", arguments.raw, "Write one leaf's bytes: little-endian, row-major");
  add_source(command, arguments.source);
  add_max_output(command, arguments.source);
  command.footer(R"(In a path, 0 is an integer key or an index, and "0" is a string.

Examples:
  nestbuf get run.nestbuf step
  nestbuf get run.nestbuf 'opt/"0"/lr'
  nestbuf get model.safetensors wte.weight --raw > wte.bin)");
}

void add_verify(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("verify", "Check every byte, and name the damaged tensors");
  auto& arguments = arguments_of<VerifyArguments>(command, action);
  add_file(command, "FILE", arguments.files, "One or more files");
  add_source(command, arguments.source);
  command.footer(
      "Of a run's folder, every step is checked.\n"
      "Safetensors and JSON have no checksums, so only their structure can be checked.");
}

void add_hash(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand("hash", "Print the structural hash of what a file holds");
  auto& arguments = arguments_of<HashArguments>(command, action);
  add_file(command, "FILE", arguments.files, "One or more files");
  command.add_option("--subtree", arguments.source.path, "Hash only this part")->type_name("PATH");
  command.add_flag("--check-types", arguments.options.check_types, kCheckTypes);
  command.add_flag("--trust-checksums", arguments.trust_checksums, kTrust);
  add_choice<LeafMode, LeafMode>(
      command, "--leaves", arguments.options.leaves,
      {{"content", LeafMode::content}, {"signature", LeafMode::signature}},
      "Count tensors by content (default) or by signature")
      ->type_name("MODE");
  add_source(command, arguments.source);
  command.footer(R"(The hash depends on the paths and leaves, not on the format or the metadata.
A tensor that fails its checksums is reported, with status 1.)");
}

void add_diff(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("diff", "List the paths that were added, removed or changed from A to B");
  auto& arguments = arguments_of<DiffArguments>(command, action);
  add_file(command, "A", arguments.a, kAnyFile);
  add_file(command, "B", arguments.b, "Another, in any of these formats");
  command.add_option("--subtree", arguments.source.path, "Compare only this part")
      ->type_name("PATH");
  command.add_flag("--check-types", arguments.check_types, kCheckTypes);
  command.add_flag("--trust-checksums", arguments.trust_checksums, kTrust);
  command.add_flag("--json", arguments.json, "Print JSON, with an entry for each difference");
  add_source(command, arguments.source);
  add_max_output(command, arguments.source);
  command.footer(R"(Exits with 1 if they differ, and else prints nothing. Metadata does not count.
"abs" is |b - a| and "rel" is |b - a| / |a|.
A tensor that fails its checksums is reported, also with status 1.

Examples:
  nestbuf diff step-1000.nestbuf step-2000.nestbuf --subtree params
  nestbuf diff model.safetensors model.nestbuf)");
}

Status parse_and_run(int argc, const char* const* argv, const Console& console) {
  CLI::App app("Inspect, check, compare and convert files of nested state.", "nestbuf");
  app.set_version_flag("--version", "nestbuf " NESTBUF_VERSION);
  app.require_subcommand(0, 1);
  Action action;
  for (const auto add : {add_convert, add_delta, add_ls, add_get, add_verify, add_hash, add_diff})
    add(app, action);
  app.footer(R"(`nestbuf SUBCOMMAND --help` says more.
Exit status: 0 fine, 1 differs or damaged, 2 other trouble.)");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request, console.out, console.err);
    return Status::fine;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    complain(console, std::string(error.what()) + " (see `nestbuf " +
                          (chosen.empty() ? "" : chosen.front()->get_name() + ' ') + "--help`)");
    return Status::trouble;
  }
  if (action) return action(console);
  console.err << app.help();
  return Status::trouble;
}

}  // namespace

int run(int argc, const char* const* argv, const Console& console) {
  return static_cast<int>(guarded(console, [&] { return parse_and_run(argc, argv, console); }));
}

}  // namespace nestbuf::command
