#pragma once

// RapidJSON, set up for this library. Include it only through this header.

#include <cstddef>
#include <cstdlib>
#include <new>

// A namespace of its own, so that a program's copy with other settings does not clash with it.
#define RAPIDJSON_NAMESPACE nestbuf_rapidjson
// The default size type has 32 bits, which would cut a longer string short.
#define RAPIDJSON_NO_SIZETYPEDEFINE
namespace nestbuf_rapidjson {
using SizeType = std::size_t;
}

// RapidJSON 1.1 learns that its stack is not yet allocated by adding to a null pointer and
// comparing.
#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("pointer-overflow"))), apply_to = function)
#endif
#include <rapidjson/internal/stack.h>
#ifdef __clang__
#pragma clang attribute pop
#endif

#include <rapidjson/error/en.h>
#include <rapidjson/prettywriter.h>
#include <rapidjson/reader.h>

namespace nestbuf::detail {

namespace rapid = nestbuf_rapidjson;

/// RapidJSON's own allocator returns null when memory runs out, and nothing checks for that.
struct JsonAllocator : rapid::CrtAllocator {
  // NOLINTNEXTLINE(readability-identifier-naming): RapidJSON calls it by this name.
  void* Realloc(void* old, std::size_t old_size, std::size_t size) {
    void* const memory = CrtAllocator::Realloc(old, old_size, size);
    if (memory == nullptr && size > 0) throw std::bad_alloc();
    return memory;
  }
};

}  // namespace nestbuf::detail
