// Where and how the tensors lie in memory changes no result.

#include "conformance/samples.hpp"
#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using Memory = SolverTest;

TEST_P(Memory, InputAsEveryView) {
  for (Problem problem : typical_layers()) {
    for (Index view = 0; view < kInputViews; ++view) {
      problem.x.strides =
          strides_of(static_cast<ViewKind>(view), problem.x_shape(), problem.layout);
      check(problem);
    }
  }
}

TEST_P(Memory, OutputAsEveryView) {
  for (Problem problem : typical_layers()) {
    for (Index view = 0; view < kOutputViews; ++view) {
      problem.y.strides =
          strides_of(static_cast<ViewKind>(view), problem.y_shape(), problem.layout);
      problem.residual = std::nullopt;
      check(problem);
      problem.residual = problem.y.strides;
      check(problem, Handover{.in_place = true});
    }
  }
}

TEST_P(Memory, ResidualAsEveryView) {
  for (Problem problem : typical_layers()) {
    problem.activation = {Activation::Kind::relu};
    for (Index view = 0; view < kInputViews; ++view) {
      problem.residual = strides_of(static_cast<ViewKind>(view), problem.y_shape(), problem.layout);
      check(problem, Handover{.in_place = false});
    }
  }
}

TEST_P(Memory, WeightsAsEveryView) {
  for (const Problem& problem : typical_layers()) {
    for (Index view = 0; view < kInputViews; ++view) {
      for (const WeightOrder order : {WeightOrder::out_in_taps, WeightOrder::out_taps_in}) {
        check(problem,
              Handover{.weights_view = static_cast<ViewKind>(view), .weight_order = order});
      }
    }
  }
}

TEST_P(Memory, AnyAlignmentBesideEitherGuard) {
  for (Problem problem : typical_layers()) {
    problem.residual = Dims{};
    for (const Placement placement : {Placement::at_end, Placement::at_start}) {
      for (const Index misalignment : {0, 1, 2, 4}) {
        check(problem, Handover{.site = {placement, misalignment}});
      }
    }
  }
}

TEST_P(Memory, LentOrNotWithConstantWeightsOrNot) {
  for (const Problem& problem : typical_layers()) {
    for (const bool lent : {false, true}) {
      for (const bool constant : {false, true}) {
        check(problem, Handover{.lends_memory = lent, .constant_weights = constant});
      }
    }
  }
}

TEST_P(Memory, WorkspaceIsBoundedAsImagesGrow) {
  constexpr Index kBytesPerThread = Index{8} << 20;
  constexpr Index kGradientBytes = Index{64} << 20;
  const Handover handover;
  const Options options = options_for(handover);
  const auto check_bound = [&](const Problem& problem) {
    const Index weights = element_count(problem.w_shape()) * size_of(problem.w.type);
    const Index bound =
        handover.threads * kBytesPerThread +
        (problem.pass == Pass::grad_weight ? std::max(kGradientBytes, 2 * weights) : 0);
    for_each_candidate(problem, options, "planned only", [&](const detail::Candidate& candidate) {
      EXPECT_LE(plan_for(problem, options, candidate).workspace_bytes(), bound);
    });
  };

  for (Problem layer : typical_layers()) {
    for (const Pass pass : kPasses) {
      layer.pass = pass;
      Problem everywhere = layer;
      for (std::size_t axis = 0; axis < layer.axes.size(); ++axis) {
        Problem long_one = layer;
        long_one.axes[axis].size = 3'000'000;
        check_bound(long_one);
        everywhere.axes[axis].size = 4000;
      }
      check_bound(everywhere);
      Problem many = layer;
      many.batch = 1'000'000;
      check_bound(many);
    }
  }
  check_bound(Problem::parse("mb1_ic256oc256_ih64kh13ph6 pass=grad_input"));
  check_bound(Problem::parse("mb1_ic512oc512_ih65kh3dh11ph12 pass=grad_input"));
}

FALTUNG_TEST_EVERY_SOLVER(Memory);

}  // namespace
}  // namespace faltung::test
