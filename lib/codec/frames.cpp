#include "codec/frames.hpp"

// For the name of one parameter. No function outside zstd's stable interface is called.
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>
#include <zstd_errors.h>

#include <cstdint>
#include <new>
#include <string>

#include "core/bytes.hpp"
#include "nestbuf/error.hpp"

namespace nestbuf::detail {
namespace {

void configure(ZSTD_CCtx* context, bool find_matches) {
  // A release of zstd that refuses a parameter still writes a valid frame.
  ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
  ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
  if (find_matches) return;
  // The match finder steps over a whole block at once. Such a step would also turn the coding of
  // literals off, were it not asked for.
  ZSTD_CCtx_setParameter(context, ZSTD_c_targetLength, ZSTD_BLOCKSIZE_MAX);
  ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, ZSTD_HASHLOG_MIN);
  ZSTD_CCtx_setParameter(context, ZSTD_c_literalCompressionMode, ZSTD_lcm_huffman);
}

bool zstd_failed(std::size_t result) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  return ZSTD_isError(result) != 0;
}

}  // namespace

void FrameCoder::Free::operator()(ZSTD_CCtx* context) const noexcept { ZSTD_freeCCtx(context); }
void FrameCoder::Free::operator()(ZSTD_DCtx* context) const noexcept { ZSTD_freeDCtx(context); }

std::optional<std::size_t> FrameCoder::write(std::span<const std::byte> bytes, bool find_matches,
                                             std::span<std::byte> out) {
  if (const auto size = find_matches ? std::nullopt : literals_.write(bytes, out)) return size;
  if (!writer_) writer_.reset(ZSTD_createCCtx());
  if (!writer_) throw std::bad_alloc();
  configure(writer_.get(), find_matches);
  const std::size_t size =
      ZSTD_compress2(writer_.get(), out.data(), out.size(), bytes.data(), bytes.size());
  if (zstd_failed(size)) return std::nullopt;
  return size;
}

void FrameCoder::read(std::span<const std::byte>& rest, std::span<std::byte> bytes) {
  // zstd would also take skippable frames and, in some builds, its formats from before 1.0.
  if (rest.size() < sizeof(std::uint32_t) ||
      read_as<std::uint32_t>(rest.data()) != ZSTD_MAGICNUMBER) {
    refuse_chunk("a plane is no zstd frame");
  }
  if (!reader_) reader_.reset(ZSTD_createDCtx());
  if (!reader_) throw std::bad_alloc();
  const std::size_t size = ZSTD_findFrameCompressedSize(rest.data(), rest.size());
  if (zstd_failed(size)) refuse_chunk(ZSTD_getErrorName(size));
  const std::size_t filled =
      ZSTD_decompressDCtx(reader_.get(), bytes.data(), bytes.size(), rest.data(), size);
  if (zstd_failed(filled)) refuse_chunk(ZSTD_getErrorName(filled));
  if (filled != bytes.size()) refuse_chunk("a plane is too short");
  rest = rest.subspan(size);
}

void refuse_chunk(const char* reason) {
  throw CorruptError(std::string("a stored chunk does not decode: ") + reason);
}

}  // namespace nestbuf::detail
