// Hard cases that need particular values. Their results are known without the reference.

#include <gmock/gmock.h>

#include <cmath>

#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

Values filled(const Problem& problem, double input, double weight) {
  const Dims weights = problem.pass == Pass::grad_weight ? problem.y_shape() : problem.w_shape();
  return {.input = Elements(element_count(problem.x_shape()), input),
          .weights = Elements(element_count(weights), weight)};
}

std::vector<Index> not_finite(const Elements& elements) {
  std::vector<Index> places;
  for (Index i = 0; i < std::ssize(elements); ++i) {
    if (!std::isfinite(elements[i])) places.push_back(i);
  }
  return places;
}

class HardValues : public SolverTest {
 protected:
  void for_each_result(const Problem& problem, const Values& values,
                       detail::FunctionRef<void(const Elements&)> test) {
    const Options options = options_for({});
    for (const Problem& placed : in_every_layout(problem)) {
      Trial trial(placed, values);
      for_each_candidate(placed, options, "chosen data", [&](const detail::Candidate& candidate) {
        test(trial.run(plan_for(placed, options, candidate)));
      });
    }
  }
};

TEST_P(HardValues, EightBitProductsDoNotSaturateInSixteenBits) {
  const Problem problem = with_kind(Problem::parse("mb1_ic4oc4_ih3kh1"),
                                    {Pass::forward, DType::u8, DType::s8, DType::s32});
  for_each_result(problem, filled(problem, 255, 127),
                  [](const Elements& y) { EXPECT_THAT(y, testing::Each(129540)); });
}

TEST_P(HardValues, BiasGradientOfOnesCountsPastWhatBf16Can) {
  const Problem problem = with_kind(Problem::parse("mb1_ic1oc2_ih80kh3sh2ph1"),
                                    {Pass::grad_weight, DType::bf16, DType::bf16, DType::bf16});
  Values values = filled(problem, 1, 1);
  values.bias.resize(2);
  for_each_result(problem, values, [](const Elements& gradients) {
    EXPECT_EQ(Elements(gradients.end() - 2, gradients.end()), Elements(2, 1600));
  });
}

TEST_P(HardValues, CausalOutputsDoNotSeeLaterNans) {
  constexpr Index kChannels = 16;
  constexpr Index kLength = 12;
  for (const Index batch : {4, 16, 32}) {
    for (const Index groups : {Index{1}, kChannels}) {
      const Problem problem =
          Problem::conv({batch, kChannels, kLength}, {kChannels, kChannels / groups, 3},
                        {.padding = Padding::Rule::causal, .groups = groups});
      Values values = filled(problem, 1, 1);
      for (Index c = 0; c < kChannels; ++c) {
        const Index end = (kChannels + c + 1) * kLength;  // of this channel of the second sample
        std::fill_n(values.input.begin() + end - 4, 4, std::nan(""));
      }
      for_each_result(problem, values, [&](const Elements& y) {
        EXPECT_EQ(not_finite(y), not_finite(values.input));
      });
    }
  }
}

TEST_P(HardValues, OneNanOrInfinitySpoilsOnlyItsWindow) {
  const Problem problem = Problem::parse("mb1_ic64oc64_ih16kh3ph1");
  const auto flat = [](Index channel, Index row, Index column) {
    return (channel * 16 + row) * 16 + column;
  };
  std::vector<Index> window;
  for (Index k = 0; k < 64; ++k) {
    for (const Index row : {4, 5, 6}) {
      for (const Index column : {8, 9, 10}) window.push_back(flat(k, row, column));
    }
  }
  for (const double value : {std::nan(""), HUGE_VAL}) {
    Values values = filled(problem, 1, 1);
    values.input[flat(37, 5, 9)] = value;
    for_each_result(problem, values, [&](const Elements& y) { EXPECT_EQ(not_finite(y), window); });
  }
}

FALTUNG_TEST_EVERY_SOLVER(HardValues);

}  // namespace
}  // namespace faltung::test
