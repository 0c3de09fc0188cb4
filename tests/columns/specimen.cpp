#include "columns/specimen.hpp"

#include "core/element.hpp"
#include "core/message.hpp"
#include "core/names.hpp"
#include "gpu/runtime/mirror.hpp"
#include "support/columns.hpp"
#include "support/random_problem.hpp"
#include "support/solver_test.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

Elements written(const Tensor& input, Tensor& result, const Options& options,
                 detail::FunctionRef<void(const ConstView& from, const View& to)> call) {
  detail::gpu::Mirror mirror(options.device);
  call(mirror.input(input.view()), mirror.output(result.view()));
  mirror.fetch();
  EXPECT_TRUE(result.marks_intact());
  return result.elements();
}

}  // namespace

Elements small_integers(Random& random, const Dims& shape) {
  Elements elements(element_count(shape));
  for (double& element : elements) element = static_cast<double>(random.between(0, 7));
  return elements;
}

Specimen::Specimen(const Problem& layer, ColumnOrder order)
    : problem{.batch = layer.batch,
              .in_channels = layer.in_channels,
              .out_channels = 4,
              .axes = layer.axes,
              .padding_mode = layer.padding_mode,
              .pad_value = layer.padding_mode == PaddingMode::constant ? 5.0 : 0.0,
              .flip = layer.flip,
              .layout = layer.layout} {
  columns = columns_of(problem, {order});
}

bool Specimen::is_valid() const {
  return columns.format.order != ColumnOrder::blocked4 || problem.in_channels % 4 == 0;
}

Index Specimen::positions() const {
  Index count = 1;
  for (const Axis& axis : problem.axes) count *= axis.output();
  return count;
}

std::string Specimen::to_string() const {
  const Positions range = columns.positions.value_or(Positions{0, positions()});
  return detail::concat(problem.to_string(), "; order ", static_cast<Index>(columns.format.order),
                        ", align ", columns.format.align, ", ", detail::name_of(matrix_type), ", ",
                        range.count, " positions from ", range.first);
}

void Specimen::vary(Random& random) {
  using enum DType;
  const DType type = random.pick({f32, f32, f32, f32, f64, f16, bf16, u8, s8, s32});
  const auto view =
      static_cast<ViewKind>(random.chance(0.5) ? 0 : random.between(0, kOutputViews - 1));
  problem.x = {type, strides_of(view, problem.x_shape(), problem.layout)};
  matrix_type = type == f32 ? random.pick({f32, f32, f16, bf16}) : type;
  columns.zero_point = detail::is_integer(type) ? 3 : 0;
  site = {random.pick({Placement::at_start, Placement::at_end}), random.pick({0, 0, 1})};
  if (columns.format.order == ColumnOrder::tap_major) {
    columns.format.align = random.pick({1, 1, 8, 8, 100});
    columns.format.align_out = random.pick({1, 16});
  }
  if (random.chance(0.5)) {
    const Index first = random.between(0, positions() / 2);
    columns.positions = {first, random.between(0, positions() - first)};
  }
}

Elements Specimen::unfold(const Elements& x, const Options& options) const {
  Tensor input(problem.x_shape(), problem.x, problem.layout, site);
  input.assign(x);
  input.freeze();
  Tensor matrix(matrix_shape(), {matrix_type}, Layout::channels_first, site);
  matrix.poison();
  return written(input, matrix, options, [&](const ConstView& from, const View& to) {
    im2col(from, to, columns, options);
  });
}

Elements Specimen::fold(const Elements& matrix, const Elements& start,
                        const Options& options) const {
  Tensor input(matrix_shape(), {matrix_type}, Layout::channels_first, site);
  input.assign(matrix);
  input.freeze();
  Tensor x(problem.x_shape(), problem.x, problem.layout, site);
  x.poison();
  if (!start.empty()) x.assign(start);
  const Store store = start.empty() ? Store::overwrite : Store::accumulate;
  return written(input, x, options, [&](const ConstView& from, const View& to) {
    col2im(from, to, columns, store, options);
  });
}

Elements Specimen::pack(const Elements& w, const Dims& strides, const Options& options) const {
  Tensor weights(problem.w_shape(), {problem.x.type, strides}, Layout::channels_first, site);
  weights.assign(w);
  weights.freeze();
  Tensor matrix(packed_shape(problem.w_shape(), columns.format), {matrix_type},
                Layout::channels_first, site);
  matrix.poison();
  return written(weights, matrix, options, [&](const ConstView& from, const View& to) {
    pack_weights(from, to, columns.format, options);
  });
}

std::vector<Specimen> small_specimens(ColumnOrder order, Index count) {
  constexpr Index kMostElements = 20'000;
  std::vector<Specimen> specimens;
  for (const Problem& problem : random_problems(test_seed(), count)) {
    const Specimen specimen(problem, order);
    if (specimen.is_valid() && element_count(specimen.matrix_shape()) <= kMostElements) {
      specimens.push_back(specimen);
    }
  }
  EXPECT_FALSE(specimens.empty());
  return specimens;
}

}  // namespace faltung::test
