#include "support/wild_values.hpp"

#include <algorithm>
#include <cmath>

#include "core/element.hpp"
#include "support/kinds.hpp"
#include "support/strides.hpp"

namespace faltung::test {
namespace {

// Sums of one sign grow, and equal terms are all rounded the same way.
enum class Texture { zero_mean, positive, sparse, constant };

double draw(Random& random, Texture texture) {
  switch (texture) {
    case Texture::zero_mean: return random.uniform(-1, 1);
    case Texture::positive: return random.uniform(0, 1);
    case Texture::sparse: return random.chance(0.2) ? random.uniform(-1, 1) : 0;
    case Texture::constant: return 0.7;
  }
  return 0;
}

Elements draw_texture(Random& random, Index count) {
  const Texture texture =
      random.pick({Texture::zero_mean, Texture::positive, Texture::sparse, Texture::constant});
  Elements elements(count);
  for (double& element : elements) element = draw(random, texture);
  return elements;
}

// Most factors are near those at which a transform begins to miss the promise.
double draw_factor(Random& random, double most_digits) {
  if (random.chance(0.15)) return 0;
  const double digits = std::min(most_digits, random.chance(0.85) ? 4.0 : 30.0);
  return std::pow(10, random.uniform(0, digits));
}

// Multiplies single positions or runs of them, in one channel or in all.
void add_features(Random& random, Elements& input, Index channels, Index positions,
                  double most_digits) {
  const Index samples = std::ssize(input) / (channels * positions);
  const Index features = 1 + samples * positions / random.pick({30, 100, 500});
  const Elements plain = input;
  for (Index i = 0; i < features; ++i) {
    const Index sample = random.between(0, samples - 1);
    const Index first = random.between(0, positions - 1);
    const Index end = std::min(positions, first + (random.chance(0.7) ? 1 : random.between(2, 40)));
    const Index only = random.chance(0.5) ? random.between(0, channels - 1) : -1;
    const double factor = draw_factor(random, most_digits);
    for (Index c = 0; c < channels; ++c) {
      const Index plane = (sample * channels + c) * positions;
      for (Index at = plane + first; at < plane + end && (only < 0 || c == only); ++at) {
        input[at] = plain[at] * factor;
      }
    }
  }
}

// Masks, dims or negates the same taps of every filter, or some filters altogether.
void shape_weights(Random& random, Elements& weights, Index taps) {
  if (random.chance(0.5)) return;
  const bool by_tap = random.chance(0.5);
  Elements factors(by_tap ? taps : std::ssize(weights) / taps);
  for (double& factor : factors) factor = random.pick({0.0, 0.01, -1.0, -0.5, 0.5, 1.0, 1.0, 1.0});
  for (Index i = 0; i < std::ssize(weights); ++i)
    weights[i] *= factors[by_tap ? i % taps : i / taps];
}

// Negates some channels of the input and their weights. No product changes, but the weights no
// longer show which have one sign.
void hide_signs(Random& random, const Problem& problem, Values& values) {
  const bool forward = problem.pass == Pass::forward;
  Elements signs(forward ? problem.in_channels : problem.out_channels);
  for (double& sign : signs) sign = random.pick({-1.0, 1.0});
  const Index positions = std::ssize(values.input) / problem.batch / std::ssize(signs);
  for (Index i = 0; i < std::ssize(values.input); ++i) {
    values.input[i] *= signs[i / positions % std::ssize(signs)];
  }
  const Index inputs = problem.in_channels / problem.groups;
  const Index taps = std::ssize(values.weights) / problem.out_channels / inputs;
  for (Index i = 0; i < std::ssize(values.weights); ++i) {
    const Index output = i / taps / inputs;
    const Index group = output / (problem.out_channels / problem.groups);
    values.weights[i] *= signs[forward ? group * inputs + i / taps % inputs : output];
  }
}

}  // namespace

bool takes_wild_data(const Problem& problem) {
  return problem.pass != Pass::grad_weight && !detail::is_integer(problem.w.type);
}

Values draw_wild_values(Random& random, const Problem& problem) {
  const Index channels = problem.pass == Pass::forward ? problem.in_channels : problem.out_channels;
  const bool narrow =
      problem.x.type == DType::f16 || problem.y.type == DType::f16 || problem.compute == DType::f16;
  Values values;
  values.input = draw_texture(random, element_count(input_shape(problem)));
  if (!values.input.empty()) {
    const Index positions = std::ssize(values.input) / problem.batch / channels;
    add_features(random, values.input, channels, positions, narrow ? 1.5 : 30);
  }
  const Dims w_shape = problem.w_shape();
  values.weights = draw_texture(random, element_count(w_shape));
  shape_weights(random, values.weights, element_count(w_shape) / (w_shape[0] * w_shape[1]));
  if (random.chance(0.4) && problem.batch > 0) hide_signs(random, problem, values);
  if (problem.residual) values.residual.resize(element_count(result_shape(problem)));
  return values;
}

}  // namespace faltung::test
