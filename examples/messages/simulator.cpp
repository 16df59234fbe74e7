// A simulator that learner.py starts. It sends what it sees, and acts by the weights that come
// back on its standard input.
//
// Usage: simulator [SHARED_FILE]. With the file, observations go through that memory, and the pipe
// carries only their number.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <nestbuf/nestbuf.hpp>
#include <random>
#include <span>
#include <system_error>

namespace {

struct Observation {
  std::array<float, 3> pos;
  float best_push;  // What the learner is to predict from `pos`.
  double reward;
  std::int64_t step;
};
NESTBUF_STRUCT(Observation, pos, best_push, reward, step);

struct Weights {
  std::array<float, 3> w;
};
NESTBUF_STRUCT(Weights, w);

constexpr std::size_t kStepsPerRound = 64;

class World {
 public:
  Observation step(const Weights& weights) {
    constexpr std::array<float, 3> kBest = {1.5F, -2, 0.5F};
    Observation seen = {{}, 0, 0, steps_++};
    float push = 0;
    for (std::size_t axis = 0; axis < 3; ++axis) {
      seen.pos[axis] = noise_(random_);
      seen.best_push += kBest[axis] * seen.pos[axis];
      push += weights.w[axis] * seen.pos[axis];
    }
    seen.reward = -(push - seen.best_push) * (push - seen.best_push);
    return seen;
  }

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c, cert-msc51-cpp): each run is to be the same.
  std::normal_distribution<float> noise_;
  std::int64_t steps_ = 0;
};

std::span<std::byte> map_shared(const char* file) {
  const std::size_t size = std::filesystem::file_size(file);
  const int fd = ::open(file, O_RDWR | O_CLOEXEC);
  void* const memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), file);
  ::close(fd);
  return {static_cast<std::byte*>(memory), size};
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span<std::byte> shared = argc > 1 ? map_shared(argv[1]) : std::span<std::byte>();
  const nestbuf::Schema schema(Observation{});
  nestbuf::Sender sender(STDOUT_FILENO);
  nestbuf::Receiver receiver(STDIN_FILENO);
  World world;
  for (Weights weights{}; receiver.receive(weights);) {
    std::span<std::byte> room = shared;
    for (std::size_t i = 0; i < kStepsPerRound; ++i) {
      if (shared.empty()) {
        sender.send(world.step(weights));
      } else {
        room = room.subspan(schema.encode(world.step(weights), room));
      }
    }
    if (!shared.empty()) sender.send(kStepsPerRound);
  }
  sender.close();
} catch (const std::exception& error) {
  std::cerr << "simulator: " << error.what() << '\n';
  return 1;
}
