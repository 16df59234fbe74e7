#pragma once

#include <cstddef>
#include <memory>

namespace nestbuf::detail {

inline constexpr std::size_t kAlignment = 64;
inline constexpr std::size_t kHugePage = std::size_t{2} << 20;

/// Uninitialized memory, aligned to `kAlignment`. A large buffer asks for huge pages, which makes
/// filling it several times faster. Throws `std::bad_alloc`.
[[nodiscard]] std::shared_ptr<std::byte> allocate_buffer(std::size_t size);

/// Asks for huge pages wherever they fit in memory that is yet to be touched.
void advise_huge_pages(void* memory, std::size_t size) noexcept;

}  // namespace nestbuf::detail
