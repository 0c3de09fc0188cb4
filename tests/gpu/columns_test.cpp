// im2col, col2im, pack_weights, convert and the copy of Weights on a GPU, against the CPU.
#include <gmock/gmock.h>

#include <cmath>

#include "cases/hard_cases.hpp"
#include "columns/specimen.hpp"
#include "core/element.hpp"
#include "faltung/convert.hpp"
#include "gpu/gpu_test.hpp"
#include "support/crash_note.hpp"
#include "support/kinds.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using detail::gpu::Mirror;

const Options kOnCpu{.algorithm = Algorithm::reference};

class Moves : public GpuTest {
 protected:
  void check(Specimen specimen) {
    if (HasFailure()) return;
    specimen.vary(random_);
    specimen.site.misalignment *= 8;
    const CrashNote crash_note(specimen.to_string());
    SCOPED_TRACE(specimen.to_string());
    const Problem& problem = specimen.problem;
    const Elements x = small_integers(random_, problem.x_shape());
    EXPECT_TRUE(specimen.unfold(x, on_gpu()) == specimen.unfold(x, kOnCpu)) << "im2col";

    const auto view = static_cast<ViewKind>(random_.between(0, kInputViews - 1));
    const Dims strides = strides_of(view, problem.w_shape(), Layout::channels_first);
    const Elements w = small_integers(random_, problem.w_shape());
    EXPECT_TRUE(specimen.pack(w, strides, on_gpu()) == specimen.pack(w, strides, kOnCpu))
        << "pack_weights";

    if (detail::is_integer(specimen.matrix_type)) return;
    const Elements matrix = small_integers(random_, specimen.matrix_shape());
    const Elements start = random_.chance(0.5) ? x : Elements{};
    EXPECT_TRUE(specimen.fold(matrix, start, on_gpu()) == specimen.fold(matrix, start, kOnCpu))
        << "col2im";
  }

  // Ties, both ends of each range, and values whose rounding through f32 would differ.
  Elements awkward_values(Index count) {
    Elements values{0.0,
                    -0.0,
                    HUGE_VAL,
                    -HUGE_VAL,
                    NAN,
                    65519.99,
                    65520.0,
                    0x1p-25,
                    0x1p-134,
                    1 + 0x1p-11,
                    1 + 0x1p-8,
                    1 + 0x1p-11 + 0x1p-40,
                    1e300,
                    -1e-300,
                    0x1p-149,
                    0x1.ffp127,
                    -1 - 0x1.8p-7 + 0x1p-40};
    while (std::ssize(values) < count) {
      values.push_back(
          std::ldexp(random_.uniform(-1, 1), static_cast<int>(random_.between(-30, 18))));
    }
    return values;
  }

  Random random_{test_seed(), GetParam().name};
};

TEST_P(Moves, RandomColumns) {
  for (const ColumnOrder order : kOrders) {
    for (const Specimen& specimen : small_specimens(order, problem_count(0.25))) check(specimen);
  }
}

TEST_P(Moves, AlignedColumnsOfManyBlocks) {
  for (const char* layer :
       {"mb2_ic16oc1_ih16kh3ph1", "mb8_ic8oc1_iw600kw2sw2", "mb1_ic264oc1_ih4kh2"}) {
    for (const Problem& problem : in_every_layout(with_kind(Problem::parse(layer), {}))) {
      for (const ColumnOrder order : kOrders) check({problem, order});
    }
  }
}

TEST_P(Moves, HardCases) {
  int checked = 0;
  for (const HardCase& hard : hard_cases()) {
    if (!hard.output) continue;
    for (const ColumnOrder order : kOrders) {
      const Specimen specimen(
          hard.problem(random_.pick({Layout::channels_first, Layout::channels_last})), order);
      if (!specimen.is_valid() || element_count(specimen.matrix_shape()) > 100'000) continue;
      check(specimen);
      ++checked;
    }
  }
  EXPECT_GT(checked, 40);
}

TEST_P(Moves, ConvertRoundsOnceAndKeepsTheTail) {
  using enum DType;
  const Dims shape{3, 7, 101};
  for (const DType from_type : {f32, f64, f16, bf16}) {
    for (const DType to_type : {f32, f64, f16, bf16}) {
      for (const ViewKind view : {ViewKind::dense, ViewKind::transposed, ViewKind::reversed}) {
        Tensor from(shape, {from_type, strides_of(view, shape, Layout::channels_first)},
                    Layout::channels_first, {Placement::at_start});
        from.assign(awkward_values(element_count(shape)));
        Tensor to(shape, {to_type}, Layout::channels_first,
                  {random_.pick({Placement::at_start, Placement::at_end})});
        to.poison();
        Mirror mirror(GetParam().device);
        convert(mirror.input(from.view()), mirror.output(to.view()), on_gpu());
        mirror.fetch();
        EXPECT_TRUE(to.marks_intact());

        const Elements sources = from.elements();
        const Elements results = to.elements();
        for (std::size_t i = 0; i < sources.size(); ++i) {
          const double want = detail::round_to(to_type, sources[i]);
          ASSERT_TRUE(std::isnan(want)
                          ? std::isnan(results[i])
                          : results[i] == want && std::signbit(results[i]) == std::signbit(want))
              << std::hexfloat << sources[i] << " became " << results[i] << ", not " << want;
        }
      }
    }
  }
}

TEST_P(Moves, CopiedWeightsOutliveTheirSource) {
  const Plan plan(Problem::conv({1, 2, 3}, {2, 2, 1}), on_gpu());
  const Weights weights = [] {
    const std::vector<float> taps{1, 2, 3, 4};
    const std::vector<float> bias{100, 200};
    Mirror gone(GetParam().device);
    return Weights(gone.input({taps.data(), {2, 2, 1}, {1, 2, 1}}), gone.extras({.bias = bias}));
  }();
  const std::vector<float> x{1, 0, 1, 0, 1, 1};
  std::vector<float> y(6);
  Mirror mirror(GetParam().device);
  plan.run(mirror.input(x), weights, mirror.output(y));
  mirror.fetch();
  EXPECT_EQ(y, (std::vector<float>{101, 103, 104, 202, 204, 206}));
}

TEST_P(Moves, HostAndMisalignedMemoryIsRefused) {
  const auto message = [](detail::FunctionRef<void()> call) -> std::string {
    try {
      call();
    } catch (const InvalidArgument& error) {
      return error.what();
    }
    return "no error";
  };
  const Plan plan(Problem::conv({1, 1, 4}, {1, 1, 1}), on_gpu());
  std::vector<float> x(4, 1);
  std::vector<float> w(1, 1);
  std::vector<float> y(5, 7);
  Mirror mirror(GetParam().device);
  const Weights weights = Weights::borrow(mirror.input(w), mirror.extras({}));
  const ConstView input = mirror.input(x);
  const View output = mirror.output(y);
  const View shifted(static_cast<std::byte*>(output.data) + 2, DType::f32, {4});

  using testing::StartsWith;
  EXPECT_THAT(message([&] { plan.run(x, weights, output); }),
              StartsWith("input points at host memory"));
  EXPECT_THAT(message([&] { plan.run(input, weights, y); }),
              StartsWith("output points at host memory"));
  EXPECT_THAT(message([&] { plan.run(input, weights, shifted); }),
              StartsWith("output starts 2 bytes past"));
  EXPECT_THAT(message([&] { plan.run(input, Weights(w), output); }),
              StartsWith("the weights lie on device cpu"));
  EXPECT_THAT(message([&] { Weights(w, mirror.extras({})); }),
              StartsWith("weights points at host memory"));
  EXPECT_THAT(message([&] { Plan(plan.problem()).run(x, weights, y); }),
              StartsWith("the weights lie on device"));
  EXPECT_THAT(message([&] { im2col({x.data(), {1, 1, 4}}, output, {{1}}, on_gpu()); }),
              StartsWith("x points at host memory"));
  mirror.fetch();
  EXPECT_EQ(y, std::vector<float>(5, 7));
}

FALTUNG_TEST_EVERY_GPU(Moves);

}  // namespace
}  // namespace faltung::test
