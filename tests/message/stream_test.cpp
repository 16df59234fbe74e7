#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/bytes.hpp"
#include "message/samples.hpp"
#include "support/temp_dir.hpp"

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
  sender.close();
  return stream;
}

Bytes joined(Bytes first, std::span<const std::byte> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::string_view text_of(std::span<const std::byte> bytes) { return detail::as_text(bytes); }

Bytes without_end(Bytes stream) {
  stream.resize(stream.size() - 24);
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
  sender.close();
  sender.close();
  EXPECT_THAT(error_of([&] { sender.send(list()); }), Says("closed"));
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
  Bytes stream = stream_of(states);
  EXPECT_EQ(receive_all(stream, {.stop_at_end = true}), states);

  const TempDir folder;
  write_file(folder / "log", text_of(stream));
  const Log log(folder / "log");
  log.verify();
  EXPECT_EQ(log[1029], states.back());

  // The end counts the messages before the restart too.
  const auto restart = std::ssize(stream_of({states.begin(), states.begin() + 1024}));
  const std::span before = std::span(stream).first(static_cast<std::size_t>(restart));
  EXPECT_THAT(error_of([&] { return receive_all(before); }), Says("after 1024 messages"));
  stream.erase(stream.begin() + 24, stream.begin() + restart);
  EXPECT_THAT(error_of([&] { return receive_all(stream); }), Says("count of messages is not 6"));
}

TEST(Stream, JoinsOnlyAfterAnEnd) {
  const std::vector states = {list({1}), list({2})};
  const Bytes first = stream_of({states[0]});
  const Bytes second = joined(stream_of({}), stream_of({states[1]}));
  EXPECT_EQ(receive_all(joined(first, second)), states);
  EXPECT_EQ(receive_all(joined(first, second), {.stop_at_end = true}).size(), 1);
  EXPECT_THAT(error_of([&] { return receive_all(joined(first, std::span(first).subspan(24))); }),
              Says("not the start of another"));

  const Bytes unfinished = joined(without_end(first), second);
  Receiver receiver = receiver_of(unfinished);
  EXPECT_EQ(receiver.receive(), states[0]);
  for (int call = 0; call < 2; ++call) {
    EXPECT_THAT(error_of([&] { return receiver.receive(); }),
                Says("did not finish: after 1 message, another stream starts"));
  }
}

TEST(Stream, OpensAsALogThatCanBeAppendedTo) {
  const TempDir folder;
  const std::filesystem::path file = folder / "log";
  const Bytes first = stream_of({list({1})});
  write_file(file, text_of(first));
  Log log(file, LogMode::append, {.max_leaves = 2});
  EXPECT_THROW(log.append(list({1, 2, 3})), LimitError);
  EXPECT_EQ(log.append(list({2})), 1);
  log.verify();
  const Bytes both = without_end(joined(first, stream_of({list({2})})));
  EXPECT_EQ(read_file(file), text_of(both));
  EXPECT_THAT(error_of([&] { return receive_all(both); }), Says("after 2 messages"));
}

TEST(Stream, ALogReportsADamagedEndAndLosesNoRecordToIt) {
  const TempDir folder;
  const std::filesystem::path file = folder / "log";
  const Bytes one = stream_of({list({1})});
  for (std::size_t at = 0; at < 24; ++at) {
    Bytes damaged = one;
    damaged[one.size() - 24 + at] ^= std::byte{1} << at % 8;
    write_file(file, text_of(joined(damaged, damaged)));
    EXPECT_EQ(Log(file, LogMode::append).append(list({2})), 2) << at;
    const Log log(file);
    EXPECT_EQ(log[1], list({1})) << at;
    EXPECT_EQ(log[2], list({2})) << at;
    EXPECT_THROW(log.verify(), CorruptError) << at;
  }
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
    Receiver receiver = receiver_of(std::span(stream).first(at));
    std::size_t whole = 0;
    for (; at >= stream.size() - 56 + (32 * whole); ++whole) {
      EXPECT_EQ(receiver.receive(), states[whole]);
    }
    EXPECT_THAT(
        error_of([&] { return receiver.receive(); }),
        AllOf(HasCode(ErrorCode::corrupt), Says("did not finish: after " + std::to_string(whole))));
  }
  for (const int from_end : {88, 56}) {
    Bytes shorter = stream;
    shorter.erase(shorter.end() - from_end, shorter.end() - from_end + 32);
    EXPECT_THROW(receive_all(shorter), CorruptError);
  }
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
  EXPECT_THAT(error_of([&] { sender.close(); }), Says("an earlier write failed"));
}

}  // namespace
}  // namespace nestbuf::test
