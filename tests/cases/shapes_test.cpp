#include "cases/hard_cases.hpp"
#include "faltung/error.hpp"
#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

constexpr std::array kPlainLayouts{Layout::channels_first, Layout::channels_last};

TEST(HardShapes, GiveTheStatedOutput) {
  int checked = 0;
  for (const HardCase& hard : hard_cases()) {
    if (!hard.output) continue;
    for (const Layout layout : kPlainLayouts) {
      EXPECT_EQ(result_shape(hard.problem(layout)), in_layout(*hard.output, layout)) << hard.why;
    }
    ++checked;
  }
  EXPECT_GE(checked, 23);
}

TEST(HardShapes, AreRefusedWhereStated) {
  int checked = 0;
  for (const HardCase& hard : hard_cases()) {
    if (hard.output) continue;
    for (const Layout layout : kPlainLayouts) {
      EXPECT_THROW(hard.problem(layout), InvalidArgument) << hard.why;
    }
    ++checked;
  }
  EXPECT_GE(checked, 6);
}

// Small problems run in every type. To save time, larger ones run in f32 and bf16, and the largest
// in f32 alone.
bool is_worth_running(const Problem& problem, const Kind& kind) {
  const Index outputs = element_count(problem.y_shape());
  const Index products = multiply_adds(problem);
  if (kind == Kind{kind.pass}) return true;
  if (kind == Kind{kind.pass, DType::bf16, DType::bf16, DType::bf16}) return products < 10'000'000;
  return products < 1'000'000 && outputs < 20'000;
}

using HardResults = SolverTest;

TEST_P(HardResults, InEveryPassLayoutAndType) {
  for (const HardCase& hard : hard_cases()) {
    if (!hard.output) continue;
    SCOPED_TRACE(hard.why);
    for (const Problem& problem : in_every_layout(hard.problem())) {
      for (const Kind& kind : kinds()) {
        if (is_worth_running(problem, kind)) check(with_kind(problem, kind));
      }
    }
  }
}

FALTUNG_TEST_EVERY_SOLVER(HardResults);

}  // namespace
}  // namespace faltung::test
