// im2col, col2im and pack_weights on literal examples, and what they refuse.

#include <gmock/gmock.h>

#include "core/function_ref.hpp"
#include "faltung/faltung.hpp"
#include "support/columns.hpp"
#include "support/tensor.hpp"

namespace faltung::test {
namespace {

using enum ColumnOrder;
using testing::ElementsAre;

Elements unfold(const Tensor& x, const Columns& columns, DType type) {
  const Tensor matrix(columns.shape(x.view().shape), {type});
  im2col(x.view(), matrix.view(), columns, kByReference);
  return matrix.elements();
}

void expect_refusal(detail::FunctionRef<void()> call, const char* words) {
  EXPECT_THAT(call, testing::ThrowsMessage<InvalidArgument>(testing::HasSubstr(words)));
}

TEST(ColumnExamples, Shapes) {
  const Dims x{2, 12, 5, 7};
  EXPECT_EQ((Columns{{3, 3}}.shape(x)), (Dims{2, 108, 15}));
  EXPECT_EQ((Columns{{3, 3}, {}, {batch_inner}}.shape(x)), (Dims{108, 15, 2}));
  EXPECT_EQ((Columns{{3, 3}, {}, {tap_major, 8}}.shape(x)), (Dims{30, 112}));
  EXPECT_EQ((Columns{{3, 3}, {}, {blocked4}, Positions{4, 6}}.shape(x)), (Dims{2, 3, 9, 6, 4}));
  const Dims w{5, 12, 3, 3};
  EXPECT_EQ(packed_shape(w, {batch_inner}), (Dims{5, 108}));
  EXPECT_EQ(packed_shape(w, {tap_major, 8, 16}), (Dims{16, 112}));
  EXPECT_EQ(packed_shape(w, {blocked4}), (Dims{5, 3, 9, 4}));
}

TEST(ColumnExamples, FlipReversesTheRows) {
  const Tensor x({1, 1, 3}, DType::f64, {1, 2, 3});
  EXPECT_THAT(unfold(x, {{2}}, DType::f64), ElementsAre(1, 2, 2, 3));
  EXPECT_THAT(unfold(x, {{2}, {.flip = true}}, DType::f64), ElementsAre(2, 3, 1, 2));
}

TEST(ColumnExamples, PaddingReadsAsTheZeroPointButAlignmentAsZero) {
  const Tensor x({1, 1, 2}, DType::u8, {200, 201});
  const Columns columns{{3}, {.padding = 1}, {tap_major, 4}, {}, 128};
  EXPECT_THAT(unfold(x, columns, DType::u8), ElementsAre(128, 200, 201, 0, 200, 201, 128, 0));
}

TEST(ColumnExamples, ConversionRoundsToNearestEven) {
  const Tensor x({1, 1, 4}, DType::f32, {257, 259, 2049, 2051});
  EXPECT_THAT(unfold(x, {{1}}, DType::bf16), ElementsAre(256, 260, 2048, 2048));
  EXPECT_THAT(unfold(x, {{1}}, DType::f16), ElementsAre(257, 259, 2048, 2052));
}

TEST(ColumnExamples, Col2imRoundsOnce) {
  const Tensor matrix({1, 3, 3}, DType::bf16, {0, 0, 256, 0, 1, 0, 1, 0, 0});
  const Tensor x({1, 1, 5}, {DType::bf16});
  col2im(matrix.view(), x.view(), {{3}}, Store::overwrite, kByReference);
  EXPECT_THAT(x.elements(), ElementsAre(0, 0, 258, 0, 0));
}

TEST(ColumnExamples, EmptyBatchIsLegal) {
  EXPECT_THAT(unfold(Tensor({0, 2, 5}, {}), {{3}}, DType::f32), testing::IsEmpty());
}

TEST(ColumnRefusals, NameTheCauseAndLeaveTheOutputAlone) {
  std::vector<float> input(24, 1);
  std::vector<float> out(100, 7);
  std::vector<double> doubles(100);
  std::vector<std::uint8_t> bytes(100);
  const View x(input.data(), {1, 6, 4});
  const View small(bytes.data(), {1, 1, 4});
  const View rest(bytes.data() + 4, {96});
  const auto refuse = [&](const Columns& columns, const char* words) {
    expect_refusal([&] { im2col(x, out, columns, kByReference); }, words);
  };
  refuse({{}}, "kernel's axes is 0");
  refuse({{3, 3}}, "x has shape (1, 6, 4)");
  refuse({{5}}, "spans 5 cells");
  refuse({{3}, {.groups = 4}}, "multiple of groups");
  refuse({{3}, {.groups = 2}, {tap_major}}, "groups is 2");
  refuse({{3}, {}, {blocked4}}, "multiple of 4");
  refuse({{3}, {}, {channel_major, 8}}, "align is 8");
  refuse({{3}, {}, {tap_major, 0}}, "align is 0");
  refuse({{3}, {}, {}, Positions{-1, 1}}, "first of the positions is -1");
  refuse({{3}, {}, {}, Positions{1, 2}}, "count of the positions is 2");
  refuse({{3}, {}, {}, {}, 5}, "zero_point is 5");
  refuse({{3}, {.padding = 3}}, "must be dense and have shape (1, 18, 8)");
  refuse({{1 << 28}, {.padding = 1 << 28}}, "2^56");

  expect_refusal([&] { im2col(x, doubles, {{3}}, kByReference); }, "matrix has type f64");
  expect_refusal([&] { im2col(x, input, {{1}}, kByReference); }, "overlaps");
  expect_refusal([&] { im2col(small, rest, {{1}, {}, {}, {}, 256}, kByReference); }, "value of u8");
  expect_refusal([&] { col2im(rest, small, {{1}}, Store::overwrite, kByReference); }, "float");
  expect_refusal(
      [&] { col2im(input, View(out.data(), {1, 6, 4}, {0, 0, 1}), {{1}}, {}, kByReference); },
      "must not overlap");
  expect_refusal([&] { pack_weights(input, out, {}, kByReference); }, "w has shape (24)");
  expect_refusal([&] { pack_weights(x, out, {tap_major, 8, 8}, kByReference); }, "(8, 24)");
  EXPECT_THAT(out, testing::Each(7));
}

}  // namespace
}  // namespace faltung::test
