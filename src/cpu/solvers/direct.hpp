#pragma once

#include <memory>

#include "core/solver.hpp"
#include "cpu/backend.hpp"
#include "cpu/blocks/copy.hpp"

namespace faltung::detail {

// Direct convolution for another solver to use, one small box at a time.
class BoxRoutine : public Routine {
 public:
  // The box's parts are panels of one group. If `y` has data, it stands in for Outlet::target,
  // and the caller does the draining.
  virtual void run_box(const Box& box, const Placed& y, const Operands& operands,
                       std::byte* scratch) const = 0;
};

// For boxes up to `shape` that take every phases[axis]-th output.
std::unique_ptr<BoxRoutine> direct_by_boxes(const Conv& conv, const Backend& backend,
                                            const BoxShape& shape, const Index3& phases);

}  // namespace faltung::detail
