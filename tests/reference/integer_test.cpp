// The reference's integer arithmetic, on examples small enough to work out on paper.

#include <gmock/gmock.h>

#include "support/kinds.hpp"
#include "support/trial.hpp"

namespace faltung::test {
namespace {

using enum DType;
using testing::ElementsAre;

Problem pointwise(Index width, Index outputs, DType x, DType y, const Geometry& geometry = {}) {
  return with_kind(Problem::conv({1, 1, width}, {outputs, 1, 1}, geometry),
                   {Pass::forward, x, s8, y});
}

TEST(Integers, ZeroPointsAreSubtractedAndPaddingMeansTheZeroPoint) {
  Problem problem = pointwise(1, 2, u8, s32, {.padding = Padding::uneven(1, 0)});
  problem.quantization.x_zero_point = 10;
  const Values values{.input = {13}, .weights = {5, 5}, .zero_point = {1, -2}};
  EXPECT_THAT(reference_result(problem, values), ElementsAre(0, 12, 0, 21));

  // A constant is a stored value, like any other element.
  problem.padding_mode = PaddingMode::constant;
  problem.pad_value = 9;
  EXPECT_THAT(reference_result(problem, values), ElementsAre(-4, 12, -7, 21));
}

TEST(Integers, SumsWrap) {
  constexpr Index kChannels = 70'000;
  const Problem deep =
      with_kind(Problem::conv({1, kChannels, 1}, {1, kChannels, 1}), {Pass::forward, u8, u8, s32});
  const Elements full(kChannels, 255);
  EXPECT_THAT(reference_result(deep, {full, full}), ElementsAre(255.0 * 255 * kChannels - 0x1p32));
  EXPECT_THAT(reference_result(pointwise(1, 1, u8, s32), {{1}, {1}, {0x1p31 - 1}}),
              ElementsAre(-0x1p31));
}

TEST(Integers, RequantisingRoundsToEvenThenShiftsThenSaturates) {
  Problem problem = pointwise(6, 2, s8, u8);
  problem.quantization = {.x_scale = 2, .y_scale = 4, .y_zero_point = 101};
  const Values values{
      .input = {-128, -3, 1, 3, 5, 127}, .weights = {1, 1}, .bias = {0, 1}, .scale = {1, 4}};
  EXPECT_THAT(reference_result(problem, values),
              ElementsAre(37, 99, 101, 103, 103, 165,   // x / 2
                          0, 97, 105, 109, 113, 255));  // (x + 1) * 2
}

TEST(Integers, RequantisingMultipliesInF32) {
  Problem problem = pointwise(1, 1, s8, s8);
  // The sum 2^24 + 1 rounds to 2^24 in f32, which makes exactly one half, which rounds to 0.
  problem.quantization.y_scale = 0x1p25;
  EXPECT_THAT(
      reference_result(problem, {.input = {1}, .weights = {1}, .bias = {0x1p24}, .scale = {1}}),
      ElementsAre(0));
}

TEST(Integers, ActivationsClampInRealUnits) {
  Problem problem = pointwise(4, 1, s8, s8);
  problem.quantization = {.y_scale = 0.5, .y_zero_point = -10};
  const Values values{.input = {-5, -1, 2, 9}, .weights = {1}, .scale = {1}};
  problem.activation = {Activation::Kind::relu};
  EXPECT_THAT(reference_result(problem, values), ElementsAre(-10, -10, -6, 8));
  problem.activation = {Activation::Kind::relu6};
  EXPECT_THAT(reference_result(problem, values), ElementsAre(-10, -10, -6, 2));
  problem.activation = Activation::clamp(-2, 1.4);
  EXPECT_THAT(reference_result(problem, values), ElementsAre(-14, -12, -7, -7));
}

TEST(Integers, ScaledWeightsMultiplyRealInputs) {
  const Values values{.input = {1.5}, .weights = {-100, 7}, .bias = {1, 1}, .scale = {0.25, 2}};
  EXPECT_THAT(reference_result(pointwise(1, 2, f32, f32), values), ElementsAre(-36.5, 22));
}

}  // namespace
}  // namespace faltung::test
