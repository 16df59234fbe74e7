#include "checkpoint/envelope.hpp"

#include <algorithm>
#include <string>

#include "checkpoint/file_kind.hpp"
#include "checkpoint/format.hpp"
#include "core/buffer.hpp"
#include "hash/hasher.hpp"

namespace nestbuf::detail {
namespace {

Magic to_magic(std::string_view text) {
  Magic magic{};
  text.copy(magic.data(), magic.size());
  return magic;
}

void expect(bool holds, std::uint64_t offset, const char* fault) {
  if (!holds) throw CorruptError(fault, offset);
}

// What the input is too short for stays zero.
template <class T>
T read_part(const Input& input, std::uint64_t offset) {
  T part{};
  const std::size_t size = std::min<std::uint64_t>(sizeof part, input.size() - offset);
  input.read(offset, std::as_writable_bytes(std::span(&part, 1)).first(size));
  return part;
}

// The magic and version are stored twice: where one copy is right, the other is damaged.
void check_identity(const Input& input, const Header& header, const Footer& footer,
                    std::string_view magic) {
  const std::string_view start(header.magic.data(), std::min(input.size(), magic.size()));
  const bool has_footer = footer.magic == to_magic(magic);
  const auto only_holds_one = [&] {  // As its last bytes.
    const FileKind kind = file_kind(input);
    return kind == FileKind::pickle || kind == FileKind::npy;
  };
  if ((start.empty() || !magic.starts_with(start)) && (!has_footer || only_holds_one())) {
    throw_wrong_kind(input, magic == kCheckpointMagic ? "a .nestbuf file" : "a nestbuf descriptor");
  }
  if (header.version > kFormatVersion && (!has_footer || footer.version != kFormatVersion)) {
    throw CorruptError(ErrorCode::newer_format,
                       "format version " + std::to_string(header.version) +
                           " needs a newer nestbuf: this one reads version " +
                           std::to_string(kFormatVersion));
  }
  expect(has_footer, input.size(),
         "the file is cut off, or its end is damaged; a download or copy may be unfinished");
  expect(start == magic, 0, "the header is damaged: wrong magic");
  expect(header.version == kFormatVersion, offsetof(Header, version),
         "the header is damaged: wrong version");
  expect(header.reserved == Header{}.reserved, offsetof(Header, reserved),
         "the header is damaged: reserved bytes are not zero");
}

void check_footer(const Footer& footer, std::uint64_t at) {
  expect(footer.version == kFormatVersion, at + offsetof(Footer, version),
         "the footer is damaged: wrong version");
  expect(footer.reserved == 0, at + offsetof(Footer, reserved),
         "the footer is damaged: reserved bytes are not zero");
  expect(footer.manifest_offset >= sizeof(Header) && footer.manifest_offset < at, at,
         "the footer is damaged: the manifest is out of range");
  expect(footer.manifest_size == at - footer.manifest_offset, at,
         "the footer is damaged, or bytes were added or lost: the manifest does not end at it. "
         "If several saves went into this file, load them in turn from a file object");
  if (footer.manifest_size > kMaxManifestSize) {
    throw LimitError("the manifest is past the format's limit of 2 GiB");
  }
}

}  // namespace

void write_header(Sink& sink, std::string_view magic) {
  const Header header = {to_magic(magic), kFormatVersion, {}};
  sink.write(as_bytes(bytes_of(header)));
}

void write_manifest(Sink& sink, std::string_view magic,
                    std::span<const std::span<const std::byte>> pieces, std::uint64_t offset) {
  constexpr std::size_t kWorthAWrite = 16 << 10;
  Hasher hasher;
  std::uint64_t size = 0;
  std::string gathered;
  gathered.reserve(1000);
  for (const std::span piece : pieces) {
    hasher.add_bytes(as_text(piece));
    size += piece.size();
    if (piece.size() < kWorthAWrite) {
      gathered += as_text(piece);
      continue;
    }
    if (!gathered.empty()) sink.write(as_bytes(gathered));
    gathered.clear();
    sink.write(piece);
  }
  gathered += bytes_of(Footer{offset, size, hasher.finish(), kFormatVersion, 0, to_magic(magic)});
  sink.write(as_bytes(gathered));
}

// A footer counts from the start of its own checkpoint, so one in a tensor's bytes does not fit.
std::uint64_t first_checkpoint_size(const Input& input) {
  constexpr std::size_t kBlock = std::size_t{1} << 20;
  if (read_part<Header>(input, 0).magic != to_magic(kCheckpointMagic)) return input.size();
  std::string block;
  for (std::uint64_t start = sizeof(Header); start < input.size(); start += kBlock) {
    block.resize(std::min<std::uint64_t>(kBlock + sizeof(Footer), input.size() - start));
    input.read(start, std::as_writable_bytes(std::span(block)));
    constexpr std::size_t kMagicAt = offsetof(Footer, magic);
    for (std::size_t at = block.find(kCheckpointMagic, kMagicAt); at != std::string::npos;
         at = block.find(kCheckpointMagic, at + 1)) {
      const auto footer = read_as<Footer>(&block[at - kMagicAt]);
      const std::uint64_t offset = start + at - kMagicAt;
      if (footer.manifest_offset + footer.manifest_size != offset) continue;
      // Anything else after it is damage, which the reader of the whole reports.
      const std::uint64_t end = offset + sizeof(Footer);
      return read_part<Header>(input, end).magic == footer.magic ? end : input.size();
    }
  }
  return input.size();
}

Checker read_manifest(const Input& input, std::string_view magic, Arena& arena) {
  const bool has_room = input.size() >= sizeof(Header) + sizeof(Footer);
  const std::uint64_t footer_offset = has_room ? input.size() - sizeof(Footer) : input.size();
  const auto footer = read_part<Footer>(input, footer_offset);
  check_identity(input, read_part<Header>(input, 0), footer, magic);
  check_footer(footer, footer_offset);

  const std::size_t size = footer.manifest_size;
  const std::span manifest(arena.make<std::shared_ptr<std::byte>>(allocate_buffer(size)).get(),
                           size);
  input.read(footer.manifest_offset, manifest);
  expect(hash_of(manifest) == footer.manifest_digest, footer.manifest_offset,
         "the manifest is damaged: its checksum does not match");
  return {manifest, footer.manifest_offset};
}

}  // namespace nestbuf::detail
