#include <array>

#include "cpu/code.hpp"
#include "cpu/solvers/solvers.hpp"
#include "gpu/backend.hpp"
#include "planner/planner.hpp"
#include "reference/solver.hpp"

namespace faltung::detail {

std::span<const Solver> solvers() {
  static const std::array list = {
      kDirect,
      kDepthwise,
      kPlanar,
      kFewOutputs,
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

// The phases only rewrite a problem, so they serve every device.
std::span<const Solver> gpu_solvers() {
  static const std::vector<Solver> list = [] {
    const std::span<const Solver> own = gpu::services().solvers;
    std::vector<Solver> all(own.begin(), own.end());
    all.push_back(kPhases);
    return all;
  }();
  return list;
}

void drop_cached_kernels() {
  clear_kernel_cache();
}

}  // namespace faltung::detail
