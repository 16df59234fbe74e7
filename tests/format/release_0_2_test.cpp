// The samples in release-0.2/ open whole, with the digests that they had when they were written.

#include <gtest/gtest.h>

#include <fstream>

#include "core/bytes.hpp"
#include "own_types.hpp"
#include "support/temp_dir.hpp"

namespace nestbuf::test {
namespace {

std::filesystem::path sample(const std::string& name) {
  return std::filesystem::path(NESTBUF_GOLDEN_FOLDER) / "release-0.2" / name;
}

bool is_frozen_as(std::span<const std::byte> bytes, const std::string& name) {
  return detail::as_text(bytes) == read_file(sample(name));
}

TEST(Release02, FilesAndStepsLoadWithTheirDigests) {
  std::ifstream table(sample("digests.txt"));
  std::size_t rows = 0;
  for (std::string name, plain, typed; table >> name >> plain >> typed; ++rows) {
    LoadOptions options;
    if (name == "compressed/delta.nestbuf") options.base = load(sample("compressed/whole.nestbuf"));
    const Nest<Value> state = load(sample(name), options);
    EXPECT_EQ(structural_hash(state).hex(), plain) << name;
    EXPECT_EQ(structural_hash(state, {.check_types = true}).hex(), typed) << name;
    if (name.starts_with("values/")) {
      EXPECT_TRUE(is_frozen_as(dumps(state), name)) << name;
    }
  }
  EXPECT_EQ(rows, 24);
}

TEST(Release02, ColumnsAreReadAndWrittenAlike) {
  EXPECT_TRUE(is_frozen_as(dumps(frozen::world()), "columns.nestbuf"));
  EXPECT_TRUE(structural_equal(load<frozen::World>(sample("columns.nestbuf")), frozen::world()));
}

TEST(Release02, RandomEnginesAreReadAndWrittenAlike) {
  EXPECT_TRUE(is_frozen_as(dumps(frozen::engines()), "random-engines.nestbuf"));
  EXPECT_TRUE(load<frozen::Engines>(sample("random-engines.nestbuf")) == frozen::engines());
}

TEST(Release02, AStreamIsReadAndWrittenAlike) {
  std::ifstream file(sample("messages/stream"), std::ios::binary);
  Receiver receiver([&](std::span<std::byte> out) -> std::size_t {
    const int byte = file.get();
    out[0] = static_cast<std::byte>(byte);
    return file ? 1 : 0;
  });
  std::string sent;
  Sender sender([&](std::span<const std::byte> bytes) { sent += detail::as_text(bytes); });
  while (const auto state = receiver.receive()) sender.send(*state);
  sender.close();
  EXPECT_TRUE(is_frozen_as(detail::as_bytes(sent), "messages/stream"));
}

TEST(Release02, MessagesAreReadAndWrittenAlike) {
  const Schema schema = Schema::from_bytes(detail::as_bytes(read_file(sample("messages/schema"))));
  const Nest<Value> state = schema.decode(detail::as_bytes(read_file(sample("messages/message"))));
  EXPECT_EQ(state["step"]["reward"].value().as_float(), 1.5);
  EXPECT_TRUE(is_frozen_as(schema.to_bytes(), "messages/schema"));
  EXPECT_TRUE(is_frozen_as(schema.encode(state), "messages/message"));

  const Log log(sample("messages/log"));
  log.verify();
  EXPECT_EQ(log.size(), 5);
  EXPECT_EQ(log[3], state);
}

}  // namespace
}  // namespace nestbuf::test
