#pragma once

#include <string>

#include "harness/settings.hpp"

namespace faltung::cli {

// The command line of `faltung run`. A path is empty if its flag was not given.
struct RunFlags {
  Settings settings;  // its `defaults` also take the activation and the quantization
  Geometry geometry;
  bool transposed = false;

  std::string input, weights, bias, residual, grad_output, w_scale, w_zero_point;
  std::string output, grad_bias;
  Dims input_shape, weight_shape;

  void declare(Command& command);

  // Throws unless the pass has all the flags that it needs, and none that it would ignore.
  void validate() const;
};

}  // namespace faltung::cli
