// Steps put together by hand, as the ranks of a sharded job or a stranger would.

#include "manager/index.hpp"

#include <numeric>

#include "manager/fixture.hpp"
#include "manager/open.hpp"
#include "nestbuf/restructure.hpp"
#include "support/random.hpp"

namespace nestbuf::test {
namespace {

using Numbers = std::vector<std::int64_t>;

// Reads local files in the way of a bucket.
struct RemoteDisk final : detail::Storage {
  using File = std::shared_ptr<const detail::Input>;

  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const override {
    return detail::local_storage()->list(folder);
  }
  [[nodiscard]] File open(const std::string& path) const override {
    const File file = detail::local_storage()->open(path);
    return file && wrap ? wrap(file) : file;
  }
  bool write(const std::string&, const Fill&, Put, bool) override { throw std::logic_error(""); }
  void remove(const std::string&) override { throw std::logic_error(""); }
  [[nodiscard]] bool is_local() const noexcept override { return local; }

  bool local = false;
  std::function<File(const File&)> wrap;
};

class Index : public RunTest {
 protected:
  // Starts a step that holds {"w": whole, "x": 1, "y": whole}.
  void start(const Numbers& dims) {
    whole = Tensor::zeros(DType::int32, dims);
    const std::span<std::int32_t> elements = whole.values<std::int32_t>();
    std::iota(elements.begin(), elements.end(), 0);
    state = dict({{"w", whole}, {"x", 1}, {"y", whole}});
    index = {};
    index.state = detail::without_tensors(state);
    index.ties = {{2, 0}};
  }

  Tensor box_of(const Numbers& offsets, const Numbers& dims) const {
    Numbers strides(dims.size());
    std::int64_t start = 0;
    std::int64_t stride = sizeof(std::int32_t);
    for (std::size_t i = dims.size(); i-- > 0; stride *= whole.dims()[i]) {
      strides[i] = stride;
      start += offsets[i] * stride;
    }
    return {static_cast<const char*>(whole.data()) + start, DType::int32, dims, strides};
  }

  // Each slice has a part of its own.
  void add_slice(const Numbers& offsets, const Numbers& dims) {
    const Tensor slice = box_of(offsets, dims);
    const auto file = dir / detail::part_name(index.parts.size(), 0);
    save(file, record("Slice", {{"first_row", offsets[0]}, {"data", slice}}), {.durable = false});
    index.add_slice({0, index.parts.size(), 1, offsets, dims});
    index.parts.push_back(detail::manifest_digest(*detail::open_input(file)));
  }

  void cut_at_random(Numbers offsets, Numbers dims, Random& random, int depth) {
    const std::size_t axis = random.below(dims.size());
    if (depth == 0 || dims[axis] == 1) {
      add_slice(offsets, dims);
      return;
    }
    const std::int64_t size = dims[axis];
    dims[axis] = 1 + static_cast<std::int64_t>(random.below(static_cast<std::size_t>(size - 1)));
    cut_at_random(offsets, dims, random, depth - 1);
    offsets[axis] += dims[axis];
    dims[axis] = size - dims[axis];
    cut_at_random(offsets, dims, random, depth - 1);
  }

  void two_halves() {
    start({4, 4});
    add_slice({0, 0}, {4, 2});
    add_slice({0, 2}, {4, 2});
    finish();
  }

  void finish() const {
    SaveOptions options = {.durable = false};
    const Nest<Value> root = detail::index_file(index, options);
    save(dir / "index.nestbuf", root, options);
  }

  Caught refusal() const {
    return error_of<CorruptError>([&] { return open(dir.path()); });
  }

  template <class T>
  Caught refusal_with(const char* field, const T& value) {
    two_halves();
    const auto file = dir / "index.nestbuf";
    save(file, replace_subtree(load(file), {field}, value), {.durable = false});
    return refusal();
  }

  Caught refusal_with_table(const char* field, Numbers numbers) {
    return refusal_with(field, Tensor(numbers, {numbers.size()}));
  }

  Tensor whole = filled(1, 0);
  Nest<Value> state;
  detail::StepIndex index;
};

TEST_F(Index, AnyTilingReadsAsTheWholeTensor) {
  Random random(5);
  for (int round = 0; round < 30; ++round) {
    Numbers dims(1 + random.below(3));
    for (std::int64_t& dim : dims) dim = 1 + static_cast<std::int64_t>(random.below(6));
    start(dims);
    cut_at_random(Numbers(dims.size()), dims, random, 3);
    finish();
    const Reader reader = open(dir.path());
    EXPECT_EQ(dumps(reader.load()), dumps(state));
    EXPECT_EQ(dumps(reader.mapped()), dumps(state));
    const auto lazy = reader.deferred();
    EXPECT_EQ(structural_hash(lazy), structural_hash(state));
    for (int range = 0; range < 20; ++range) {
      const std::size_t offset = random.below(whole.byte_size());
      std::vector<std::byte> bytes(random.below(whole.byte_size() - offset + 1));
      lazy["y"].value().as_tensor().read(offset, bytes);
      EXPECT_TRUE(
          std::ranges::equal(bytes, whole.values<const std::byte>().subspan(offset, bytes.size())));
    }
  }
}

TEST_F(Index, SlicesOfSeveralChunksAreReadOnlyWhereNeeded) {
  start({1000, 700});
  add_slice({0, 0}, {900, 401});
  add_slice({0, 401}, {900, 299});
  add_slice({900, 0}, {100, 700});
  finish();
  EXPECT_TRUE(load(dir.path()) == state);
  flip_bit(dir / "part-00002.nestbuf");
  const auto lazy = open(dir.path()).deferred();
  std::vector<std::byte> row(2800);
  lazy["w"].value().as_tensor().read(899 * row.size(), row);
  EXPECT_THAT(error_of([&] { lazy["w"].value().as_tensor().read(900 * row.size(), row); }),
              Says("part-00002"));
}

TEST_F(Index, AnyBoxReadsAsThatOfTheWholeTensor) {
  Random random(7);
  for (int round = 0; round < 30; ++round) {
    // Some slices are of several chunks.
    const Numbers dims = round < 3 ? Numbers{70, 90, 110} : Numbers{5, 4, 6};
    start(dims);
    cut_at_random(Numbers(3), dims, random, round < 3 ? 1 : 3);
    finish();
    const detail::Location folder = {
        round % 2 == 0 ? detail::local_storage() : std::make_shared<RemoteDisk>(), dir.path()};
    const auto step = detail::open_folder(folder, {}, detail::OpenParts::when_needed);
    Numbers offsets(3);
    Numbers sizes(3);
    for (std::size_t i = 0; i < 3; ++i) {
      const auto whole_size = static_cast<std::size_t>(dims[i]);
      const std::size_t size = random.one_in(2) ? whole_size : random.below(whole_size);
      sizes[i] = static_cast<std::int64_t>(size);
      offsets[i] = static_cast<std::int64_t>(random.below(whole_size - size + 1));
    }
    const detail::StepStore::BoxRead box = {2, offsets, Tensor::zeros(DType::int32, sizes)};
    step->read_boxes({&box, 1});
    EXPECT_TRUE(dumps(list({box.out})) == dumps(list({box_of(offsets, sizes)})));
  }
}

TEST_F(Index, ABoxNeedsOnlyThePartsThatItMeets) {
  two_halves();
  remove(dir / "part-00000.nestbuf");
  const auto step =
      detail::open_folder(detail::Location::local(dir.path()), {}, detail::OpenParts::when_needed);
  const auto read = [&](std::size_t leaf, Numbers offsets, DType dtype = DType::int32) {
    const detail::StepStore::BoxRead box = {leaf, std::move(offsets), Tensor::zeros(dtype, {1, 2})};
    step->read_boxes({&box, 1});
    return box.out;
  };
  EXPECT_THAT(read(0, {3, 2}).values<const std::int32_t>().back(), 15);
  EXPECT_THAT(error_of([&] { return read(0, {3, 1}); }), Says("the step is incomplete"));
  EXPECT_THAT(error_of([&] { return read(0, {3, 3}); }), Says("outside the tensor"));
  EXPECT_THAT(error_of([&] { return read(0, {3}); }), Says("outside the tensor"));
  EXPECT_THAT(error_of([&] { return read(0, {0, 2}, DType::int8); }), Says("of its dtype"));
  EXPECT_THAT(error_of([&] { return read(1, {0, 2}); }), Says("no tensor"));
}

TEST_F(Index, JoiningColumnsReadsEachByteOnce) {
  constexpr std::int64_t kSlices = 8;
  start({40'000, kSlices * 8});
  for (std::int64_t i = 0; i < kSlices; ++i) add_slice({0, i * 8}, {40'000, 8});
  finish();
  class Counted final : public detail::Input {
   public:
    Counted(std::shared_ptr<const Input> file, std::uint64_t& count)
        : Input(file->name(), file->size()), file_(std::move(file)), count_(&count) {}

   protected:
    [[nodiscard]] std::size_t read_some(std::uint64_t offset,
                                        std::span<std::byte> out) const override {
      file_->read(offset, out);
      *count_ += out.size();
      return out.size();
    }

   private:
    std::shared_ptr<const Input> file_;
    std::uint64_t* count_;
  };
  std::uint64_t count = 0;
  const auto disk = std::make_shared<RemoteDisk>();
  disk->local = true;
  disk->wrap = [&](const auto& file) { return std::make_shared<Counted>(file, count); };
  const detail::Location folder = {disk, dir.path()};
  const auto lazy = detail::reader_of(detail::open_folder(folder, {})).deferred();
  count = 0;
  EXPECT_TRUE(dumps(lazy, {.threads = 1}) == dumps(state));
  EXPECT_EQ(count, whole.byte_size());
}

TEST_F(Index, MorePartsThanStayOpenAreRead) {
  constexpr std::int64_t kParts = detail::StepParts::kOpenParts + 5;
  start({kParts});
  for (std::int64_t i = 0; i < kParts; ++i) add_slice({i}, {1});
  finish();
  EXPECT_TRUE(load(dir.path()) == state);
  const Reader reader = open(dir.path());
  reader.verify();
  copy_file(dir / "part-00000.nestbuf", dir / detail::part_name(kParts - 1, 0),
            std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(error_of([&] { return reader.load(); }), Says("swapped or stale"));
}

TEST_F(Index, AMissingSwappedOrStalePartIsRefused) {
  two_halves();
  copy_file(dir / "part-00000.nestbuf", dir / "part-00001.nestbuf",
            std::filesystem::copy_options::overwrite_existing);
  EXPECT_THAT(refusal(), AllOf(Says("part-00001"), Says("swapped or stale")));
  remove(dir / "part-00001.nestbuf");
  EXPECT_THAT(refusal(), Says("part-00001.nestbuf: the step is incomplete"));
  remove(dir / "index.nestbuf");
  EXPECT_THAT(refusal(), Says("index.nestbuf: the step is incomplete"));
  save(dir / "index.nestbuf", version(1));
  EXPECT_THAT(refusal(), Says("not the index of a step"));
}

TEST_F(Index, MalformedSlicesAreRefused) {
  // A row is: leaf, part, leaf in the part, offsets, dims.
  const auto second = [&](const Numbers& row) {
    Numbers table = {0, 0, 1, 0, 0, 4, 2};
    table.insert(table.end(), row.begin(), row.end());
    return refusal_with_table("slices", table);
  };
  EXPECT_EQ(second({0, 1, 1, 0, 2, 4, 2}).message(), "");
  EXPECT_THAT(second({}), AllOf(IsAt("w"), Says("index.nestbuf"), Says("overlap or leave gaps")));
  EXPECT_THAT(second({0, 1, 1, 0, 1, 4, 2}), Says("overlap or leave gaps"));
  EXPECT_THAT(second({0, 1, 1, 0, 2, 4, 2, 0, 1, 1, 0, 2, 4, 2}), Says("overlap or leave gaps"));
  EXPECT_THAT(second({0, 1, 1, 0, 2, 4, 0}), Says("empty"));
  EXPECT_THAT(second({0, 1, 1, 0, 3, 4, 2}), Says("outside"));
  EXPECT_THAT(second({0, 1, 1, 0, -2, 4, 2}), Says("outside"));
  EXPECT_THAT(second({0, 1, 1, 0, 4, 4, -2}), Says("outside"));
  EXPECT_THAT(second({0, 1, 1, 0, INT64_MAX, 4, INT64_MAX}), Says("outside"));
  EXPECT_THAT(second({0, 1, 1, 0, 2, 4}), Says("ends within a row"));
  EXPECT_THAT(second({3, 1, 1, 0, 2, 4, 2}), Says("has no leaf"));
  EXPECT_THAT(second({1, 1, 1}), AllOf(IsAt("x"), Says("no valid dtype")));
  EXPECT_THAT(second({0, 2, 1, 0, 2, 4, 2}), Says("has no part"));
  EXPECT_THAT(second({0, 1, -1, 0, 2, 4, 2}), Says("no leaf in its part"));
  EXPECT_THAT(second({0, 1, 0, 0, 2, 4, 2}), Says("does not hold the slice"));
  EXPECT_THAT(second({0, 1, 2, 0, 2, 4, 2}), Says("does not hold the slice"));
  EXPECT_THAT(second({0, 0, 1, 0, 2, 4, 2}), Says("twice"));
  EXPECT_THAT(second({2, 1, 1, 0, 0, 4, 4, 0, 1, 1, 0, 2, 4, 2}), Says("out of order"));
  EXPECT_THAT(second({0, 1, 1, 0, 2, 4, 2, 2, 1, 1, 0, 0, 4, 4}), Says("a tied leaf has slices"));
  EXPECT_THAT(refusal_with_table("slices", {0, 0, 1, 0, 0, 4, 4}), Says("does not hold the slice"));
}

TEST_F(Index, MalformedFieldsAreRefused) {
  EXPECT_THAT(refusal_with("version", 3),
              AllOf(HasCode(ErrorCode::newer_format), Says("version 3")));
  EXPECT_THAT(refusal_with("version", "1"), Says("no version"));
  EXPECT_THAT(refusal_with("metric", 1), Says("no float"));
  EXPECT_THAT(refusal_with("parts", list()), Says("no leaf parts"));
  EXPECT_THAT(refusal_with("parts", "../part"), Says("no tensor of uint64"));
  EXPECT_THAT(refusal_with("parts", Tensor::zeros(DType::uint64, {3})), Says("ends within a row"));
  EXPECT_THAT(refusal_with_table("ties", {3, 0}), Says("has no leaf"));
  EXPECT_THAT(refusal_with_table("ties", {2, 2}), Says("earlier"));
  EXPECT_THAT(refusal_with_table("ties", {2, 1}), Says("without slices"));
  EXPECT_THAT(refusal_with_table("ties", {2, 0, 2, 0}), Says("out of order"));
  const auto with_specs = [&](const TensorSpec& w, const TensorSpec& y) {
    return refusal_with("state", dict({{"w", w}, {"x", 1}, {"y", y}}));
  };
  const TensorSpec right = {DType::int32, {{4, 4}}};
  const TensorSpec floats = {DType::float32, {{4, 4}}};
  EXPECT_THAT(with_specs(right, floats), Says("tied leaves differ"));
  EXPECT_THAT(with_specs(floats, floats), Says("does not hold the slice"));
  EXPECT_THAT(with_specs({DType::int32}, right), Says("no valid dtype"));
  EXPECT_THAT(with_specs({DType::int32, {{4, kUnknownDim}}}, right), Says("no valid dtype"));
  start({4, 4});
  add_slice({0, 0}, {4, 1});
  add_slice({0, 1}, {4, 3});
  index.state = dict({{"w", TensorSpec{DType::float4_e2m1fn, {{4, 4}}}}});
  index.ties.clear();
  finish();
  EXPECT_THAT(refusal(), Says("splits a byte"));
}

TEST_F(Index, MutatedTablesAreRefusedOrLoadInFull) {
  start({3, 4});
  Random random(6);
  cut_at_random({0, 0}, {3, 4}, random, 2);
  finish();
  const auto file = dir / "index.nestbuf";
  const std::vector<std::byte> sound = dumps(load(file));
  for (int round = 0; round < 500; ++round) {
    const auto root = loads(sound);
    for (std::size_t left = 1 + random.below(3); left > 0; --left) {
      const auto table =
          root[random.one_in(8) ? "ties" : "slices"].value().as_tensor().values<std::int64_t>();
      table[random.below(table.size())] =
          random.pick(Numbers{0, 1, 2, 3, 4, -1, INT64_MIN, INT64_MAX});
    }
    save(file, root, {.durable = false});
    if (!refusal().error) {
      EXPECT_EQ(loads(dumps(open(dir.path()).deferred())).leaf_count(), 3U);
    }
  }
}

TEST_F(Index, DamageToAnyByteOfAStepIsFound) {
  two_halves();
  for (const std::string& name : dir.names()) {
    for (std::size_t offset = 0; offset < file_size(dir / name); ++offset) {
      flip_bit(dir / name, offset);
      EXPECT_THAT(error_of<CorruptError>([&] { open(dir.path()).verify(); }), Says(name)) << offset;
      flip_bit(dir / name, offset);
    }
  }
}

}  // namespace
}  // namespace nestbuf::test
