#include "message/frame.hpp"
#include "message/samples.hpp"

namespace nestbuf::test {
namespace {

TEST(Schema, AMessageIsAHeaderAndTheLeaves) {
  const Schema schema(observation(0));
  const Bytes message = schema.encode(observation(7));
  EXPECT_EQ(message.size(), 24 + 41 + 7);
  EXPECT_EQ(schema.size(), message.size());
  EXPECT_TRUE(is_identical(schema.decode(message), observation(7)));
}

TEST(Schema, HoldsEveryKindOfLeaf) {
  const Nest<> state =
      tuple({nullptr, true, -3, UINT64_MAX, 0.25, std::complex(1.0, 2.0), "h\xC3\xA9",
             Value::bytes("\xFF"), "", counting({}), counting({0, 4}), list(), dict({{1, 2}})});
  const Schema schema = Schema::from_bytes(Schema(state).to_bytes());
  EXPECT_EQ(schema, Schema(state));
  EXPECT_EQ(schema.size(), std::nullopt);
  EXPECT_TRUE(is_identical(schema.decode(schema.encode(state)), state));
}

TEST(Schema, UnknownDimsAndRanksTakeAnySize) {
  const Schema schema = sentence_schema();
  const Schema any(leaf(TensorSpec{}));
  for (const int size : {0, 1, 5}) {
    const Nest<> state = sentence(std::string(static_cast<std::size_t>(size), 'x'), size);
    EXPECT_EQ(schema.decode(schema.encode(state)), state);
    EXPECT_EQ(any.decode(any.encode(leaf(counting({size, 2})))), leaf(counting({size, 2})));
  }
  EXPECT_THAT(
      error_of([&] { return schema.encode(dict({{"text", ""}, {"tokens", counting({2})}})); }),
      AllOf(IsAt("tokens"), Says("float32[2], not float32[?,2]")));
}

TEST(Schema, RefusesAMisfitWithItsPath) {
  const Schema schema(dict({{"a", list({1, 0.5})}}));
  const auto refusal = [&](const Nest<>& state) {
    return error_of([&] { return schema.encode(state); });
  };
  EXPECT_THAT(refusal(dict({{"a", list({1, 1})}})),
              AllOf(HasCode(ErrorCode::type_mismatch), IsAt("a/1"), Says("int64")));
  EXPECT_THAT(refusal(dict({{"a", list({true, 0.5})}})), IsAt("a/0"));
  EXPECT_THAT(refusal(dict({{"a", list({list(), 0.5})}})), IsAt("a/0"));
  EXPECT_THAT(refusal(dict({{"a", list({1})}})), AllOf(IsAt("a"), Says("1 item, not 2")));
  EXPECT_THAT(refusal(dict({{"b", list({1, 0.5})}})), Says("lacks the key"));
  EXPECT_THAT(refusal(dict({{"a", list({1, 0.5})}, {"b", list()}})), Says("extra key"));
  EXPECT_THAT(error_of([] { return Schema(list({Value::unknown()})); }), IsAt("0"));
  EXPECT_THAT(error_of([] { return sentence_schema().encode(sentence("\xFF", 1)); }), IsAt("text"));
}

TEST(Schema, StaticDataIsPartOfIt) {
  const auto state = [](int width) { return composite("Sparse", list({1}), list({width})); };
  EXPECT_NE(Schema(state(1)), Schema(state(2)));
  EXPECT_THAT(error_of([&] { return Schema(state(1)).encode(state(2)); }), Says("static data"));
}

TEST(Schema, RefusesEveryFlippedBitAndEveryCut) {
  for (const Nest<>& state : {observation(1), sentence("abc", 2)}) {
    const Schema schema(state);
    Bytes message = schema.encode(state);
    for (std::size_t bit = 0; bit < 8 * message.size(); ++bit) {
      message[bit / 8] ^= std::byte{1} << bit % 8;
      EXPECT_THROW(static_cast<void>(schema.decode(message)), CorruptError) << bit;
      EXPECT_THROW(static_cast<void>(schema.view(message)), CorruptError) << bit;
      message[bit / 8] ^= std::byte{1} << bit % 8;
    }
    for (std::size_t size = 0; size < message.size(); ++size) {
      EXPECT_THAT(error_of([&] { return schema.decode(std::span(message).first(size)); }),
                  Says("cut off"));
    }
    const std::size_t size = message.size();
    message.resize(size + 8);
    EXPECT_THAT(error_of([&] { return schema.decode(message); }), Says("other bytes follow"));
    EXPECT_EQ(Schema::size_of(message), size);
  }
}

TEST(Schema, RefusesAMessageOfAnotherSchemaOfTheSameSize) {
  const Bytes message = Schema(dict({{"a", 1}})).encode(dict({{"a", 1}}));
  for (const Nest<>& other : {dict({{"b", 1}}), dict({{"a", 1.0}}), list({1})}) {
    EXPECT_THAT(error_of([&] { return Schema(other).decode(message); }),
                HasCode(ErrorCode::wrong_format));
  }
  EXPECT_THAT(error_of([] { return Schema::from_bytes(dumps(list({1}))); }), Says("not a schema"));
}

TEST(Schema, ARightChecksumDoesNotMakeSizesTrusted) {
  const Schema schema = sentence_schema();
  for (const std::size_t offset : {24U, 40U}) {  // The length of the text, and the unknown dim.
    for (const std::uint64_t size :
         {std::uint64_t{0}, std::uint64_t{99}, UINT64_MAX / 2, UINT64_MAX}) {
      Bytes message = schema.encode(sentence("abc", 2));
      std::memcpy(&message[offset], &size, sizeof size);
      detail::wire::seal(message, detail::wire::header_of(message), schema.digest().high);
      EXPECT_THAT(error_of([&] { return schema.decode(message); }), Says("malformed"));
    }
  }
}

TEST(Schema, WritesTheSameBytesOverAnythingAndNoneIntoTooSmallABuffer) {
  const Nest<> state = dict({{"done", true}, {"text", "abc"}});
  const Schema schema(state);
  const Bytes expected = schema.encode(state);
  Bytes buffer(expected.size(), std::byte{0xFF});
  EXPECT_THAT(error_of([&] { return schema.encode(state, std::span(buffer).subspan(1)); }),
              Says("needs 48 bytes"));
  EXPECT_THAT(buffer, testing::Each(std::byte{0xFF}));
  EXPECT_EQ(schema.encode(state, buffer), expected.size());
  EXPECT_EQ(buffer, expected);
}

TEST(Schema, ViewsShareTheBufferAndMayBeEncodedIntoIt) {
  const Nest<> state = list({counting({4}), counting({4}, 10)});
  const Schema schema(state);
  Bytes buffer = schema.encode(state);
  const Nest<> views = schema.view(buffer);
  EXPECT_EQ(views[0].value().as_tensor().data(), &buffer[24]);
  EXPECT_FALSE(views[0].value().as_tensor().is_writable());
  schema.encode(list({views[1].value(), views[0].value()}), buffer);
  EXPECT_EQ(schema.decode(buffer), list({counting({4}, 10), counting({4})}));
}

TEST(Schema, DecodesIntoANest) {
  const Schema schema(observation(0));
  Nest<> out = observation(0);
  const Tensor position = out["state"]["pos"].value().as_tensor();
  schema.decode(schema.encode(observation(5)), out);
  EXPECT_EQ(out, observation(5));
  EXPECT_EQ(position.values<float>()[0], 5);

  out = sentence("", 1);
  sentence_schema().decode(sentence_schema().encode(sentence("abc", 3)), out);
  EXPECT_EQ(out, sentence("abc", 3));
}

TEST(Batch, IsTheStackOfItsMessagesAndGoesBack) {
  const Schema schema(observation(0));
  std::vector<Bytes> messages;
  Bytes joined;
  for (int step = 0; step < 3; ++step) {
    messages.push_back(schema.encode(observation(step)));
    joined.insert(joined.end(), messages.back().begin(), messages.back().end());
  }
  const Nest<> expected = stack(list({observation(0), observation(1), observation(2)}));
  EXPECT_EQ(schema.decode_batch(messages), expected);
  EXPECT_EQ(schema.decode_batch(joined), expected);
  EXPECT_EQ(schema.encode_batch(expected), messages);
  const Nest<> none = schema.decode_batch(Bytes());
  EXPECT_EQ(to_string(none["state"]["pos"].value()), "float32[0,3]");

  const Nest<> out = schema.decode_batch(std::vector<Bytes>(3, messages[0]));
  const Digest before = structural_hash(out);
  joined.back() ^= std::byte{1};
  EXPECT_THAT(error_of([&] { schema.decode_batch(joined, out); }), Says("message 2 of the batch"));
  EXPECT_THAT(error_of([&] { schema.decode_batch(messages[0], out); }), Says("[3], not bool[1]"));
  EXPECT_EQ(structural_hash(out), before);
  schema.decode_batch(messages, out);
  EXPECT_EQ(out, expected);
}

TEST(Batch, HasListsForStringsAndNeedsLikeDims) {
  const Schema schema = sentence_schema();
  std::vector<Bytes> messages = {schema.encode(sentence("a", 2)), schema.encode(sentence("bc", 2))};
  const Nest<> batch = schema.decode_batch(messages);
  EXPECT_EQ(batch.subtree({"text"}), list({"a", "bc"}));
  EXPECT_EQ(schema.encode_batch(batch), messages);
  messages.push_back(schema.encode(sentence("", 3)));
  EXPECT_THAT(error_of([&] { return schema.decode_batch(messages); }), IsAt("tokens"));
  const Nest<> uneven = dict({{"text", list({"a"})}, {"tokens", counting({2, 1, 2})}});
  EXPECT_THAT(error_of([&] { return schema.encode_batch(uneven); }), IsAt("tokens"));
}

}  // namespace
}  // namespace nestbuf::test
