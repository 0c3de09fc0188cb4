// Many short runs moved by one call: the inner loops of im2col and col2im.
#pragma once

#include <cstddef>
#include <span>

#include "cpu/kernels/move.hpp"

namespace faltung::detail {

// Evenly spaced rows, each contiguous on both sides. Offsets and strides count bytes.
struct Strip {
  Index from = 0;
  Index to = 0;
  Index bytes = 0;  // of a row of the destination
  Loop rows;
};

// All strips, for each turn of `repeat`. Rows are moved in order, so sums may overlap.
struct Sweep {
  const std::byte* from = nullptr;
  std::byte* to = nullptr;
  std::span<const Strip> strips;
  Loop repeat;
};

using Sweeper = void (*)(const Sweep& sweep);

}  // namespace faltung::detail
