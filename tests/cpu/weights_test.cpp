// What the packings promise beyond right results.

#include <gmock/gmock.h>

#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using Packing = IsaTest;

TEST_P(Packing, ScaledWeightsStayAtEightBits) {
  for (const char* text : {"mb1_ic256oc256_ih28kh3ph1", "mb1_ic1024oc512_ih14kh1"}) {
    const Kind kind{Pass::forward, DType::f32, DType::s8, DType::f32};
    for (const Problem& problem : in_every_layout(with_kind(Problem::parse(text), kind))) {
      const Dims w = problem.w_shape();
      EXPECT_LE(Plan(problem, {.isa = GetParam()}).packed_bytes(),
                w[0] * w[1] * w[2] * w[3] * 1.05);
    }
  }
}

// The zero points of x go into the packed bias, and the scales into the packing too.
TEST_P(Packing, IsNotSharedBetweenQuantizations) {
  Problem problem = with_kind(Problem::conv({1, 8, 5}, {4, 8, 1}),
                              {Pass::forward, DType::u8, DType::s8, DType::u8});
  const std::vector<std::uint8_t> x(40, 10);
  const std::vector<std::int8_t> ones(32, 1);
  const Weights weights(ones);
  std::vector<std::uint8_t> y(20);
  for (const auto& [quantization, wanted] : {std::pair{Quantization{}, 80},
                                             {{.x_zero_point = 4}, 48},
                                             {{.x_scale = 0.5}, 40},
                                             {{.y_scale = 4, .y_zero_point = 3}, 23}}) {
    problem.quantization = quantization;
    Plan(problem, {.isa = GetParam()}).run(x, weights, y);
    EXPECT_THAT(y, testing::Each(wanted));
  }
}

FALTUNG_TEST_EVERY_ISA(Packing);

}  // namespace
}  // namespace faltung::test
