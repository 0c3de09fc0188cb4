// im2col, col2im and pack_weights, against the definition of each order and against convolution.

#include "faltung/columns.hpp"

#include <gmock/gmock.h>

#include "core/index.hpp"
#include "reference/algebra.hpp"
#include "support/columns.hpp"
#include "support/random_problem.hpp"
#include "support/solver_test.hpp"

namespace faltung::test {
namespace {

using enum ColumnOrder;
using detail::round_up;

// A random layer, with its input, and columns in one order.
struct Layer {
  Problem problem;
  Columns columns;
  Elements x;
  Index taps = 1;
  Index positions = 1;

  Layer(const Problem& given, const MatrixFormat& format, Random& random)
      : problem(given), x(small_integers(random, given.x_shape())) {
    problem.activation = {};
    problem.residual = std::nullopt;
    columns = columns_of(problem, format);
    taps = element_count(columns.kernel);
    for (const Axis& axis : problem.axes) positions *= axis.output();
  }

  // Of the input `elements`, which become what the view can hold.
  Elements unfold(Elements& elements) const {
    Tensor input(problem.x_shape(), problem.x, problem.layout);
    input.assign(elements);
    input.freeze();
    elements = input.elements();
    Tensor matrix(columns.shape(problem.x_shape()), {});
    matrix.poison();
    im2col(input.view(), matrix.view(), columns, kByReference);
    EXPECT_TRUE(matrix.marks_intact());
    return matrix.elements();
  }

  // The table of the orders, for columns that hold `count` positions.
  Index column_index(Index n, Index c, Index t, Index p, Index count) const {
    const Index channels = problem.in_channels;
    switch (columns.format.order) {
      case channel_major: return ((n * channels + c) * taps + t) * count + p;
      case batch_inner: return ((c * taps + t) * count + p) * problem.batch + n;
      case tap_major:
        return (n * count + p) * round_up(taps * channels, columns.format.align) + t * channels + c;
      case blocked4: return (((n * channels / 4 + c / 4) * taps + t) * count + p) * 4 + c % 4;
    }
    return -1;
  }

  Index weight_index(Index k, Index c, Index t) const {
    const Index channels = problem.in_channels / problem.groups;
    if (columns.format.order == tap_major) {
      return k * round_up(taps * channels, columns.format.align) + t * channels + c;
    }
    if (columns.format.order == blocked4)
      return ((k * channels / 4 + c / 4) * taps + t) * 4 + c % 4;
    return (k * channels + c) * taps + t;
  }

  Elements multiply(const Elements& weights, const Elements& matrix) const {
    const Index in = problem.in_channels / problem.groups;
    const Index out = problem.out_channels / problem.groups;
    Elements y(element_count(problem.y_shape()));
    for (Index i = 0; i < std::ssize(y); ++i) {
      const Index n = i / positions / problem.out_channels;
      const Index k = i / positions % problem.out_channels;
      for (Index c = 0; c < in; ++c) {
        for (Index t = 0; t < taps; ++t) {
          y[i] += weights[weight_index(k, c, t)] *
                  matrix[column_index(n, k / out * in + c, t, i % positions, positions)];
        }
      }
    }
    return y;
  }
};

class Orders : public testing::TestWithParam<ColumnOrder> {
 protected:
  static void for_each_layer(detail::FunctionRef<void(Layer&, Random&)> test) {
    const ColumnOrder order = GetParam();
    int left = 20;
    for (const Problem& problem : random_problems(test_seed(), 200)) {
      if (multiply_adds(problem) > 300'000) continue;
      if (problem.groups != 1 && (order == tap_major || order == blocked4)) continue;
      if (order == blocked4 && problem.in_channels % 4 != 0) continue;
      SCOPED_TRACE(problem.to_string());
      Random random = random_for(problem);
      Layer layer(problem, order == tap_major ? MatrixFormat{order, 8, 16} : MatrixFormat{order},
                  random);
      test(layer, random);
      if (--left == 0) return;
    }
    FAIL() << "too few of the random problems suit this order";
  }
};

TEST_P(Orders, PackedWeightsTimesColumnsIsTheConvolution) {
  for_each_layer([](Layer& layer, Random& random) {
    const Dims shape = layer.problem.w_shape();
    const Elements w = small_integers(random, shape);
    Tensor weights(shape,
                   {DType::f32, strides_of(ViewKind::reversed, shape, Layout::channels_first)});
    weights.assign(w);
    const Tensor packed(packed_shape(shape, layer.columns.format), {DType::bf16});
    pack_weights(weights.view(), packed.view(), layer.columns.format, kByReference);

    const Elements y = layer.multiply(packed.elements(), layer.unfold(layer.x));
    EXPECT_EQ(y, reference_result(layer.problem, {layer.x, w}));
    EXPECT_EQ(dot(packed.elements(), packed.elements()), dot(w, w)) << "the rest must be zero";
  });
}

TEST_P(Orders, AnyRangeOfPositionsIsPartOfTheWhole) {
  for_each_layer([](Layer& layer, Random& random) {
    const Elements whole = layer.unfold(layer.x);
    const Index first = random.between(0, layer.positions);
    const Index count = random.between(0, layer.positions - first);
    layer.columns.positions = {first, count};

    Elements expected(element_count(layer.columns.shape(layer.problem.x_shape())));
    for (Index row = 0; row < layer.problem.batch * layer.problem.in_channels * layer.taps; ++row) {
      const Index n = row / layer.taps / layer.problem.in_channels;
      const Index c = row / layer.taps % layer.problem.in_channels;
      const Index t = row % layer.taps;
      for (Index p = 0; p < count; ++p) {
        expected[layer.column_index(n, c, t, p, count)] =
            whole[layer.column_index(n, c, t, first + p, layer.positions)];
      }
    }
    EXPECT_EQ(layer.unfold(layer.x), expected);
  });
}

TEST_P(Orders, Col2imIsTheAdjointAndCanAccumulate) {
  for_each_layer([](Layer& layer, Random& random) {
    const Dims shape = layer.problem.x_shape();
    const Index first = random.between(0, layer.positions / 2);
    layer.columns.positions = {first, layer.positions - first - first / 2};
    const Dims matrix_shape = layer.columns.shape(shape);
    const Tensor matrix(matrix_shape, DType::f32, small_integers(random, matrix_shape));
    Elements zeros(layer.x.size());
    const double expected =
        dot(layer.unfold(layer.x), matrix.elements()) - dot(layer.unfold(zeros), matrix.elements());

    const auto view = static_cast<ViewKind>(random.between(0, kOutputViews - 1));
    const Layout layout = layer.problem.layout;
    Tensor folded(shape, {DType::f32, strides_of(view, shape, layout)}, layout);
    folded.poison();
    col2im(matrix.view(), folded.view(), layer.columns, Store::overwrite, kByReference);
    EXPECT_EQ(dot(layer.x, folded.elements()), expected);
    col2im(matrix.view(), folded.view(), layer.columns, Store::accumulate, kByReference);
    EXPECT_EQ(dot(layer.x, folded.elements()), 2 * expected);
    EXPECT_TRUE(folded.marks_intact());
  });
}

INSTANTIATE_TEST_SUITE_P(, Orders,
                         testing::Values(channel_major, batch_inner, tap_major, blocked4));

}  // namespace
}  // namespace faltung::test
