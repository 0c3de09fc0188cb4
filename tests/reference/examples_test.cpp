// The reference on examples small enough to work out on paper.

#include <gmock/gmock.h>

#include <cmath>

#include "support/kinds.hpp"
#include "support/trial.hpp"

namespace faltung::test {
namespace {

using testing::ElementsAre;

// Along one axis, with one channel.
Elements filter(const Elements& x, const Elements& w, const Geometry& geometry = {}) {
  return reference_result(Problem::conv({1, 1, std::ssize(x)}, {1, 1, std::ssize(w)}, geometry),
                          {x, w});
}

Elements padded(const Elements& x, PaddingMode mode, Index before, Index after) {
  return filter(x, {1},
                {.padding = Padding::uneven(before, after),
                 .padding_mode = mode,
                 .pad_value = mode == PaddingMode::constant ? 9.0 : 0.0});
}

Elements activated(const Elements& x, const Activation& activation) {
  Problem problem = with_kind(Problem::conv({1, 1, std::ssize(x)}, {1, 1, 1}),
                              {Pass::forward, DType::f64, DType::f64, DType::f64});
  problem.activation = activation;
  return reference_result(problem, {x, {1}});
}

auto near(const Elements& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-15), expected);
}

TEST(Examples, PaddingModes) {
  using enum PaddingMode;
  EXPECT_THAT(padded({1, 2, 3}, zeros, 2, 1), ElementsAre(0, 0, 1, 2, 3, 0));
  EXPECT_THAT(padded({1, 2, 3}, constant, 2, 1), ElementsAre(9, 9, 1, 2, 3, 9));
  EXPECT_THAT(padded({1, 2, 3}, reflect, 2, 2), ElementsAre(3, 2, 1, 2, 3, 2, 1));
  EXPECT_THAT(padded({1, 2, 3}, replicate, 2, 2), ElementsAre(1, 1, 1, 2, 3, 3, 3));
  EXPECT_THAT(padded({1, 2, 3}, circular, 2, 2), ElementsAre(2, 3, 1, 2, 3, 1, 2));
  EXPECT_THAT(padded({1, 2, 3}, symmetric, 2, 2), ElementsAre(2, 1, 1, 2, 3, 3, 2));
}

TEST(Examples, WidePaddingRepeatsItsPattern) {
  using enum PaddingMode;
  EXPECT_THAT(padded({1, 2, 3}, reflect, 6, 0), ElementsAre(3, 2, 1, 2, 3, 2, 1, 2, 3));
  EXPECT_THAT(padded({1, 2, 3}, circular, 0, 5), ElementsAre(1, 2, 3, 1, 2, 3, 1, 2));
  EXPECT_THAT(padded({1, 2}, symmetric, 3, 5), ElementsAre(2, 2, 1, 1, 2, 2, 1, 1, 2, 2));
  EXPECT_THAT(padded({4}, reflect, 2, 1), ElementsAre(4, 4, 4, 4));
}

TEST(Examples, NegativePaddingCropsThePaddedInput) {
  EXPECT_THAT(padded({1, 2, 3, 4}, PaddingMode::zeros, -2, 1), ElementsAre(3, 4, 0));
  EXPECT_THAT(padded({1, 2, 3, 4}, PaddingMode::circular, -2, 1), ElementsAre(3, 4, 1));
}

TEST(Examples, StrideDilationAndFlip) {
  const Elements x{1, 2, 3, 4, 5};
  EXPECT_THAT(filter(x, {10, 1}), ElementsAre(12, 23, 34, 45));
  EXPECT_THAT(filter(x, {10, 1}, {.flip = true}), ElementsAre(21, 32, 43, 54));
  EXPECT_THAT(filter(x, {10, 1}, {.stride = 2}), ElementsAre(12, 34));
  EXPECT_THAT(filter(x, {10, 1}, {.dilation = 3}), ElementsAre(14, 25));
  EXPECT_THAT(filter(x, {10, 1}, {.stride = 2, .padding = Padding::uneven(1, 0), .flip = true}),
              ElementsAre(10, 32, 54));
}

TEST(Examples, FlipMirrorsEveryAxis) {
  const Problem problem = Problem::conv({1, 1, 2, 2, 2}, {1, 1, 2, 2, 2}, {.flip = true});
  const Elements digits{1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1};
  EXPECT_THAT(reference_result(problem, {{8, 7, 6, 5, 4, 3, 2, 1}, digits}), ElementsAre(12345678));
}

TEST(Examples, GroupsSeeTheirOwnChannels) {
  const Problem problem = Problem::conv({1, 4, 1}, {4, 2, 1}, {.groups = 2});
  EXPECT_THAT(reference_result(problem, {{1, 2, 3, 4}, {10, 1, 1, 10, 10, 1, 1, 10}}),
              ElementsAre(12, 21, 34, 43));
}

TEST(Examples, BiasAndResidualComeBeforeTheActivation) {
  Problem problem = Problem::conv({1, 1, 2}, {2, 1, 1});
  problem.residual = Dims{};
  problem.activation = {Activation::Kind::relu};
  const Values values{{1, 2}, {1, -1}, /*bias=*/{-10, 10}, /*residual=*/{100, 3, -100, 4}};
  EXPECT_THAT(reference_result(problem, values), ElementsAre(91, 0, 0, 12));
}

TEST(Examples, TransposedConvolutionHasTheSameEpilogue) {
  Problem problem = Problem::conv_transpose({1, 1, 2}, {1, 1, 3}, {.stride = 2});
  EXPECT_THAT(reference_result(problem, {{1, 10}, {1, 2, 3}}), ElementsAre(1, 2, 13, 20, 30));
  problem.residual = Dims{};
  problem.activation = Activation::clamp(0, 25);
  EXPECT_THAT(reference_result(problem, {{1, 10}, {1, 2, 3}, {-2}, {0, 5, 0, 0, 0}}),
              ElementsAre(0, 5, 11, 18, 25));
}

TEST(Examples, Activations) {
  using enum Activation::Kind;
  const Elements x{-4, -1, 0, 2, 7};
  EXPECT_THAT(activated(x, {relu}), ElementsAre(0, 0, 0, 2, 7));
  EXPECT_THAT(activated(x, {relu6}), ElementsAre(0, 0, 0, 2, 6));
  EXPECT_THAT(activated(x, Activation::clamp(-2, 1)), ElementsAre(-2, -1, 0, 1, 1));
  EXPECT_THAT(activated(x, Activation::leaky_relu(0.5)), ElementsAre(-2, -0.5, 0, 2, 7));
  EXPECT_THAT(activated(x, {hardswish}), near({0, -1.0 / 3, 0, 5.0 / 3, 7}));

  const double ln3 = std::log(3.0);
  EXPECT_THAT(activated({-1000, -ln3, 0, ln3, 1000}, {sigmoid}), near({0, 0.25, 0.5, 0.75, 1}));
  EXPECT_THAT(activated({-1000, -ln3, 0, ln3, 1000}, {tanh}), near({-1, -0.8, 0, 0.8, 1}));
  EXPECT_THAT(activated({-1000, -ln3, ln3, 1000}, {silu}), near({0, -ln3 / 4, ln3 * 3 / 4, 1000}));
  // x times the normal distribution at x, which is 0.8413... at 1.
  EXPECT_THAT(activated({-1000, -1, 1, 1000}, {gelu}),
              near({0, -0.15865525393145705, 0.84134474606854295, 1000}));
}

TEST(Examples, NanPassesThroughEveryActivation) {
  using enum Activation::Kind;
  for (const auto kind : {none, relu, relu6, sigmoid, tanh, silu, gelu, hardswish}) {
    EXPECT_TRUE(std::isnan(activated({std::nan("")}, {kind})[0]));
  }
  EXPECT_TRUE(std::isnan(activated({std::nan("")}, Activation::clamp(0, 1))[0]));
  EXPECT_TRUE(std::isnan(activated({std::nan("")}, Activation::leaky_relu(0))[0]));
}

TEST(Examples, SumsAreInF64AndRoundedOnce) {
  EXPECT_THAT(filter({0x1p30, 1, -0x1p30}, {1, 1, 1}), ElementsAre(1));
  // 257 lies half way between two values of bf16; the small term decides, even beyond f32.
  const Problem problem = with_kind(Problem::conv({1, 1, 3}, {1, 1, 3}),
                                    {Pass::forward, DType::bf16, DType::bf16, DType::bf16});
  EXPECT_THAT(reference_result(problem, {{256, 1, 0}, {1, 1, 1}}), ElementsAre(256));
  EXPECT_THAT(reference_result(problem, {{256, 1, 0x1p-30}, {1, 1, 1}}), ElementsAre(258));
}

TEST(Examples, ComputeTypeRoundsBothFactorsAndNothingElse) {
  Problem problem = Problem::conv({1, 1, 1}, {1, 1, 1});
  problem.compute = DType::bf16;
  EXPECT_THAT(reference_result(problem, {{257}, {259}, {257}}), ElementsAre(256 * 260 + 257));
  problem.pass = Pass::grad_input;
  EXPECT_THAT(reference_result(problem, {{257}, {259}}), ElementsAre(256 * 260));
  problem.pass = Pass::grad_weight;
  EXPECT_THAT(reference_result(problem, {{257}, {259}, {0}}), ElementsAre(256 * 260, 259));
}

}  // namespace
}  // namespace faltung::test
