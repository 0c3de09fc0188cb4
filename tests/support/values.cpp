#include "support/values.hpp"

#include <cmath>
#include <limits>

#include "core/element.hpp"
#include "support/kinds.hpp"
#include "support/strides.hpp"
#include "support/wild_values.hpp"

namespace faltung::test {
namespace {

double draw(Random& random, DType type, Data data) {
  if (type == DType::u8) return static_cast<double>(random.between(0, 255));
  if (type == DType::s8) return static_cast<double>(random.between(-128, 127));
  if (type == DType::s32) return static_cast<double>(random.between(-50'000, 50'000));
  switch (data) {
    case Data::small_integers:
    case Data::whole:
    case Data::non_finite: return static_cast<double>(random.between(-4, 4));
    case Data::subnormal: return static_cast<double>(random.between(-4, 4)) * 0x1p-140;
    case Data::wild:
    case Data::zero_mean: return random.uniform(-1, 1);
    case Data::post_relu: return std::max(random.uniform(-1, 1), 0.0);
    case Data::large_mean: return random.uniform(9, 11);
    case Data::constant: return 0.7;
  }
  return 0;
}

Elements draw_many(Random& random, Index count, DType type, Data data) {
  Elements elements(count);
  for (double& element : elements) element = draw(random, type, data);
  return elements;
}

void spoil(Random& random, Elements& elements) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (elements.empty()) return;
  for (const double value : {std::nan(""), kInfinity, -kInfinity}) {
    elements[random.between(0, std::ssize(elements) - 1)] = value;
  }
}

Data weights_for(Data data) {
  if (data == Data::subnormal) return Data::small_integers;
  return data == Data::post_relu ? Data::zero_mean : data;
}

void draw_quantization(Random& random, const Problem& problem, Index channels, Values& values) {
  const bool integer_sums = detail::is_integer(problem.x.type);
  if (problem.y.type != DType::s32) {
    values.scale.resize(random.pick({Index{1}, channels, channels}));
    // Floating-point results stay exact only with powers of two.
    for (double& scale : values.scale) {
      scale = integer_sums ? random.uniform(0.005, 0.05) : random.pick({0.0625, 0.125, 0.25});
    }
  }
  const Index count = random.pick({Index{0}, Index{0}, Index{1}, channels});
  values.zero_point = draw_many(random, count, problem.w.type, Data::small_integers);
}

}  // namespace

Values draw_values(Random& random, const Problem& problem, Data data) {
  const bool transposed = problem.pass == Pass::grad_input;
  const DType input_type = transposed ? problem.y.type : problem.x.type;
  const Index channels = transposed ? problem.in_channels : problem.out_channels;
  const Index results = element_count(result_shape(problem));
  if (data == Data::wild) return draw_wild_values(random, problem);

  Values values;
  values.input = draw_many(random, element_count(input_shape(problem)), input_type, data);
  if (data == Data::non_finite) spoil(random, values.input);
  if (random.chance(0.75)) values.bias = draw_many(random, channels, bias_type(problem), data);
  if (problem.pass == Pass::grad_weight) {
    values.weights = draw_many(random, results, problem.y.type, weights_for(data));
    // Halves sum as exactly as whole numbers, which Winograd's gradient would leave to direct sums.
    if (data == Data::small_integers && random.chance(0.8)) {
      for (double& element : values.weights) element /= 2;
    }
    return values;
  }
  values.weights =
      draw_many(random, element_count(problem.w_shape()), problem.w.type, weights_for(data));
  // With whole weights Winograd would leave every position to direct sums.
  if ((data == Data::small_integers || data == Data::non_finite) &&
      !detail::is_integer(problem.w.type)) {
    for (double& weight : values.weights) weight += 0.5;
  }
  if (problem.residual) values.residual = draw_many(random, results, DType::f32, data);
  if (detail::is_integer(problem.w.type)) draw_quantization(random, problem, channels, values);
  return values;
}

}  // namespace faltung::test
