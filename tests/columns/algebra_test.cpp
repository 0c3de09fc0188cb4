// What users of the columns rely on, with no help from the reference's im2col.

#include <numeric>

#include "columns/specimen.hpp"
#include "support/solver_test.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

double dot(const Elements& a, const Elements& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Where the columns of `count` positions hold what multiplies element `i` of a row of packed
// weights.
Index place_of(const Specimen& specimen, Index depth, Index n, Index i, Index p, Index count) {
  switch (specimen.columns.format.order) {
    case ColumnOrder::channel_major: return (n * depth + i) * count + p;
    case ColumnOrder::batch_inner: return (i * count + p) * specimen.problem.batch + n;
    case ColumnOrder::tap_major: return (n * count + p) * depth + i;
    case ColumnOrder::blocked4: return (n * depth + i / 4 * 4) * count + p * 4 + i % 4;
  }
  return -1;
}

Index depth_of(const Specimen& specimen) {
  const Dims shape = packed_shape(specimen.problem.w_shape(), specimen.columns.format);
  return element_count(shape) / shape[0];
}

class Algebra : public testing::TestWithParam<ColumnOrder> {
 protected:
  static void for_each_specimen(
      detail::FunctionRef<void(Specimen&, const Elements&, Random&)> test) {
    for (Specimen& specimen : small_specimens(GetParam(), problem_count(0.4))) {
      if (GetParam() == ColumnOrder::tap_major) specimen.columns.format = {GetParam(), 8, 16};
      SCOPED_TRACE(specimen.to_string());
      Random random = random_for(specimen.problem);
      test(specimen, small_integers(random, specimen.problem.x_shape()), random);
      if (HasFailure()) return;
    }
  }
};

TEST_P(Algebra, PackedWeightsTimesColumnsIsTheConvolution) {
  for_each_specimen([](Specimen& specimen, const Elements& x, Random& random) {
    const Problem& problem = specimen.problem;
    const Elements w = small_integers(random, problem.w_shape());
    const Elements packed = specimen.pack(w);
    const Elements matrix = specimen.unfold(x);
    const Index depth = depth_of(specimen);
    const Index count = specimen.positions();
    Elements y(element_count(problem.y_shape()));
    for (Index at = 0; at < std::ssize(y); ++at) {
      const Index n = at / count / problem.out_channels;
      const Index k = at / count % problem.out_channels;
      for (Index i = 0; i < depth; ++i) {
        y[at] += packed[k * depth + i] * matrix[place_of(specimen, depth, n, i, at % count, count)];
      }
    }
    EXPECT_EQ(y, reference_result(problem, {x, w}));
  });
}

TEST_P(Algebra, RangesCutAnywhereJoinIntoTheWhole) {
  for_each_specimen([](Specimen& specimen, const Elements& x, Random& random) {
    const Elements whole = specimen.unfold(x);
    const Elements folded = specimen.fold(whole);
    const Index depth = depth_of(specimen);
    const Index all = specimen.positions();
    Elements joined(whole.size(), -1);
    Elements sum;
    for (Index first = 0; first < all;) {
      const Index count = random.between(1, all - first);
      specimen.columns.positions = {first, count};
      const Elements part = specimen.unfold(x);
      for (Index row = 0; row < specimen.problem.batch * depth; ++row) {
        for (Index p = 0; p < count; ++p) {
          joined[place_of(specimen, depth, row / depth, row % depth, first + p, all)] =
              part[place_of(specimen, depth, row / depth, row % depth, p, count)];
        }
      }
      sum = specimen.fold(part, sum);
      first += count;
    }
    EXPECT_EQ(joined, whole);
    EXPECT_EQ(sum, folded);
  });
}

TEST_P(Algebra, Col2imIsTheAdjoint) {
  for_each_specimen([](Specimen& specimen, const Elements& x, Random& random) {
    const Elements matrix = small_integers(random, specimen.matrix_shape());
    const double of_padding = dot(specimen.unfold(Elements(x.size())), matrix);
    EXPECT_EQ(dot(specimen.unfold(x), matrix) - of_padding, dot(x, specimen.fold(matrix)));
  });
}

INSTANTIATE_TEST_SUITE_P(, Algebra, testing::ValuesIn(kOrders));

}  // namespace
}  // namespace faltung::test
