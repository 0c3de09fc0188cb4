#pragma once

#include "cpu/kernels/transform.hpp"

namespace faltung::detail {

// F(m, r): m outputs of a filter of r taps from n = m + r - 1 products,
//
//   y = output * ((filter * w) . (input * x))
//
// by Toom-Cook interpolation at n - 1 points and at infinity, which is the last.
struct Matrices {
  Matrix input;   // n by n
  Matrix filter;  // n by r
  Matrix output;  // m by n
  Matrix filter_transposed = {};
  Matrix output_transposed = {};
  // How much more rounding error there is than in a direct sum, for data without correlation.
  double error_gain = 1;
};

// F(1, 1) is the identity.
const Matrices& matrices(Index outputs, Index taps);

}  // namespace faltung::detail
