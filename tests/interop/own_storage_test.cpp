// A user's own storage, and the standard library's streams.

#include <algorithm>
#include <atomic>
#include <fstream>
#include <map>
#include <mutex>
#include <set>
#include <sstream>

#include "interop/fixture.hpp"

namespace nestbuf::test {
namespace {

// Objects in memory. As in a bucket, there are no folders and reads are best made many at a time.
class Bucket final : public Storage {
 public:
  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const override {
    const std::scoped_lock lock(mutex_);
    const std::string prefix = folder.empty() || folder.ends_with('/') ? folder : folder + '/';
    std::set<std::string> names;
    for (const auto& [path, bytes] : objects_) {
      if (!path.starts_with(prefix)) continue;
      names.insert(path.substr(prefix.size(), path.find('/', prefix.size()) - prefix.size()));
    }
    return {names.begin(), names.end()};
  }
  [[nodiscard]] std::shared_ptr<const Input> open(const std::string& path) const override {
    const std::scoped_lock lock(mutex_);
    const auto found = objects_.find(path);
    return found == objects_.end() ? nullptr : std::make_shared<Object>(path, found->second, *this);
  }
  bool write(const std::string& path, const Fill& fill, Put put, bool /*durable*/) override {
    Upload upload;
    fill(upload);
    const std::scoped_lock lock(mutex_);
    if (put == Put::exclusive && objects_.contains(path)) return false;
    objects_[path] = std::move(upload.bytes);
    return true;
  }
  void remove(const std::string& path) override {
    const std::scoped_lock lock(mutex_);
    objects_.erase(path);
  }

  mutable std::vector<std::vector<Input::Range>> batches;  // One for each call of `read_ranges`.
  mutable std::atomic<int> reads = 0;
  unsigned connections = 1;

 private:
  struct Upload final : Sink {
    void write(std::span<const std::byte> more) override { bytes += detail::as_text(more); }
    std::string bytes;
  };

  class Object final : public Input {
   public:
    Object(const std::string& path, std::string bytes, const Bucket& bucket)
        : Input(path, bytes.size()), bytes_(std::move(bytes)), bucket_(&bucket) {}
    [[nodiscard]] std::size_t batch_size() const noexcept override { return 256 << 20; }
    [[nodiscard]] unsigned concurrency() const noexcept override { return bucket_->connections; }

   protected:
    std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const override {
      ++bucket_->reads;
      return bytes_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
    }
    void read_ranges(std::span<const Range> ranges) const override {
      for (const auto& [offset, out] : ranges) read_some(offset, out);
      const std::scoped_lock lock(bucket_->mutex_);
      bucket_->batches.emplace_back(ranges.begin(), ranges.end());
    }

   private:
    std::string bytes_;
    const Bucket* bucket_;
  };

  mutable std::mutex mutex_;
  std::map<std::string, std::string> objects_;
};

class OwnStorage : public InteropTest {
 protected:
  std::shared_ptr<Bucket> bucket = std::make_shared<Bucket>();
  Nest<Value> state = dict({{"large", floats(std::vector<float>(1'500'000, 2))},
                            {"middle", floats(std::vector<float>(1000, 3))},
                            {"small", floats({1})}});
};

TEST_F(OwnStorage, SavesReplacesAndLoads) {
  save(bucket, "a/state", std::vector<std::string>{"old"});
  const auto cancel = [](std::uint64_t, std::uint64_t) { throw UsageError("cancelled"); };
  EXPECT_THAT(error_of([&] { save(bucket, "a/state", state, {.progress = cancel}); }),
              Says("cancelled"));
  EXPECT_TRUE(load(bucket, "a/state") == list({"old"}));
  save(bucket, "a/state", state, {.metadata = {{"k", "v"}}});
  EXPECT_PRED2(identical, load(bucket, "a/state"), state);
  EXPECT_EQ(open(bucket, "a/state").metadata().at("k"), "v");
  EXPECT_THAT(error_of([&] { return load(bucket, "b"); }), Says("b: cannot open: No such file"));
  EXPECT_THAT(error_of([] { return load(nullptr, "b"); }), Says("null"));
  EXPECT_FALSE(std::filesystem::exists("a"));
}

TEST_F(OwnStorage, ALoadAsksOnceForAllRangesInTheirFinalMemory) {
  save(bucket, "ours", state);
  exported("model.safetensors", {state});
  const auto copy = [](Sink& sink) {
    sink.write(detail::as_bytes(read_file("model.safetensors")));
  };
  bucket->write("theirs/model.safetensors", copy, Storage::Put::unique, false);
  for (const char* name : {"ours", "theirs"}) {
    bucket->batches.clear();
    const Nest<Value> loaded = load(bucket, name);
    EXPECT_PRED2(identical, loaded, state);
    ASSERT_EQ(bucket->batches.size(), 1);
    std::set<const void*> asked;
    std::set<const void*> returned;
    for (const Input::Range& range : bucket->batches.front()) asked.insert(range.out.data());
    for (const Value& leaf : loaded.leaves()) returned.insert(leaf.as_tensor().data());
    EXPECT_EQ(asked, returned);
  }
}

TEST_F(OwnStorage, DeferredTensorsAreFetchedTogether) {
  save(bucket, "state", state);
  for (const auto [connections, reads] : {std::array{1, 1}, std::array{8, 6}}) {
    bucket->connections = static_cast<unsigned>(connections);
    const Nest<Value> deferred = open(bucket, "state").deferred();
    bucket->reads = 0;
    EXPECT_EQ(dumps(deferred), dumps(state));
    EXPECT_EQ(bucket->reads, reads);
  }
}

TEST_F(OwnStorage, TheCommandTakesNoUrl) {
  EXPECT_THAT(run({"ls", "s3://bucket/a"}), Fails(2, "takes no URLs, such as s3://...; the one"));
}

TEST_F(OwnStorage, HoldsARun) {
  CheckpointManager manager(bucket, "run", {.keep = 2});
  for (const unsigned step : {1U, 2U, 3U})
    manager.save(step, dict({{"step", step}, {"state", state}}));
  EXPECT_THAT(manager.steps(), ElementsAre(2, 3));
  EXPECT_PRED2(identical, manager.restore(2).state, dict({{"step", 2}, {"state", state}}));
  EXPECT_PRED2(identical, open(bucket, "run")["step"].load(), leaf(3));
}

// As a pipe is.
struct Unseekable final : std::stringbuf {
  using std::stringbuf::stringbuf;
  pos_type seekoff(off_type /*offset*/, std::ios::seekdir /*from*/,
                   std::ios::openmode /*which*/) override {
    return {-1};
  }
};

TEST_F(OwnStorage, StreamsAreUsedFromTheirPosition) {
  std::stringstream stream;
  stream.exceptions(std::ios::failbit | std::ios::badbit | std::ios::eofbit);
  save(stream << '#', state);
  EXPECT_TRUE(std::ranges::equal(detail::as_bytes(stream.view().substr(1)), dumps(state)));
  stream.ignore();
  EXPECT_PRED2(identical, load(stream), state);
  EXPECT_EQ(stream.tellg(), stream.view().size());

  Unseekable pipe(stream.str().substr(1));
  std::istream in(&pipe);
  EXPECT_PRED2(identical, load(in), state);
}

TEST_F(OwnStorage, AFailedStreamIsAnError) {
  std::ifstream missing("missing");
  EXPECT_THAT(error_of([&] { return load(missing); }), HasCode(ErrorCode::io));
  std::ofstream full("/dev/full");
  EXPECT_THAT(error_of([&] { save(full, std::vector<std::string>()); }), HasCode(ErrorCode::io));
}

}  // namespace
}  // namespace nestbuf::test
