#pragma once

#include <vector>

#include "cpu/blocks/scratch.hpp"
#include "cpu/winograd/scheme.hpp"

namespace faltung::detail {

// Gathers a box's input, a block of channels at a time, and transforms it along one axis after the
// other. The outer axes are transformed for whole rows of tiles, which so share their overlap.
class InputTransform {
 public:
  InputTransform(const WinogradScheme& scheme, const BoxShape& shape, Arena& scratch,
                 Matrix Matrices::* which);

  // From one point to the next, in the result.
  Index point_pitch() const { return point_pitch_; }

  // `channels` are of the whole tensor, and at most as many as the scheme has in a group.
  ConstPointer run(const void* x, const Box& box, Range channels, std::byte* scratch) const;

 private:
  struct Pass {
    std::byte* scratch;
    Index3 tiles;  // of the box
    Index vectors;
  };

  void along(int a, const Pass& pass, ConstPointer from, Pointer to) const;

  const WinogradScheme& scheme_;
  Inlet inlet_;
  Index tile_pitch_;
  Index point_pitch_;
  std::vector<Kernel<TransformSpec>> kernels_;
  Array window_;
  std::array<Array, kAxes - 1> halfway_;
  Array result_;
};

}  // namespace faltung::detail
