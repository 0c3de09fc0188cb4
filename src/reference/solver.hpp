#pragma once

#include "core/solver.hpp"

namespace faltung::detail {

// The definition of every pass, for every type. It sums in f64, which is exact for integers, and
// shares no code with the solvers that are checked against it.
extern const Solver kReference;

}  // namespace faltung::detail
