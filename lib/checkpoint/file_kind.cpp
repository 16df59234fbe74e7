#include "checkpoint/file_kind.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "core/describe.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  FileKind kind;
};

constexpr auto kBinarySignatures = std::to_array<Signature>({
    {kCheckpointMagic, FileKind::nestbuf},
    {kDescriptorMagic, FileKind::descriptor},
    {kStreamMagic, FileKind::log},
    {"PK\x03\x04", FileKind::zip},
    {"PK\x05\x06", FileKind::zip},  // One with no member.
    {"\x80\x02", FileKind::pickle},
    {"\x80\x03", FileKind::pickle},
    {"\x80\x04", FileKind::pickle},
    {"\x80\x05", FileKind::pickle},
    // Protocols 0 and 1 have no mark. A dict, a list and an object start in these ways.
    {"(dp", FileKind::pickle},
    {"(lp", FileKind::pickle},
    {"}q", FileKind::pickle},
    {"]q", FileKind::pickle},
    {"ccopy_reg\n", FileKind::pickle},
    {"\x93NUMPY", FileKind::npy},
    {"\x89HDF", FileKind::hdf5},
    {"GGUF", FileKind::gguf},
    {"\x1F\x8B", FileKind::gzip},
    {"\xFF\xFE", FileKind::utf16},
    {"\xFE\xFF", FileKind::utf16},
    {"\0\0\0\0\0\0\0\0"sv, FileKind::zeros},
});

constexpr auto kTextSignatures = std::to_array<Signature>({
    {"version https://git-lfs", FileKind::lfs_pointer},
    {"<", FileKind::html},
    {"{", FileKind::json},
    {"[", FileKind::json},
});

FileKind match_signature(std::string_view start, std::span<const Signature> signatures) {
  const auto found = std::ranges::find_if(
      signatures, [&](const Signature& signature) { return start.starts_with(signature.start); });
  return found == signatures.end() ? FileKind::unknown : found->kind;
}

std::string_view account_of(FileKind kind) {
  switch (kind) {
    case FileKind::unknown: break;
    case FileKind::empty: return "it is empty; its download or copy may have failed";
    case FileKind::nestbuf: return "it is a .nestbuf checkpoint";
    case FileKind::descriptor: return "it is a nestbuf descriptor, with no leaves";
    case FileKind::log: return "it is a log of nestbuf messages, which a Log opens";
    case FileKind::safetensors: return "it is a safetensors file, which `load` reads";
    case FileKind::json: return "it is JSON, which is read if its name ends in .json";
    case FileKind::lfs_pointer: return "it is a Git LFS pointer; `git lfs pull` fetches the data";
    case FileKind::html: return "it is HTML or XML, perhaps the error page of a failed download";
    case FileKind::zip:
      return "it is a zip archive, as torch.save and numpy.savez write, which the Python package's "
             "`nestbuf convert` reads";
    case FileKind::pickle:
      return "it is a Python pickle, which the Python package's `nestbuf convert` reads only if "
             "torch.save wrote it";
    case FileKind::npy:
      return "it is a NumPy .npy file, which the Python package's `nestbuf convert` reads";
    case FileKind::hdf5: return "it is an HDF5 file";
    case FileKind::gguf: return "it is a GGUF file";
    case FileKind::gzip: return "it is compressed with gzip; unpack it first";
    case FileKind::utf16: return "it is UTF-16 text; only UTF-8 is read";
    case FileKind::zeros: return "it starts with zeros, as an unfinished download or copy may";
  }
  return "it does not start as one does";
}

}  // namespace

FileKind file_kind(const Input& input) {
  std::string bytes(std::min<std::uint64_t>(input.size(), 256), '\0');
  input.read(0, std::as_writable_bytes(std::span(bytes)));
  std::string_view start = bytes;
  if (start.empty()) return FileKind::empty;
  // The size of the header, whose low bytes may look like any signature, and then its brace.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return FileKind::safetensors;
  const FileKind binary = match_signature(start, kBinarySignatures);
  if (binary != FileKind::unknown) return binary;
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  start.remove_prefix(std::min(start.size(), start.find_first_not_of(" \t\r\n")));
  return match_signature(start, kTextSignatures);
}

void throw_wrong_kind(const Input& input, std::string_view wanted) {
  CorruptError error(ErrorCode::wrong_format, "this is not " + std::string(wanted) + ": " +
                                                  std::string(account_of(file_kind(input))));
  error.set_file(input.name());
  throw CorruptError(error);
}

}  // namespace nestbuf::detail
