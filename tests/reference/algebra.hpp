// Operands on which the reference's identities hold exactly.
#pragma once

#include <numeric>

#include "support/solver_test.hpp"

namespace faltung::test {

inline Elements small_integers(Random& random, const Dims& shape) {
  Elements elements(element_count(shape));
  for (double& element : elements) element = static_cast<double>(random.between(-9, 9));
  return elements;
}

inline double dot(const Elements& a, const Elements& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

}  // namespace faltung::test
