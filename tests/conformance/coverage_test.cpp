// A refusal passes every other test here, so these make sure that there are not too many.

#include "conformance/samples.hpp"
#include "support/random_problem.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using Coverage = SolverTest;

TEST_P(Coverage, SolverTakesSomeTypicalLayer) {
  for (const Problem& problem : typical_layers()) {
    for (const Kind& kind : kinds()) {
      if (!candidates(with_kind(problem, kind), options_for({})).empty()) return;
    }
  }
  FAIL() << "the solver goes untested: add a problem that it takes to typical_layers()";
}

FALTUNG_TEST_EVERY_SOLVER(Coverage);

using CoverageOfAuto = IsaTest;

testing::AssertionResult is_served(const Problem& problem, const Options& options) {
  testing::AssertionResult failure = testing::AssertionFailure() << problem.to_string();
  for (const detail::Bid& bid : detail::survey(problem, options)) {
    if (bid.solver->family == Algorithm::reference) return failure << "\n  asks the reference";
    if (!bid.offer.candidates.empty()) return testing::AssertionSuccess();
    failure << "\n  " << bid.solver->name << ": " << bid.offer.refusal;
  }
  return failure;
}

TEST_P(CoverageOfAuto, TakesEveryValidProblem) {
  for (const Kind& kind : kinds()) {
    std::vector<Problem> problems =
        random_problems(test_seed(), problem_count(kind == Kind{kind.pass} ? 3 : 0.2), kind);
    for (const auto list : {typical_layers, odd_layers, large_layers, long_sums}) {
      for (const Problem& problem : list()) problems.push_back(with_kind(problem, kind));
    }
    for (const Problem& problem : problems) {
      ASSERT_TRUE(is_served(problem, {.isa = GetParam()}));
      ASSERT_TRUE(
          is_served(problem, {.math = Math::strict, .isa = GetParam(), .constant_weights = false}));
    }
  }
}

FALTUNG_TEST_EVERY_ISA(CoverageOfAuto);

}  // namespace
}  // namespace faltung::test
