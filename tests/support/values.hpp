#pragma once

#include <array>

#include "support/random.hpp"
#include "support/tensor.hpp"

namespace faltung::test {

// What the floating-point tensors hold. Integer ones always span their type's range.
enum class Data {
  small_integers,  // with weights halfway between them; sums are exact in any order
  non_finite,      // the same, with a NaN and some infinities in the input
  subnormal,       // the same, with the input scaled below the normal range of f32
  zero_mean,
  post_relu,   // the weights still have zero mean
  large_mean,  // in input and weights
  constant,    // every rounding error has the same sign
  whole,       // small integers with whole weights, which every solver must sum exactly
  wild,        // spikes, steps and holes of any size, with no bias or residual to hide an error
};

inline constexpr std::array kDataNames{"small integer", "non-finite", "subnormal",
                                       "zero-mean",     "post-ReLU",  "large-mean",
                                       "constant",      "whole",      "wild"};

// The values that a problem reads. The optional ones are absent when empty.
struct Values {
  Elements input;    // x, or y in grad_input
  Elements weights;  // y in grad_weight
  Elements bias;     // in grad_weight it only asks for the bias gradient
  Elements residual;
  Elements scale;
  Elements zero_point;
};

// Bias, scales and zero points are drawn wherever they are allowed, but only most of the time.
Values draw_values(Random& random, const Problem& problem, Data data);

}  // namespace faltung::test
