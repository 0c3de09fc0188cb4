// Data with a wild dynamic range, for the promise that an output's error follows its own window.
#pragma once

#include "support/values.hpp"

namespace faltung::test {

// The promise is for floats, and not for the weight gradient.
bool takes_wild_data(const Problem& problem);

Values draw_wild_values(Random& random, const Problem& problem);

}  // namespace faltung::test
