#pragma once

// Each subcommand has its arguments here, its flags in arguments.cpp, and a file of its own.

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "console.hpp"
#include "nestbuf/hash.hpp"
#include "nestbuf/interop.hpp"
#include "source.hpp"

namespace nestbuf::command {

struct ConvertArguments {
  Source source;
  std::string in;
  std::string out;
  ExportOptions options;
  std::optional<std::string> against;  ///< The base, for the subcommand `delta`.
};

struct LsArguments {
  Source source;
  std::string file;
  bool json = false;
  bool has_path = false;  ///< Even an empty one.
  bool all = false;
  bool stats = false;
  std::size_t depth = std::numeric_limits<std::size_t>::max();
};

struct GetArguments {
  Source source;
  std::string file;
  bool raw = false;
};

struct VerifyArguments {
  Source source;
  std::vector<std::string> files;
};

struct HashArguments {
  Source source;
  std::vector<std::string> files;
  HashOptions options;
  bool trust_checksums = false;
};

struct DiffArguments {
  Source source;
  std::string a;
  std::string b;
  bool json = false;
  bool check_types = false;
  bool trust_checksums = false;
};

Status execute(const ConvertArguments& arguments, const Console& console);
Status execute(const LsArguments& arguments, const Console& console);
Status execute(const GetArguments& arguments, const Console& console);
Status execute(const VerifyArguments& arguments, const Console& console);
Status execute(const HashArguments& arguments, const Console& console);
Status execute(const DiffArguments& arguments, const Console& console);

}  // namespace nestbuf::command
