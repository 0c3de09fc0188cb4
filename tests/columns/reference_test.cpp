// The fast im2col, col2im and pack_weights against the reference.

#include "cases/hard_cases.hpp"
#include "columns/specimen.hpp"
#include "core/element.hpp"
#include "core/names.hpp"
#include "faltung/error.hpp"
#include "support/columns.hpp"
#include "support/kinds.hpp"
#include "support/solver_test.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

// Each is too large for one tile in its own way.
constexpr std::array kLargeLayers{
    "mb1_ic4oc1_iw9000kw3sw2pw2",          "mb1_ic4oc1_ih130kh2sh2ph1_iw90kw3sw3pw1",
    "mb1_ic700oc1_ih3kh3ph1_iw17kw3pw0",   "mb300_ic4oc1_ih4kh2ph0_iw33kw3sw3pw1",
    "mb1_ic4oc1_iw40000kw38000sw30000pw9", "mb1_ic4oc1_id40kd3sd2pd1_ih20kh1ph0_iw22kw2sw2pw0",
    "mb1_ic64oc1_iw900kw5sw2dw200pw20",    "mb1_ic4oc1_ih120kh118sh9ph1_iw150kw150pw0"};

class FastColumns : public IsaTest {
 protected:
  static void check(Specimen specimen, Random& random) {
    specimen.vary(random);
    const Options options{.isa = GetParam(), .threads = random.pick({1, 2, 5})};
    SCOPED_TRACE(specimen.to_string());
    const Elements x = small_integers(random, specimen.problem.x_shape());
    EXPECT_TRUE(specimen.unfold(x, options) == specimen.unfold(x, kByReference)) << "im2col";

    if (detail::is_integer(specimen.matrix_type)) return;
    const Elements matrix = small_integers(random, specimen.matrix_shape());
    const Elements start = random.chance(0.5) ? x : Elements{};
    EXPECT_TRUE(specimen.fold(matrix, start, options) == specimen.fold(matrix, start, kByReference))
        << (start.empty() ? "col2im" : "col2im, accumulating");
  }

  static Random random_on_isa() { return Random(test_seed(), detail::name_of(GetParam())); }

  static Problem with_random_settings(Problem problem, Random& random) {
    problem.layout = random.pick(kLayouts);
    problem.padding_mode = static_cast<PaddingMode>(random.between(0, 5));
    problem.flip = random.chance(0.3);
    return problem;
  }
};

TEST_P(FastColumns, RandomLayers) {
  Random random = random_on_isa();
  for (const ColumnOrder order : kOrders) {
    for (const Specimen& specimen : small_specimens(order, problem_count())) {
      check(specimen, random);
      if (HasFailure()) return;
    }
  }
}

TEST_P(FastColumns, LayersOfManyTiles) {
  Random random = random_on_isa();
  for (const char* layer : kLargeLayers) {
    for (const ColumnOrder order : kOrders) {
      check({with_random_settings(Problem::parse(layer), random), order}, random);
    }
  }
}

TEST_P(FastColumns, HardCases) {
  Random random = random_on_isa();
  int checked = 0;
  for (const HardCase& hard : hard_cases()) {
    if (!hard.output) continue;
    SCOPED_TRACE(hard.why);
    for (const ColumnOrder order : kOrders) {
      Specimen specimen(hard.problem(random.pick({Layout::channels_first, Layout::channels_last})),
                        order);
      if (!specimen.is_valid() || element_count(specimen.matrix_shape()) > 100'000) continue;
      check(specimen, random);
      ++checked;
    }
  }
  EXPECT_GT(checked, 40);
}

TEST_P(FastColumns, BroadcastInputsAndEveryViewOfWeights) {
  Random random = random_on_isa();
  const Options options{.isa = GetParam()};
  for (const ColumnOrder order : kOrders) {
    for (Specimen specimen : small_specimens(order, problem_count(0.4))) {
      specimen.vary(random);
      Problem& problem = specimen.problem;
      problem.x.strides =
          strides_of(random.pick({ViewKind::broadcast_batch, ViewKind::broadcast_channels}),
                     problem.x_shape(), problem.layout);
      SCOPED_TRACE(specimen.to_string());
      const Elements x = small_integers(random, problem.x_shape());
      ASSERT_TRUE(specimen.unfold(x, options) == specimen.unfold(x, kByReference));

      const auto view = static_cast<ViewKind>(random.between(0, kInputViews - 1));
      const Dims strides = strides_of(view, problem.w_shape(), Layout::channels_first);
      const Elements w = small_integers(random, problem.w_shape());
      ASSERT_EQ(specimen.pack(w, strides, options), specimen.pack(w, strides, kByReference));
    }
  }
}

TEST_P(FastColumns, Col2imHasTheSameBitsForEveryThreadCount) {
  Random random = random_on_isa();
  for (const char* layer : {"mb1_ic4oc1_ih30kh5ph4_iw24kw3pw3", "mb1_ic4oc1_iw3000kw9sw2pw30"}) {
    for (const ColumnOrder order : kOrders) {
      const Specimen specimen(with_random_settings(Problem::parse(layer), random), order);
      SCOPED_TRACE(specimen.to_string());
      Elements matrix(element_count(specimen.matrix_shape()));
      for (double& element : matrix) element = random.uniform(-1, 1);
      const Elements alone = specimen.fold(matrix, {}, {.isa = GetParam(), .threads = 1});
      for (const int threads : {2, 7}) {
        EXPECT_TRUE(specimen.fold(matrix, {}, {.isa = GetParam(), .threads = threads}) == alone);
      }
    }
  }
}

FALTUNG_TEST_EVERY_ISA(FastColumns);

TEST(ColumnOptions, AnAlgorithmWithoutColumnsIsUnsupported) {
  const std::vector<float> x{1, 2, 3};
  std::vector<float> matrix(4);
  const ConstView input(x.data(), {1, 1, 3});
  EXPECT_THROW(im2col(input, matrix, {{2}}, {.algorithm = Algorithm::winograd}), Unsupported);
  EXPECT_EQ(matrix, std::vector<float>(4));
  im2col(input, matrix, {{2}}, {.algorithm = Algorithm::im2col});
  EXPECT_EQ(matrix, (std::vector<float>{1, 2, 2, 3}));
}

}  // namespace
}  // namespace faltung::test
