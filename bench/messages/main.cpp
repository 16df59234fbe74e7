// From a struct to a message and back, against FlatBuffers and against a bare copy and hash.

#include <observation_generated.h>

#include <array>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "bare_xxh3.hpp"
#include "nestbuf/nestbuf.hpp"
#include "suite.hpp"
#include "support/allocations.hpp"

namespace nestbuf::bench {
namespace {

struct Motion {
  std::array<float, 3> pos, vel;
  bool operator==(const Motion&) const = default;
};
NESTBUF_STRUCT(Motion, pos, vel);

struct Info {
  std::int64_t step;
  bool operator==(const Info&) const = default;
};
NESTBUF_STRUCT(Info, step);

struct Small {
  Motion state;
  double reward;
  bool done;
  Info info;
  bool operator==(const Small&) const = default;
};
NESTBUF_STRUCT(Small, state, reward, done, info);

struct Pixels {
  Motion state;
  double reward;
  bool done;
  Info info;
  std::array<std::uint8_t, std::size_t{84} * 84 * 3> pixels;
  bool operator==(const Pixels&) const = default;
};
NESTBUF_STRUCT(Pixels, state, reward, done, info, pixels);

constexpr Small kSmall = {{{1, 2, 3}, {4, 5, 6}}, 0.5, true, {1}};

// What goes in, the bytes between, and what comes out. The compiler may assume nothing of them.
template <class T>
struct Trip {
  alignas(64) T in;
  alignas(64) std::array<std::byte, sizeof(T) + 64> bytes{};
  alignas(64) T out{};

  void check() {
    if (!(in == out)) throw std::logic_error("a round trip changed the value");
    out = {};
  }
};

template <class T>
std::size_t by_nestbuf(const Schema& schema, Trip<T>& trip) {
  const std::size_t size = schema.encode(trip.in, trip.bytes);
  schema.decode(std::span(trip.bytes).first(size), trip.out);
  return size;
}

std::size_t by_flatbuffers(flatbuffers::FlatBufferBuilder& builder, Trip<Small>& trip) {
  const auto& [pos, vel] = trip.in.state;
  const peer::Vector3 at(pos[0], pos[1], pos[2]);
  const peer::Vector3 speed(vel[0], vel[1], vel[2]);
  builder.Clear();
  builder.Finish(peer::CreateObservation(builder, &at, &speed, trip.in.reward, trip.in.done,
                                         trip.in.info.step));
  benchmark::ClobberMemory();
  flatbuffers::Verifier verifier(builder.GetBufferPointer(), builder.GetSize());
  if (!peer::VerifyObservationBuffer(verifier)) throw std::logic_error("a bad FlatBuffer");
  const peer::Observation& read = *peer::GetObservation(builder.GetBufferPointer());
  const auto array = [](const peer::Vector3& v) { return std::array{v.x(), v.y(), v.z()}; };
  trip.out = {{array(*read.pos()), array(*read.vel())}, read.reward(), read.done(), {read.step()}};
  return builder.GetSize();
}

bool by_memcpy(Trip<Pixels>& trip) {
  std::memcpy(trip.bytes.data(), &trip.in, sizeof trip.in);
  const std::uint64_t sent = bare_xxh3_64(trip.bytes.data(), sizeof trip.in);
  std::memcpy(&trip.out, trip.bytes.data(), sizeof trip.in);
  return bare_xxh3_64(&trip.out, sizeof trip.in) == sent;
}

void small() {
  Trip<Small> trip = {kSmall};
  const Schema schema(trip.in);
  flatbuffers::FlatBufferBuilder builder;
  const std::size_t their_size = by_flatbuffers(builder, trip);
  trip.check();
  const std::size_t size = by_nestbuf(schema, trip);
  trip.check();
  constexpr std::size_t kFields = 41;
  constexpr std::size_t kAligned = 48;
  print_row("bytes beside the fields, small", std::to_string(size - kAligned), "at most 24",
            std::to_string(size) + " in all for " + std::to_string(kFields) + ", with " +
                std::to_string(kAligned - kFields) + " of alignment; FlatBuffers " +
                std::to_string(their_size),
            size - kAligned <= 24);

  add_timed("nestbuf", [&] { return by_nestbuf(schema, trip); });
  add_timed("FlatBuffers", [&] { return by_flatbuffers(builder, trip); });
  const auto times = run_rounds();
  const Series& ours = times.at("nestbuf");
  const Series& theirs = times.at("FlatBuffers");
  print_speedup("struct to bytes to struct, small", ours, theirs, 1.5,
                "nestbuf " + fixed(median(ours), 1) + " ns, FlatBuffers with its verifier " +
                    fixed(median(theirs), 1) + " ns");
  const std::size_t count = test::count_allocations([&] { by_nestbuf(schema, trip); });
  print_row("allocations in that", std::to_string(count), "0", "", count == 0);
}

void pixels() {
  const auto trip = std::make_unique<Trip<Pixels>>();
  trip->in = {kSmall.state, kSmall.reward, kSmall.done, kSmall.info, {}};
  trip->in.pixels.fill(7);
  const Schema schema(trip->in);
  by_nestbuf(schema, *trip);
  trip->check();
  add_timed("nestbuf", [&] { return by_nestbuf(schema, *trip); });
  add_timed("bare", [&] { return by_memcpy(*trip); });
  const auto times = run_rounds();
  const Series& ours = times.at("nestbuf");
  const Series& bare = times.at("bare");
  print_share("struct to bytes to struct, pixels", ours, bare, 1.3,
              "nestbuf " + fixed(median(ours), 0) + " ns, memcpy and XXH3 each way " +
                  fixed(median(bare), 0) + " ns");
}

void run(const std::string& /*argument*/) {
  print_row(
      "versions", "", "",
      std::string(
          "FlatBuffers " FLATBUFFERS_STRING(FLATBUFFERS_VERSION_MAJOR) "." FLATBUFFERS_STRING(
              FLATBUFFERS_VERSION_MINOR) "." FLATBUFFERS_STRING(FLATBUFFERS_VERSION_REVISION) ","
                                                                                              " ") +
          bare_xxh3_version());
  small();
  pixels();
}

}  // namespace
}  // namespace nestbuf::bench

int main(int argc, char** argv) {
  return nestbuf::bench::run_suite(argc, argv, nestbuf::bench::run);
}
