#include <array>

#include "planner/planner.hpp"
#include "reference/solver.hpp"

namespace faltung::detail {

std::span<const Solver> solvers() {
  static const std::array list = {
      kReference,
  };
  return list;
}

void drop_cached_kernels() {}

}  // namespace faltung::detail
