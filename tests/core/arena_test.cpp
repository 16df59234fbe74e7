#include "nestbuf/arena.hpp"

#include <gmock/gmock.h>

#include <stdexcept>

#include "support/allocations.hpp"

namespace nestbuf::test {
namespace {

// Adds its number to a log when destroyed.
class Logged {
 public:
  Logged(std::vector<std::size_t>& log, std::size_t number) : log_(&log), number_(number) {}
  Logged(const Logged&) = delete;
  Logged& operator=(const Logged&) = delete;
  ~Logged() { log_->push_back(number_); }

 private:
  std::vector<std::size_t>* log_;
  std::size_t number_;
};

TEST(Arena, HandsOutAlignedMemoryThatDoesNotOverlap) {
  Arena arena;
  std::vector<std::span<char>> pieces;
  for (std::size_t i = 0; i < 100; ++i) {
    const std::size_t alignment = std::size_t{1} << (i % 13);
    auto* const memory = static_cast<char*>(arena.allocate(i * i, alignment));
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(memory) % alignment, 0U);
    std::ranges::fill(pieces.emplace_back(memory, i * i), static_cast<char>(i));
  }
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    EXPECT_EQ(std::ranges::count(pieces[i], static_cast<char>(i)), std::ssize(pieces[i]));
  }
}

TEST(Arena, DestroysObjectsNewestFirstAndOnce) {
  std::vector<std::size_t> log;
  {
    Arena arena;
    arena.make<Logged>(log, 1U);
    arena.make<Logged>(log, 2U);
    arena.reset();
    EXPECT_THAT(log, testing::ElementsAre(2, 1));
    arena.make<Logged>(log, 3U);
  }
  EXPECT_THAT(log, testing::ElementsAre(2, 1, 3));
}

TEST(Arena, AFailedGenerateDestroysTheFinishedElements) {
  std::vector<std::size_t> log;
  Arena arena;
  const auto element = [&](std::size_t i) {
    if (i == 2) throw std::runtime_error("no third");
    return Logged(log, i);
  };
  EXPECT_THROW(arena.generate<Logged>(5, element), std::runtime_error);
  EXPECT_THAT(log, testing::ElementsAre(0, 1));
  arena.reset();
  EXPECT_EQ(log.size(), 2U);
}

TEST(Arena, TheSameWorkAfterAResetAllocatesNothing) {
  Arena arena;
  const auto work = [&] {
    std::pmr::vector<int> numbers(&arena);
    std::fill_n(std::back_inserter(numbers), 100'000, 7);
  };
  EXPECT_GT(count_allocations(work), 0U);
  arena.reset();
  const std::size_t capacity = arena.capacity();
  EXPECT_EQ(count_allocations(work), 0U);
  EXPECT_EQ(count_allocations([&] { arena.reset(); }), 0U);
  EXPECT_EQ(arena.capacity(), capacity);
}

TEST(Arena, AnImpossibleSizeLeavesItUsable) {
  Arena arena;
  EXPECT_THROW(static_cast<void>(arena.reserve<double>(SIZE_MAX / 4)), std::bad_alloc);
  EXPECT_EQ(arena.copy("text"), "text");
  EXPECT_EQ(arena.copy(""), "");
}

#ifdef NESTBUF_DETAIL_ADDRESS_SANITIZER
TEST(Arena, PoisonsWhatIsNotHandedOut) {
  Arena arena;
  const char* const bytes = arena.reserve<char>(16);
  EXPECT_FALSE(__asan_address_is_poisoned(bytes + 15));
  EXPECT_TRUE(__asan_address_is_poisoned(bytes + 16));
  arena.reset();
  EXPECT_TRUE(__asan_address_is_poisoned(bytes));
}
#endif

}  // namespace
}  // namespace nestbuf::test
