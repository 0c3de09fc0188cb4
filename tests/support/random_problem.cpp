#include "support/random_problem.hpp"

#include "core/element.hpp"
#include "core/message.hpp"
#include "core/names.hpp"
#include "support/random.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

constexpr Index kMostMultiplyAdds = 4'000'000;
constexpr Index kMostElements = 40'000;

struct Between {
  Index low;
  Index high;
};

struct Family {
  Between groups;
  Between in;   // per group
  Between out;  // per group
  std::vector<Index> kernels;
  Between rows;
  Between width;
  double strided = 0.3;  // the chance of strides
  bool square = false;   // as many outputs as inputs
};

const std::vector<Family>& families() {
  static const std::vector<Family> list{
      {{1, 1}, {1, 150}, {1, 150}, {1, 2, 3, 3, 4, 5}, {1, 12}, {1, 30}},    // dense
      {{1, 1}, {1, 40}, {1, 70}, {1, 2, 3, 3, 4, 5}, {1, 20}, {1, 40}},      // dense, larger images
      {{1, 1}, {200, 700}, {1, 70}, {1, 3}, {1, 5}, {1, 9}},                 // deep
      {{1, 1}, {1, 150}, {1, 150}, {1}, {1, 15}, {1, 30}},                   // pointwise
      {{1, 1}, {1, 4}, {8, 96}, {3, 4, 5, 7}, {4, 24}, {4, 40}, 0.7},        // first layer
      {{2, 5}, {1, 40}, {1, 40}, {1, 2, 3, 3, 5}, {1, 10}, {1, 20}},         // groups
      {{2, 40}, {2, 8}, {2, 8}, {1, 3, 3}, {1, 10}, {1, 20}, 0.3, true},     // narrow groups
      {{2, 40}, {4, 4}, {4, 4}, {3}, {1, 10}, {1, 20}},                      // ResNeXt's groups
      {{2, 150}, {1, 1}, {1, 1}, {2, 3, 3, 3, 4, 5, 7}, {1, 14}, {1, 30}},   // depthwise
      {{2, 40}, {1, 1}, {2, 5}, {1, 3, 3, 5}, {1, 12}, {1, 24}},             // with a multiplier
      {{1, 2}, {1, 20}, {1, 3}, {1, 3, 3, 5, 7}, {1, 14}, {30, 300}},        // planar
      {{2, 8}, {1, 1}, {1, 1}, {1, 2, 3, 5, 7, 21}, {1, 24}, {1, 90}},       // colour images
      {{1, 2}, {8, 400}, {1, 9}, {1, 2, 3, 3, 7}, {1, 10}, {1, 24}},         // last layer
      {{1, 24}, {1, 2}, {1, 2}, {1, 9, 13, 16, 31, 51}, {1, 40}, {1, 70}},   // large kernels
      {{1, 1}, {8, 80}, {8, 80}, {3}, {1, 16}, {1, 30}, 0},                  // three taps
      {{1, 2}, {8, 48}, {8, 48}, {1, 1, 3, 5, 7, 11}, {1, 16}, {1, 30}, 0},  // rectangular
  };
  return list;
}

Index draw(Random& random, Between range) {
  return random.between(range.low, range.high);
}

enum class PaddingStyle { none, same, uneven, cropping, huge };

void pad(Random& random, PaddingStyle style, Axis& axis) {
  const auto both_within = [&](Between range) {
    axis.pad_begin = draw(random, range);
    axis.pad_end = draw(random, range);
  };
  switch (style) {
    case PaddingStyle::none: break;
    case PaddingStyle::same:
      axis.pad_begin = (axis.extent() - 1) / 2;
      axis.pad_end = axis.extent() / 2;
      break;
    case PaddingStyle::uneven: both_within({0, axis.extent()}); break;
    case PaddingStyle::cropping: both_within({-std::min<Index>(axis.size - 1, 4), 2}); break;
    case PaddingStyle::huge: both_within({0, 2 * axis.size + axis.extent() + 3}); break;
  }
  axis.size = std::max(axis.size, axis.extent() - axis.pad_begin - axis.pad_end);
}

std::vector<Axis> draw_axes(Random& random, const Family& family, Index rank, PaddingStyle style) {
  const bool strided = random.chance(family.strided);
  const bool dilated = random.chance(0.2);
  const bool alike = random.chance(0.6);
  std::vector<Axis> axes;
  for (Index i = 0; i < rank; ++i) {
    Axis axis{.kernel = random.pick(family.kernels),
              .stride = strided ? random.pick({1, 2, 2, 2, 3, 4}) : 1,
              .dilation = dilated ? random.pick({1, 2, 2, 3, 6}) : 1};
    if (alike && i > 0) axis = {1, axes[0].kernel, axes[0].stride, axes[0].dilation};
    axis.size = draw(random, i + 1 < rank ? family.rows : family.width);
    if (rank == 1) axis.size += draw(random, {0, 4 * family.width.high});
    pad(random, style, axis);
    axes.push_back(axis);
  }
  return axes;
}

bool is_small(const Problem& problem) {
  return element_count(problem.x_shape()) <= kMostElements &&
         element_count(problem.y_shape()) <= kMostElements &&
         multiply_adds(problem) <= kMostMultiplyAdds;
}

Activation draw_activation(Random& random, DType result) {
  using enum Activation::Kind;
  if (result == DType::s32 || random.chance(0.45)) return {};
  const Activation::Kind kind =
      detail::is_integer(result) || random.chance(0.5)
          ? random.pick({relu, relu, relu6, clamp})
          : random.pick({leaky_relu, sigmoid, tanh, silu, gelu, hardswish});
  if (kind == clamp) return Activation::clamp(-random.pick({1.0, 20.0}), random.pick({2.5, 30.0}));
  if (kind == leaky_relu) return Activation::leaky_relu(random.pick({0.25, -2.0}));
  return {kind};
}

std::int32_t draw_zero_point(Random& random, DType type) {
  if (type == DType::s32 || random.chance(0.2)) return 0;
  return static_cast<std::int32_t>(random.between(0, 255) - (type == DType::s8 ? 128 : 0));
}

Dims draw_strides(Random& random, const Dims& shape, Layout layout, Index kinds) {
  if (random.chance(0.75)) return {};
  return strides_of(static_cast<ViewKind>(random.between(1, kinds - 1)), shape, layout);
}

void draw_views(Random& random, Problem& problem) {
  const Layout layout = problem.layout;
  input_of(problem).strides = draw_strides(random, input_shape(problem), layout, kInputViews);
  result_of(problem).strides = draw_strides(random, result_shape(problem), layout, kOutputViews);
  if (problem.pass == Pass::grad_weight) {
    problem.w.strides =
        draw_strides(random, problem.w_shape(), Layout::channels_first, kOutputViews);
  } else if (!detail::is_integer(problem.y.type) && random.chance(0.3)) {
    problem.residual = random.chance(0.6)
                           ? result_of(problem).strides
                           : draw_strides(random, result_shape(problem), layout, kInputViews);
  }
}

Problem random_geometry(Random& random, Layout layout) {
  using enum PaddingStyle;
  // Drawn outside the loop, so that the costly choices are not the rare ones.
  const Family family = random.pick(families());
  const Index rank = random.pick({1, 2, 2, 2, 3});
  const PaddingStyle style = random.pick({none, same, same, same, uneven, uneven, cropping, huge});
  while (true) {
    Problem problem;
    problem.batch = random.pick({1, 1, 2, 3});
    problem.groups = draw(random, family.groups);
    problem.in_channels = problem.groups * draw(random, family.in);
    problem.out_channels =
        family.square ? problem.in_channels : problem.groups * draw(random, family.out);
    while (layout == Layout::blocked4 && problem.out_channels % 4 != 0 && problem.groups <= 2) {
      problem.out_channels += problem.groups;  // or the planar family could never be blocked
    }
    problem.axes = draw_axes(random, family, rank, style);
    problem.layout = layout;
    if (fits(problem, layout) && is_small(problem)) return problem;
  }
}

Problem random_problem(Random& random, const Kind& kind, Layout layout) {
  using enum PaddingMode;
  Problem problem = with_kind(random_geometry(random, layout), kind);
  if (random.chance(0.35)) {
    problem.padding_mode = random.pick({constant, reflect, replicate, circular, symmetric});
  }
  if (problem.padding_mode == constant) problem.pad_value = random.pick({1, 2, 5});
  problem.flip = random.chance(0.2);
  if (kind.pass != Pass::grad_weight) {
    problem.activation = draw_activation(random, result_of(problem).type);
  }
  if (detail::is_integer(kind.x)) {
    problem.quantization.x_zero_point = draw_zero_point(random, kind.x);
    problem.quantization.y_zero_point = draw_zero_point(random, kind.y);
    if (kind.y != DType::s32) {
      problem.quantization.x_scale = static_cast<float>(random.uniform(0.001, 0.01));
      problem.quantization.y_scale = static_cast<float>(random.uniform(0.1, 2));
    }
  }
  draw_views(random, problem);
  return problem;
}

}  // namespace

std::vector<Problem> random_problems(std::uint64_t seed, Index count, const Kind& kind) {
  Random random(seed, detail::concat(detail::name_of(kind.pass), detail::name_of(kind.x),
                                     detail::name_of(kind.w), detail::name_of(kind.y),
                                     detail::name_of(kind.compute.value_or(kind.x))));
  std::vector<Problem> problems;
  for (Index i = 0; i < count; ++i) {
    for (const Layout layout : kLayouts) problems.push_back(random_problem(random, kind, layout));
  }
  return problems;
}

}  // namespace faltung::test
