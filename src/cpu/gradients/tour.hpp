// The order in which a weight gradient visits the output positions. It never follows the threads.
#pragma once

#include <string>

#include "cpu/blocks/grid.hpp"
#include "cpu/blocks/partition.hpp"

namespace faltung::detail {

// Equal boxes, but for those at the far ends.
class Tour {
 public:
  using Fits = FunctionRef<bool(const BoxShape&)>;

  // Halves the boxes until they fit. They begin at multiples of `granule`, and
  // starting a row costs as much as `row_cells` cells of it.
  Tour(const Conv& conv, const Index3& granule, Index row_cells, Fits fits);

  const BoxShape& shape() const { return shape_; }  // of the largest box
  Index count() const { return count_; }            // zero for an empty batch
  double full_boxes() const;                        // the positions, counted in largest boxes
  Box box(Index number) const;

  std::string describe() const;

 private:
  using Sizes = std::array<Index, 1 + kAxes>;

  Sizes whole_;
  Sizes size_;
  BoxShape shape_;
  Index count_ = 0;
};

}  // namespace faltung::detail
