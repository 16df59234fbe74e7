#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/bytes.hpp"
#include "message/samples.hpp"

namespace nestbuf::test {
namespace {

Sender sender_into(Bytes& stream) {
  return Sender([&stream](std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, std::back_inserter(stream));
  });
}

Bytes stream_of(const std::vector<Nest<>>& states) {
  Bytes stream;
  Sender sender = sender_into(stream);
  for (const Nest<>& state : states) sender.send(state);
  return stream;
}

Receiver receiver_of(std::span<const std::byte> rest, const ReceiverOptions& options = {}) {
  const auto read = [rest](std::span<std::byte> out) mutable {
    const std::size_t size = std::min(out.size(), rest.size());
    std::ranges::copy(std::exchange(rest, rest.subspan(size)).first(size), out.begin());
    return size;
  };
  return Receiver(read, options);
}

std::vector<Nest<>> receive_all(std::span<const std::byte> stream,
                                const ReceiverOptions& options = {}) {
  Receiver receiver = receiver_of(stream, options);
  std::vector<Nest<>> states;
  while (const auto state = receiver.receive()) states.push_back(*state);
  return states;
}

TEST(Stream, CarriesEachStateAsItArrives) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::pipe(ends.data()), 0);
  Sender sender(ends[1]);
  Receiver receiver(ends[0]);
  for (const Nest<>& state : {observation(1), list({1}), tuple({1}), observation(2), list({2})}) {
    sender.send(state);
    EXPECT_TRUE(is_identical(receiver.receive().value_or(list()), state));
  }
  ::close(ends[1]);
  EXPECT_FALSE(receiver.receive());
  ::close(ends[0]);
}

TEST(Stream, SendsEachSchemaOnceAndWidensDimsThatChange) {
  std::vector<Nest<>> states;
  for (int i = 0; i < 50; ++i) {
    states.push_back(observation(i));
    states.push_back(sentence("a", i));
  }
  EXPECT_EQ(receive_all(stream_of(states), {.max_schemas = 3}), states);
  EXPECT_THAT(error_of([&] { return receive_all(stream_of(states), {.max_schemas = 2}); }),
              AllOf(HasCode(ErrorCode::limit_exceeded), Says("max_schemas")));
}

TEST(Stream, EndlessStructuresStayWithinTheDefaultLimits) {
  std::vector<Nest<>> states;
  states.reserve(1030);
  for (int i = 0; i < 1030; ++i) states.push_back(dict({{i % 1025, i}}));
  EXPECT_EQ(receive_all(stream_of(states)), states);
}

TEST(Stream, RefusesWhatIsTooLargeFromItsHeaderAlone) {
  const Bytes stream = stream_of({leaf(counting({1000}))});
  const std::span cut = std::span(stream).first(stream.size() - 4000);
  EXPECT_THAT(error_of([&] { return receive_all(cut, {.max_message_bytes = 4000}); }),
              Says("max_message_bytes"));
  EXPECT_THAT(error_of([&] { return receive_all(cut, {.max_schema_bytes = 100}); }),
              Says("max_schema_bytes"));
}

TEST(Stream, RefusesDamageCutsAndLostMessages) {
  const std::vector states = {list({1}), list({2})};
  Bytes stream = stream_of(states);
  for (std::size_t at = 0; at < stream.size(); ++at) {
    stream[at] ^= std::byte{1} << at % 8;
    EXPECT_THROW(receive_all(stream), CorruptError) << at;
    stream[at] ^= std::byte{1} << at % 8;
    const bool is_between_frames =
        at == 0 || at == 24 || at == stream.size() - 64 || at == stream.size() - 32;
    EXPECT_EQ(error_of([&] { return receive_all(std::span(stream).first(at)); }).message().empty(),
              is_between_frames);
  }
  stream.erase(stream.end() - 64, stream.end() - 32);
  EXPECT_THROW(receive_all(stream), CorruptError);
  EXPECT_THAT(error_of([] { return receive_all(dumps(list())); }), Says("a .nestbuf checkpoint"));
}

TEST(Stream, GoesOnAfterATimeoutAMisfitOrARefusedState) {
  Bytes stream;
  Sender sender = sender_into(stream);
  EXPECT_THROW(sender.send(list({"\xFF"})), UsageError);
  sender.send(list({"a"}));
  std::size_t calls = 0;
  Receiver receiver([&](std::span<std::byte> out) -> std::size_t {
    if (++calls % 2 == 1) throw std::range_error("timed out");
    out[0] = stream.at((calls / 2) - 1);
    return 1;
  });
  std::vector<double> numbers;
  for (std::size_t i = 0; i < stream.size(); ++i) {
    EXPECT_THROW(static_cast<void>(receiver.receive(numbers)), std::range_error);
  }
  EXPECT_THROW(static_cast<void>(receiver.receive(numbers)), StructureError);
  EXPECT_EQ(receiver.receive(), list({"a"}));
}

TEST(Stream, ASenderStopsAfterAFailedWrite) {
  Sender sender(-1);
  EXPECT_THROW(sender.send(list()), IoError);
  EXPECT_THAT(error_of([&] { sender.send(list()); }), Says("an earlier write failed"));
}

}  // namespace
}  // namespace nestbuf::test
