// The gradients are defined by the forward pass: for all x, w and y,
//   <conv(x, w), y> = <x, grad_input(y, w)> = <w, grad_weight(x, y)>.
// With small integers in f64 these hold exactly.

#include "reference/algebra.hpp"
#include "support/random_problem.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

void check_identities(Problem problem) {
  SCOPED_TRACE(problem.to_string());
  Random random = random_for(problem);
  const Elements x = small_integers(random, problem.x_shape());
  const Elements w = small_integers(random, problem.w_shape());
  const Elements y = small_integers(random, problem.y_shape());
  const Elements bias = small_integers(random, {problem.out_channels});
  const auto run = [&](Pass pass, const Values& values) {
    return reference_result(with_kind(problem, {pass, DType::f64, DType::f64, DType::f64}), values);
  };

  // The forward pass is linear in the weights and the bias together.
  Elements parameters = w;
  parameters.insert(parameters.end(), bias.begin(), bias.end());
  EXPECT_EQ(dot(run(Pass::forward, {x, w, bias}), y),
            dot(parameters, run(Pass::grad_weight, {x, y, bias})));

  // In x it is linear once the padding's own share is taken away.
  const double padding = dot(run(Pass::forward, {Elements(x.size()), w}), y);
  EXPECT_EQ(dot(run(Pass::forward, {x, w}), y) - padding, dot(x, run(Pass::grad_input, {y, w})));
}

TEST(Adjoint, HoldsInEveryPaddingMode) {
  using enum PaddingMode;
  for (const PaddingMode mode : {zeros, constant, reflect, replicate, circular, symmetric}) {
    const std::uint64_t seed = test_seed() + static_cast<std::uint64_t>(mode);
    for (Problem problem : random_problems(seed, problem_count(0.05))) {
      problem.padding_mode = mode;
      problem.pad_value = mode == constant ? 7 : 0;
      problem.activation = {};
      problem.residual = std::nullopt;
      check_identities(problem);
    }
  }
}

}  // namespace
}  // namespace faltung::test
