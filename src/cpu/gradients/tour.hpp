// The order in which a weight gradient visits the output positions. It never follows the threads.
#pragma once

#include <string>

#include "cpu/blocks/partition.hpp"

namespace faltung::detail {

// The piece with this number, the last dimension fastest, of `whole` cut into pieces of `size`.
template <std::size_t N>
std::array<Range, N> piece_of(const std::array<Index, N>& whole, const std::array<Index, N>& size,
                              Index number) {
  std::array<Range, N> piece;
  for (std::size_t d = N; d-- > 0;) {
    const Index count = ceil_div(whole[d], size[d]);
    const Index begin = number % count * size[d];
    piece[d] = {begin, std::min(begin + size[d], whole[d])};
    number /= count;
  }
  return piece;
}

template <std::size_t N>
Index piece_count(const std::array<Index, N>& whole, const std::array<Index, N>& size) {
  Index count = 1;
  for (std::size_t d = 0; d < N; ++d) count *= ceil_div(whole[d], size[d]);
  return count;
}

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
