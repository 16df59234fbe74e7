#include "restore/executor.hpp"

#include <cstdint>
#include <vector>

#include "restore/cast.hpp"
#include "restore/helpers.hpp"

namespace nestbuf::test {
namespace {

// Stands for memory that the library cannot address, such as a device's.
class FarSink final : public detail::TensorSink {
 public:
  explicit FarSink(std::vector<std::int8_t>& elements) : elements_(&elements) {}

  [[nodiscard]] const void* identity() const noexcept override { return elements_; }
  void write(const Tensor& source, const Piece& /*piece*/) const override {
    *elements_ = elements_of<std::int8_t>(source);
  }

 private:
  std::vector<std::int8_t>* elements_;
};

struct Executors : ::testing::Test {
  void overwrite(const Tensor& saved, const detail::TensorSink& sink) {
    const Tensor& origin = arena.make<Tensor>(saved);
    const Tensor& source = arena.make<Tensor>(detail::cast_tensor(origin, DType::int8));
    executor.overwrite({&source, &origin, &sink, count++});
  }

  Arena arena;
  RestoreOptions options;
  detail::Executor executor{options};
  std::size_t count = 0;
  std::vector<std::int8_t> far = {0};
  FarSink far_sink{far};
  Tensor near = row<std::int8_t>({0});
  detail::MemorySink near_sink{near};
};

TEST_F(Executors, TouchNoSinkBeforeTheLastStage) {
  overwrite(row({1}), far_sink);
  overwrite(row({2}), near_sink);
  EXPECT_TRUE(executor.check().empty());
  EXPECT_EQ(far.at(0) + elements_of<std::int8_t>(near).at(0), 0);
  int at_commit = 0;
  EXPECT_TRUE(
      executor.write([&] { at_commit = far.at(0) + near.values<std::int8_t>()[0]; }).empty());
  EXPECT_EQ(at_commit, 3);
}

TEST_F(Executors, HoldEveryKindOfSinkToTheRuleOfCasts) {
  overwrite(row({300}), far_sink);
  overwrite(row({0.9F}), near_sink);
  const std::string reason = "saved element 0 does not fit int8";
  EXPECT_EQ(executor.check(), (detail::Faults{{0, reason}, {1, reason}}));
}

TEST_F(Executors, RefuseTwoValuesForTheSameElements) {
  const FarSink twin(far);
  overwrite(row({1}), far_sink);
  overwrite(row({1}), twin);
  overwrite(row({2}), twin);
  EXPECT_THAT(executor.check(), ElementsAre(::testing::Pair(2, HasSubstr("differ"))));
}

}  // namespace
}  // namespace nestbuf::test
