#pragma once

// Telling kinds of file apart, to say what a file is when it is not what was wanted.

#include <cstdint>
#include <string_view>

#include "storage/input.hpp"

namespace nestbuf::detail {

inline constexpr std::string_view kCheckpointMagic = "\x89NESTBUF";
inline constexpr std::string_view kDescriptorMagic = "\x89NESTDSC";
inline constexpr std::string_view kStreamMagic = "\x89NESTMSG";

enum class FileKind : std::uint8_t {
  unknown,
  empty,
  nestbuf,
  descriptor,
  log,  ///< Or a stream of messages.
  safetensors,
  json,  ///< An object or array.
  lfs_pointer,
  html,
  zip,  ///< What `torch.save` and `numpy.savez` write.
  pickle,
  npy,
  hdf5,
  gguf,
  gzip,
  utf16,
  zeros,
};

/// A guess from the first bytes. Throws what `Input::read` throws.
[[nodiscard]] FileKind file_kind(const Input& input);

/// Throws a `CorruptError` that says what `input` is instead of `wanted`, as in "a .nestbuf file".
[[noreturn]] void throw_wrong_kind(const Input& input, std::string_view wanted);

}  // namespace nestbuf::detail
