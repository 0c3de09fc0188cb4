// What only the weight gradient meets: sums of millions of terms, and weights cut into blocks.

#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using WeightGradient = SolverTest;

Problem gradient_of(const std::string& layer) {
  return Problem::parse(layer + " pass=grad_weight");
}

TEST_P(WeightGradient, MillionsOfEqualTermsStayAccurate) {
  for (const char* layer : {"mb2_ic1oc1_ih1000kh1", "mb400000_ic1oc1_iw3kw2"}) {
    check(gradient_of(layer), Data::constant);
  }
}

TEST_P(WeightGradient, KernelsLargerThanABlock) {
  for (const char* layer : {"mb1_ic1oc2_iw9000kw8980pw3", "g4mb1_ic4oc4_ih70kh67ph1",
                            "mb1_ic16oc16_id6kd5pd1", "mb2_ic20oc3_ih24kh21sh2ph2"}) {
    for (const Problem& problem : in_every_layout(gradient_of(layer))) check(problem);
  }
}

TEST_P(WeightGradient, NarrowGroups) {
  for (const Index in : {1, 2, 3, 4, 8}) {
    for (const Index out : {1, 2, 5}) {
      constexpr Index kGroups = 36;  // ends inside a vector
      Problem layer = Problem::conv({2, kGroups * in, 5, 11}, {kGroups * out, in, 3, 3},
                                    {.padding = 1, .groups = kGroups});
      layer.pass = Pass::grad_weight;
      for (const Problem& problem : in_every_layout(layer)) check(problem);
    }
  }
}

TEST_P(WeightGradient, EmptyBatchWritesZeros) {
  for (const char* layer : {"mb0_ic40oc40_ih9kh3ph1", "g24mb0_ic24oc48_ih9kh3ph1"}) {
    for (const Problem& problem : in_every_layout(gradient_of(layer))) check(problem);
  }
}

FALTUNG_TEST_EVERY_SOLVER(WeightGradient);

}  // namespace
}  // namespace faltung::test
