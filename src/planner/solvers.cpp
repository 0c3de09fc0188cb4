#include <array>

#include "cpu/code.hpp"
#include "cpu/solvers/solvers.hpp"
#include "planner/planner.hpp"
#include "reference/solver.hpp"

namespace faltung::detail {

std::span<const Solver> solvers() {
  static const std::array list = {
      kDirect,
      kDepthwise,
      kPlanar,
      kWinograd,
      kWinogradRows,
      kIm2col,
      kPhases,
      kFold,
      kCol2im,
      kDenseGradWeight,
      kDepthwiseGradWeight,
      kPlanarGradWeight,
      kWinogradGradWeight,
      kReference,
  };
  return list;
}

void drop_cached_kernels() {
  clear_kernel_cache();
}

}  // namespace faltung::detail
