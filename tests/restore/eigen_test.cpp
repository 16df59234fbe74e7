#include "nestbuf/eigen.hpp"

#include "nestbuf/message.hpp"
#include "nestbuf/own_types.hpp"
#include "restore/helpers.hpp"

namespace nestbuf::test {
namespace {

using ByRows = Eigen::Matrix<float, 2, 3, Eigen::RowMajor>;

Nest<> six() { return leaf(Tensor(std::vector<float>{1, 2, 3, 4, 5, 6}, {2, 3})); }

TEST(Eigen, EveryStorageOrderIsTheSameTensor) {
  auto columns = load<Eigen::MatrixXf>(six());
  EXPECT_EQ(columns(0, 1), 2);
  const auto rows = loads<ByRows>(dumps(columns));
  EXPECT_EQ(rows(1, 0), 4);
  EXPECT_EQ(dumps(rows), dumps(six()));
  EXPECT_EQ(dumps(columns.row(1)), dumps(leaf(row({4, 5, 6}))));

  auto corner = columns.block(0, 1, 2, 2);
  restore(list({list({7, 8}), list({9, 0})}), corner);
  EXPECT_EQ(dumps(columns), dumps(Tensor(std::vector<float>{1, 7, 8, 4, 9, 0}, {2, 3})));

  Eigen::MatrixXf received;
  const Schema schema(rows);
  schema.decode(schema.encode(rows), received);
  EXPECT_EQ(dumps(received), dumps(six()));
}

TEST(Eigen, OnlyADynamicSizeChanges) {
  const Nest<> lists = list({list({1, 2, 3}), list({4, 5, 6})});
  for (const Nest<>& saved : {six(), lists}) {
    auto matrix = load<Eigen::MatrixXf>(list({list({7})}));
    EXPECT_THROW(restore(saved, matrix), RestoreError);
    EXPECT_EQ(std::pair(matrix.size(), matrix(0, 0)), std::pair(Eigen::Index{1}, 7.0F));
    restore(saved, matrix, {.resize = true});
    EXPECT_EQ(dumps(matrix), dumps(six()));
    EXPECT_THROW(static_cast<void>(load<Eigen::Vector3f>(saved)), RestoreError);
  }
  EXPECT_EQ(load<Eigen::Vector3f>(lists.subtree({1})).z(), 6);
  for (const Nest<>& saved : {leaf(row({1, 2})), list({list({1, 2, 3}), list({4})}), list()}) {
    EXPECT_THROW(static_cast<void>(load<ByRows>(saved)), RestoreError) << saved;
    EXPECT_THROW(static_cast<void>(load<Eigen::Vector3f>(saved)), RestoreError) << saved;
  }
}

TEST(Eigen, ListsFitAsAWholeOrNotAtAll) {
  const RestoreOptions lax = {.allow_missing = true, .allow_unexpected = true};
  auto matrix = load<Eigen::MatrixXf>(six());
  EXPECT_THAT(error_of<RestoreError>([&] { return restore(list({list({7})}), matrix, lax); }),
              Says("saved lists for float32[1,1], the template has float32[2,3]"));
  const Nest<> ragged = list({list({7, 8}), list({9})});
  EXPECT_THAT(error_of<RestoreError>([&] { return load<Eigen::MatrixXf>(ragged, lax); }),
              Says("not the rows of a tensor"));
  EXPECT_THROW(static_cast<void>(load<Eigen::Vector3f>(list({1, 2}), lax)), RestoreError);
  restore(list(), matrix, {.resize = true});
  EXPECT_EQ(matrix.rows(), 0);
}

}  // namespace
}  // namespace nestbuf::test
