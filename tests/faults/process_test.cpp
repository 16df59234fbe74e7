// Real signals, processes and threads.

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <chrono>
#include <set>
#include <thread>

#include "faults/states.hpp"
#include "nestbuf/reader.hpp"
#include "support/child.hpp"
#include "support/errors.hpp"
#include "support/random.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

class RealFault : public testing::Test {
 protected:
  TempDir dir;
  std::filesystem::path file = dir / "state.nestbuf";
};

TEST_F(RealFault, AKillAtARandomMomentLosesNoFinishedSave) {
  Random random(4);
  for (int round = 0; round < 40; ++round) {
    Child child([&](const Child& self) {
      for (int number = 0;; ++number) {
        save(file, version(number, 200'000), {.durable = round % 4 == 0});
        self.report(number);
      }
    });
    int finished = child.next_report();
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(10'000)));
    ASSERT_TRUE(child.kill());
    for (int next = finished; next >= 0; next = child.next_report()) finished = next;
    EXPECT_THAT(version_in(file), testing::AnyOf(finished, finished + 1));
    EXPECT_LE(dir.names().size(), 2U);
  }
  save(file, version(1));
  EXPECT_THAT(dir.names(), testing::ElementsAre("state.nestbuf"));
}

TEST_F(RealFault, TwoProcessesSavingToOnePathNeverMixTheirBytes) {
  save(file, version(1), {.durable = false});
  const auto saver = [&](int number) {
    return [&, number](const Child& self) {
      const auto state = version(number, 100'000 * static_cast<std::size_t>(number));
      for (int i = 0; i < 50; ++i) {
        save(file, state, {.durable = false});
        self.report(i);
      }
    };
  };
  Child first(saver(1));
  Child second(saver(2));
  while (first.next_report() >= 0 && second.next_report() >= 0) {
    EXPECT_THAT(version_in(file), testing::AnyOf(1, 2));
  }
  EXPECT_TRUE(first.succeeds());
  EXPECT_TRUE(second.succeeds());
  EXPECT_THAT(dir.names(), testing::ElementsAre("state.nestbuf"));
}

TEST_F(RealFault, ASaveOverAMappedFileLeavesItsReaderTheOldState) {
  save(file, version(1, 100'000));
  const Reader reader = open(file);
  const auto mapped = reader.mapped();
  save(file, version(2));
  EXPECT_EQ(version_of(mapped), 1);
  EXPECT_EQ(version_of(reader.load()), 1);
  EXPECT_EQ(version_in(file), 2);
}

TEST_F(RealFault, AFileCanBeSavedOverItself) {
  save(file, version(1, 100'000));
  save(file, open(file).mapped());
  save(file, open(file).deferred());
  EXPECT_EQ(version_in(file), 1);
}

TEST_F(RealFault, AFileCutOffWhileOpenIsAnError) {
  save(file, version(1, 3 << 20), {.durable = false});
  const Reader reader = open(file);
  std::filesystem::resize_file(file, 5000);
  EXPECT_THAT(error_of([&] { return reader.load(); }), Says("cut off while it was open"));
  EXPECT_THAT(error_of([&] { return reader.mapped(); }), Says("cut off while it was open"));
  EXPECT_THAT(error_of([&] { reader.verify(); }), Says("cut off while it was open"));
}

TEST_F(RealFault, ATensorChangedDuringItsSaveStillLoads) {
  // Another process does the writing, as a device would: a thread's would be a data race.
  constexpr std::size_t kSize = kThreadedBytes;
  void* const memory =
      ::mmap(nullptr, kSize, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(memory, MAP_FAILED);
  const std::shared_ptr<void> owner(memory, [](void* pages) { ::munmap(pages, kSize); });
  const auto state = list({Tensor(memory, DType::uint8, {kSize})});
  const Child scribbler([&](const Child& self) {
    self.report(0);
    for (std::uint8_t pass = 0;; ++pass) {
      auto* const bytes = static_cast<volatile std::uint8_t*>(memory);
      for (std::size_t at = 0; at < kSize; at += 4096) bytes[at] = pass;
    }
  });
  ASSERT_EQ(scribbler.next_report(), 0);
  for (std::set<Digest> seen; seen.size() < 8;) {
    save(file, state, {.durable = false, .threads = 2});
    seen.insert(structural_hash(load(file)));
  }
}

TEST_F(RealFault, AForkedChildUsesThreadsAfterItsParentDid) {
  const auto state = version(1, kThreadedBytes);
  const auto use_threads = [&] {
    save(file, state, {.durable = false, .threads = 2});
    return structural_hash(load(file, {.threads = 2}), {.threads = 2});
  };
  const Digest digest = use_threads();
  const Reader reader = open(file, {.threads = 2});
  EXPECT_TRUE(Child([&](const Child&) {
                EXPECT_EQ(use_threads(), digest);
                EXPECT_EQ(version_of(reader.mapped()), 1);
              }).succeeds());
  EXPECT_EQ(use_threads(), digest);
}

TEST_F(RealFault, ALimitOnFileSizeIsReported) {
  save(file, version(1));
  EXPECT_TRUE(Child([&](const Child&) {
                const rlimit limit = {1 << 20, 1 << 20};
                ASSERT_NE(std::signal(SIGXFSZ, SIG_IGN), SIG_ERR);
                ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
                EXPECT_THAT(
                    error_of([&] { save(file, version(2, kThreadedBytes), {.threads = 2}); }),
                    Says(file.native() + ": cannot write: File too large"));
              }).succeeds());
  EXPECT_EQ(version_in(file), 1);
  EXPECT_THAT(dir.names(), testing::ElementsAre("state.nestbuf"));
}

TEST_F(RealFault, ACancelledSaveLeavesTheOldFile) {
  save(file, version(1));
  const auto cancel = [](std::uint64_t, std::uint64_t) { throw std::domain_error("stop"); };
  EXPECT_THROW(save(file, version(2, kThreadedBytes), {.threads = 2, .progress = cancel}),
               std::domain_error);
  EXPECT_EQ(version_in(file), 1);
  EXPECT_THAT(dir.names(), testing::ElementsAre("state.nestbuf"));
}

}  // namespace
}  // namespace nestbuf::test
